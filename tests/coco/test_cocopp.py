import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cocoex as upstream
import matplotlib
import numpy as np
import pytest

import btb_suite as btb
from btb_suite.coco import cocoex, cocopp
from btb_suite.coco._postprocessing.contents import (
    find_index_files,
    read_checked_entries,
    split_by_algorithm,
)

# cocopp warns of much in itself and in its use of matplotlib.
pytestmark = pytest.mark.filterwarnings("ignore")

TWO_BASINS = btb.FunctionClass("$twin^ <i>'é', a=1", [btb.Basin(-1, 1), btb.Basin(-2, 1)])


def write_logs(name, dimensions="30", functions=("F2", TWO_BASINS), outer="exdata", side=10):
    options = {"outer_folder": outer, "result_folder": name, "algorithm_name": name}
    observer, rng = cocoex.Observer("btb", options), np.random.default_rng(list(name.encode()))
    suite = cocoex.Suite(
        "btb", "instances: 1-3", f"dimensions: {dimensions} side: {side}", functions=functions
    )
    for problem in suite:
        problem.observe_with(observer)
        for step in range(12):
            problem(problem.landscape.x_opt + rng.normal(size=problem.dimension) / 10**step)
    return observer.result_folder


def read_page_text(out):
    """Return the text of all pages and figures, after checking that no figure is missing."""
    texts = []
    for page in Path(out).rglob("*.html"):
        text = page.read_text()
        figures = re.findall(r'<IMG SRC="(.*?)"', text)
        assert [name for name in figures if not (page.parent / name).exists()] == []
        texts.append(text)
    for figure in Path(out).rglob("*.svg"):
        texts += re.findall("<!-- (.*?) -->", figure.read_text())
    text = "\n".join(texts)
    bbob = r"bbob|sphere|separ|best 2009|<sub>24<|\(24\)|\(six\)|algorithm[AB]|[^\d]20-D"
    assert re.findall(f".{{0,30}}(?:{bbob}).{{0,30}}", text, re.I) == []
    return text


def test_pages_of_one_algorithm_have_no_bbob_text(cli):
    process = cli("cocopp", write_logs("mine"))
    assert process.returncode == 0 and process.stdout.endswith(
        f"Open {Path('ppdata/index.html')}\n"
    )
    text = read_page_text("ppdata")
    assert "\n2 F2\n" in text and "\n6 $twin^ &lt;i&gt;" in text
    assert "f<sub>6</sub> ($twin^ &lt;i&gt;&#x27;&#233;&#x27;, a=1)" in text
    assert r"\times10^{1}" not in text  # no labels between the dimensions
    assert "All functions in 30-D" in text and "pprldflex" not in text


def test_pages_compare_two_algorithms_on_different_sides(cli):
    directory = write_logs("zeta", "7,30", [TWO_BASINS], side=100)
    archive = shutil.make_archive("alpha", "gztar", write_logs("alpha", "7,30", [TWO_BASINS]))
    assert cli("cocopp", directory, archive, "--out", "my pages").returncode == 0
    text = read_page_text("my pages")
    assert re.findall(r"(\d+): <span", text) == ["7", "30"]
    assert "ratios of zeta&nbsp;divided by alpha" in text
    latex = Path("my pages/cocopp_commands.tex").read_text()
    assert re.search(r"providecommand\{\\algorithmA\}\{(.*)\}", latex)[1] == "zeta"


@pytest.mark.usefixtures("recwarn")  # cocopp resets the filters
def test_parent_directory_is_split_by_algorithm_and_bbob_is_unaffected(monkeypatch):
    monkeypatch.setattr(cocopp.genericsettings, "figure_file_formats", ["svg"])
    for name in "interactive_mode", "isFig", "isTab", "isRLDistr", "isLogLoss", "isScatter":
        monkeypatch.setattr(cocopp.genericsettings, name, name != "interactive_mode")
    observer = upstream.Observer("bbob", "outer_folder: upstream")
    for problem in upstream.Suite("bbob", "instances: 1-2", "dimensions: 5 function_indices: 1"):
        problem.observe_with(observer)([0] * 5)

    def render_bbob_pages(out):
        data = cocopp.main(f"--fig-only -o {out} upstream")
        assert list(next(iter(data.values())).dictByFuncGroup()) == ["separ"]
        (figure,) = Path(out).rglob("*.svg")
        labels = re.findall("<!-- (.*?) -->", figure.read_text())
        return labels, {page.name: page.read_text() for page in Path(out).glob("*/*.html")}

    for name in "abc":
        write_logs(name, functions=["F1"])
    before = render_bbob_pages("before")
    assert "1 Sphere" in before[0]
    cocopp.genericsettings.isTab = cocopp.genericsettings.isRLDistr = True
    assert sorted(name for name, _ in cocopp.main("exdata")) == ["a", "b", "c"]
    assert "\n1 F1\n" in read_page_text("ppdata")
    assert render_bbob_pages("after") == before


