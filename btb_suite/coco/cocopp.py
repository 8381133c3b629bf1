"""cocopp with the additional suite "btb". Any name that is not defined here is cocopp's own.

cocopp is imported on first use, and accesses the network only for archived data.
"""

import os
import sys
from collections.abc import Iterable
from typing import Any

from btb_suite.coco._postprocessing import loading, processing


def main(argv: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None) -> Any:
    """Write cocopp's pages for log directories, and return their data by algorithm.

    Logs of any suite other than "btb" are processed as by cocopp itself.

    Args:
        argv: cocopp's command line: options, then a directory or an archive for each algorithm.
            The default is `sys.argv[1:]`.
    """
    if argv is None:
        argv = sys.argv[1:]
    elif isinstance(argv, str):
        argv = argv.split()
    elif isinstance(argv, os.PathLike):
        argv = [argv]
    return processing.run_cocopp([os.fspath(argument) for argument in argv])


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name != "__version__":  # introspection must not load cocopp
        raise AttributeError(name)
    value = getattr(loading.load_cocopp(), name)
    if name in ("archives", "data_archive") or name.startswith("bbob"):
        loading.download_archive_lists()
    return value
