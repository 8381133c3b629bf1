"""Each page's examples run, in order, in an empty directory beside a copy of instances/.

A block with `title=NAME` is saved as that file. One marked `skip` takes minutes, needs a cluster,
or installs something. Other `python` and `sh` blocks are run.
"""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import api_reference
import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

import btb_suite as btb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, cli):
    shutil.copytree(ROOT / "instances", "instances")
    namespace = {"__name__": "__example__"}
    blocks = re.findall(r"^```(\w*)(.*?)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    for language, attributes, code in blocks:
        if title := re.search(r"title=(\S+)", attributes):
            Path(title[1]).write_text(code, "utf-8")
        elif "skip" in attributes:
            continue
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if arguments := shlex.split(line, comments=True):
                    assert arguments[0] == "btb", line
                    completed = cli(*arguments[1:])
                    assert completed.returncode == 0, (
                        f"{line}\n{completed.stdout}{completed.stderr}"
                    )
    plt.close("all")


def list_anchors(page):
    """Return the anchors that GitHub derives from the headings of `page`."""
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    headings = [text.content for tag, text in pairwise(tokens) if tag.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    def is_resolved(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in list_anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8"))
    assert [link for link in links if not is_resolved(link)] == []


def test_reference_page_is_current_and_lists_every_public_name():
    page = api_reference.PAGE.read_text("utf-8")
    assert page == api_reference.format_page()
    assert [name for name in btb.__all__ if f"`btb.{name}" not in page] == []


def test_public_functions_document_their_arguments():
    sections = api_reference.list_sections().values()
    entries = [entry for objects in sections for entry in api_reference.iterate_entries(objects)]
    docstrings = {name: docstring for name, docstring, _ in entries}

    def is_documented(parameter, docstring):
        reference = re.search(
            r"arguments[^.]* are those of `([\w.]+)`", " ".join(docstring.split())
        )
        text = docstring + (docstrings[reference[1]] if reference else "")
        return re.search(rf"`\**{parameter.name}`|\b{parameter.name}(, \w+)*:", text)

    undocumented = [
        f"{name}: {parameter.name}"
        for name, docstring, function in entries
        if function is not None
        for parameter in api_reference.get_parameters(function)
        if not is_documented(parameter, docstring)
    ]
    assert undocumented == []
