"""btb show"""

import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import pytest

import btb_suite as btb
from btb_suite import Basin, FunctionClass, Funnel, Range
from btb_suite.plot._landscapes.tree_text import format_tree

F5_OUTPUT = """\
F5, instance 1, 30-D: 102 basins (1 optimal), 2 funnels, f_opt = -10.01

                 region  depth         radius
box              0       0                     side 100
|- funnel        1       -1            1
|  `- 51 basins  2-52    -10 to -9.75  0.001
`- funnel        53      -1            1
   |- 25 basins  54-78   -10 to -9.76  0.001
   |- basin      79      -10.01        0.001   optimal
   `- 25 basins  80-104  -10 to -9.76  0.001

Wrote F5-i1-30D.png
"""


def test_prints_the_tree_and_writes_a_figure(cli):
    assert cli("show", "f5", "--instance", 1).stdout == F5_OUTPUT
    assert plt.imread("F5-i1-30D.png").std() > 0.1
    assert not plt.get_fignums()


def test_listing_shows_shapes_and_noise():
    lines = format_tree(btb.landscape("F1(condition=1e4, rotated=True, noise=0.5)")).splitlines()
    assert lines[0].endswith("noise = 0.5")
    assert lines[2].split() == ["region", "depth", "radius", "condition"]
    assert lines[-1].split()[-4:] == ["0.01", "1e+04", "rotated,", "optimal"]


def create_binary_tree(levels, radius=10.0):
    if levels == 1:
        return [Basin(Range(-20, -19), radius, count=2)]
    return [Funnel(levels - 15, radius, create_binary_tree(levels - 1, radius / 5), count=2)]


@pytest.mark.parametrize(
    "children",
    [
        create_binary_tree(10),
        [Basin(-1, 0.01, count=10_000)],
        [Funnel(-1, 1, [Basin(Range(-3, -2), 0.01, count=30)], count=30), Basin(-2, 1, count=3)],
        [Basin(-1, 1, count=12)],
    ],
)
def test_a_listing_is_short_and_has_each_region_once(children):
    land = btb.landscape(FunctionClass("large", children), 1, 5)
    lines = format_tree(land).splitlines()[3:]
    assert len(lines) <= 41
    regions, optima = [], 0
    for line in lines:
        first, last = re.search(r"[a-z]  +(\d+)-?(\d*)", line).groups()
        span = range(int(first), int(last or first) + 1)
        regions += span
        match = re.search(r"([\d,]*) optimal$", line)
        count = int(match[1].replace(",", "") or 1) if match else 0
        assert count == (land.depths[span] == land.f_opt).sum()
        optima += count
    assert regions == list(range(len(land.parents)))
    assert optima == len(land.optimal_regions)


@pytest.mark.parametrize("name", ["a.png", "a.SVG", "a.pdf"])
def test_replaces_only_its_own_unedited_figure(cli, name):
    file = Path(name)
    assert cli("show", "F1", "--out", name).returncode == 0
    first = file.read_bytes()
    assert cli("show", "F2", "--out", name).returncode == 0
    assert file.read_bytes() != first
    for content in b"", b"my notes", first[:100] + b" " + first[100:]:
        file.write_bytes(content)
        process = cli("show", "F1", "--out", name)
        assert (process.returncode, file.read_bytes()) == (2, content)
        assert "--out" in process.stderr


def test_class_name_with_markup_stays_text(cli):
    name = r"../<b>$\a$ & --x"
    Path("my.toml").write_text(f"name = '{name}'\nchildren = [{{depth = -1, radius = 5}}]")
    process = cli("show", "my.toml", "--dimension", 2, "--follow", "DE", "--json", "my.json")
    assert process.stdout.startswith(f"{name}, instance 1, 2-D: 1 basin")
    assert len(list(Path().glob("*.png"))) == 1
    saved, land = btb.Landscape.load("my.json"), btb.landscape("my.toml", 1, 2)
    assert saved.centres.tolist() == land.centres.tolist()
    with plt.rc_context({"svg.fonttype": "none"}):
        cli("show", "my.toml", "--dimension", 2, "--out", "my.svg")
    assert f"{name}, instance 1, 2-D" in ElementTree.parse("my.svg").getroot().itertext()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["F6"], "F6"),
        (["F1", "--dimension", 1], "dimension"),
        (["F1", "--side", 0], "side"),
        (["F1", "--out", "notes.txt"], ".png, .svg or .pdf"),
        (["F1", "--out", "absent/a.png"], "does not exist"),
        (["F1", "--json", "notes.txt"], "exists"),
        (["F1", "--follow", "nobody"], "--follow"),
    ],
)
def test_invalid_option_writes_nothing(cli, arguments, message):
    Path("notes.txt").write_text("mine")
    process = cli("show", *arguments)
    assert process.returncode == 2
    assert message in process.stderr
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"notes.txt": "mine"}