def test_logs_that_cocopp_would_misread_are_rejected(cli):
    mine = write_logs("mine")
    other = btb.FunctionClass(TWO_BASINS.name, [btb.Basin(-1, 1), btb.Basin(-3, 1)])
    with pytest.raises(btb.InputError, match="f6 is the class"):
        cocopp.main([mine, write_logs("other", functions=[other])])
    with pytest.raises(btb.InputError, match="bfgs! has no COCO logs"):
        cocopp.main(f"{mine} bfgs!")
    with pytest.raises(btb.InputError, match="reference algorithm"):
        cocopp.main(f"--expensive {mine}")
    for name in "aab":
        write_logs(name, outer="batches")
    with pytest.raises(btb.InputError, match="logs of a, b"):
        cocopp.main("batches")

    observer = cocoex.Observer("bbob", "outer_folder: bbob")
    cocoex.Problem(upstream.BareProblem("bbob", 1, 2, 1)).observe_with(observer)([0, 0])
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    for arguments, cause in [
        ([mine, "bbob"], "cannot compare"),
        (["typo"], "typo"),
        (["site"], "btb export site --to coco"),
        ([mine, "--out", "site"], "would be replaced"),
    ]:
        process = cli("cocopp", *arguments)
        assert process.returncode == 2 and cause in process.stderr
    assert not Path("ppdata").exists()


def append_nul_bytes(directory):
    path = next(directory.rglob("*.dat"))
    path.write_bytes(path.read_bytes()[:-40] + bytes(200) + b"\n")
    return path


def truncate_index(directory):
    path = next(directory.rglob("*.info"))
    path.write_text(path.read_text().rpartition(" ")[0])
    return path


def delete_tdat_file(directory):
    path = next(directory.rglob("*.tdat"))
    path.unlink()
    return path


@pytest.mark.parametrize("damage_log", [append_nul_bytes, truncate_index, delete_tdat_file])
def test_damaged_log_is_named(cli, damage_log):
    directory = Path(write_logs("mine", "2", ["F1"]))
    path = damage_log(directory)
    process = cli("cocopp", directory)
    assert process.returncode == 2 and str(path) in process.stderr


def test_unnamed_directories_are_separate_algorithms():
    for name in "DE", "SW":
        observer = cocoex.Observer("btb", {"result_folder": name})
        for problem in cocoex.Suite("btb", {"instances": np.arange(1, 3)}, "dimensions: 2"):
            problem.observe_with(observer)([0, 0])
    parent = Path("exdata")
    entries = read_checked_entries(find_index_files(parent))
    assert split_by_algorithm(parent, entries) == [parent / "DE", parent / "SW"]


def test_failed_run_gives_a_warning():
    observer = cocoex.Observer("btb")
    with cocoex.Suite("btb", "", "side: 100").get_problem(0, observer) as problem:
        problem(np.random.default_rng(0).uniform(-5, 5, (200, 2)))
    with pytest.warns(match="1 failed run.*side=10"):
        read_checked_entries(find_index_files(Path("exdata")))


def test_open_run_gives_a_warning():
    problem = cocoex.Suite("btb").get_problem(0, cocoex.Observer("btb"))
    problem([0, 0])
    with pytest.warns(match="btb_f001_i01_d02 is left out"), pytest.raises(btb.InputError):
        cocopp.main(f"--expensive {write_logs('mine')} exdata")


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache directory as Linux does")
def test_import_needs_no_network_and_does_not_pollute_the_cache():
    """With one of cocopp's lists in its cache, and the others missing."""
    cached = Path("cache/cocopp/das/da/coco_archive_definition.txt").absolute()
    cached.parent.mkdir(parents=True)
    cached.write_text("[('_url_', 'file:///archive'), ('bbob/2009/BFGS.tgz', 'hash', 1)]")
    script = f"""
import os, sys
events = "socket.getaddrinfo", "socket.connect", "urllib.Request"
sys.addaudithook(lambda event, _: event in events and os._exit(9))
from btb_suite.coco import cocoex, cocopp
assert not sys.modules.keys() & {{"cocopp", "matplotlib", "pandas"}}
assert len(cocopp.load({write_logs("mine")!r})) == 2
archives = cocopp.archiving.official_archives
assert archives.all == ["bbob/2009/BFGS.tgz"]
assert archives.bbob.local_data_path == {str(cached.with_name("bbob"))!r}
"""
    variables = {
        "XDG_CACHE_HOME": str(cached.parents[3]),
        "MPLCONFIGDIR": matplotlib.get_cachedir(),
    }
    process = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert list(Path("cache/cocopp").absolute().rglob("*.txt")) == [cached]
