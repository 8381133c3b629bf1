"""A parser of report pages, and results whose names resemble markup."""

import base64
import collections
import functools
from html.parser import HTMLParser
from xml.etree import ElementTree

import factories

import btb_suite as btb

NAMES = [
    "<script>alert(1)</script>",
    "=1+1",
    "a, \"b\" 'c'",
    "../x/y\\z",
    "$x^$ & 5% #1",
    "_a|*b*[c]{{d}}--~",
    "@(μ,λ)",
]
FUNCTION = '=<i>"$_$"/'


@functools.cache
def make_markup_results():
    function = btb.FunctionClass(FUNCTION, [btb.Basin(-1, 1), btb.Basin(-2, 1)])
    finished = {"region": 1, "aocc": 0.1, "success_auc": 0.0, "basins_visited": 1, "last_jump": 50}
    finished |= {"outcome": "missed", "visits": [(1, 50, 51, 1.0)]}
    outcomes = [finished, {"instance": 2, "failure": NAMES[0]}]
    runs = [{"algorithm": name, "function": FUNCTION} | run for name in NAMES for run in outcomes]
    results = factories.make_results(runs, {FUNCTION: function})
    results.tracebacks[1] = f"</pre>{NAMES[0]}"
    return results


class Page(HTMLParser):
    """The text that follows each start tag, by tag, and the embedded files, by name."""

    def __init__(self, source):
        super().__init__()
        self.source = source
        self.texts, self.files, self.links = collections.defaultdict(list), {}, []
        self.sections, self._open_tag, self._latest_svg = [], None, None
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        attributes, self._open_tag = dict(attributes), tag
        self.texts[tag].append("")
        if tag == "section":
            self.sections.append(attributes["id"])
        link = attributes.get("href") or attributes.get("src") or ""
        self.links.append(link)
        content = base64.b64decode(link.partition("base64,")[2]).decode()
        if tag == "img":
            self._latest_svg = content
        elif "download" in attributes:
            self.files[attributes["download"]] = content or self._latest_svg

    def handle_endtag(self, tag):
        self._open_tag = None

    def handle_data(self, data):
        if self._open_tag:
            self.texts[self._open_tag][-1] += data

    def list_figures(self):
        return {name.removesuffix(".svg") for name in self.files if name.endswith(".svg")}

    def list_labels(self, file_name):
        """Return the texts in a figure."""
        elements = ElementTree.fromstring(self.files[file_name]).findall(".//{*}text")
        return [element.text.strip("\N{ZERO WIDTH SPACE}") for element in elements]
