"""Importing cocopp without the network."""

import functools
import importlib
import sys
import tempfile
import urllib.request
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock


@functools.cache
def load_cocopp() -> ModuleType:
    """Import and return cocopp, with the suite "btb" registered."""
    cocopp = sys.modules.get("cocopp") or _import_offline()
    importlib.import_module("btb_suite.coco._postprocessing.testbed").register_testbed()
    return cocopp


def _import_offline() -> ModuleType:
    """Import cocopp without downloading its archives' lists, which it does with no timeout.

    It receives empty lists in a temporary directory, so that its cache is not polluted. Its paths
    are then pointed back at the cache, and any lists that are there are loaded.
    """
    import platformdirs

    def write_empty_list(url: str, path: str) -> None:
        Path(path).write_text("[]")

    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        mock.patch("platformdirs.user_cache_dir", return_value=temporary_directory),
        mock.patch("urllib.request.urlretrieve", write_empty_list),
    ):
        import cocopp

    archiving, cache_directory = cocopp.archiving, platformdirs.user_cache_dir("cocopp")
    archiving._urlretrieve = urllib.request.urlretrieve
    for owner in (
        archiving,
        archiving.ArchivesLocal,
        archiving.ArchivesKnown,
        *_list_archives(cocopp),
    ):
        for name, value in list(vars(owner).items()):
            if isinstance(value, str) and value.startswith(temporary_directory):
                setattr(owner, name, cache_directory + value.removeprefix(temporary_directory))
    for archive in _list_archives(cocopp):
        if archive.is_archive(archive.local_data_path):
            archive.__init__(archive.local_data_path)
    return cocopp


def _list_archives(cocopp: ModuleType) -> list[Any]:
    archive_class = cocopp.archiving.COCODataArchive
    return [value for value in vars(cocopp.archives).values() if isinstance(value, archive_class)]


def download_archive_lists() -> None:
    """Download the archives' lists that the offline import skipped."""
    for archive in _list_archives(load_cocopp()):
        if not archive.is_archive(archive.local_data_path):
            archive.update()
