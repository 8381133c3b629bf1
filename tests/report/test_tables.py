import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import factories
import numpy as np
import pytest
from markdown_it import MarkdownIt
from report_reading import NAMES, Page, make_markup_results

import btb_suite as btb
from btb_suite._report.cell_tables import MATRIX_BUILDERS
from btb_suite._report.tables import TABLE_NAMES
from btb_suite._statistics.paired import adjust_holm


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_names_stay_text_in_csv(name):
    rows = list(csv.DictReader(io.StringIO(make_markup_results().table(name).csv())))
    names = {row[key] for row in rows for key in ("algorithm", "a", "b") if key in row}
    assert names == {f"'{text}" if text[0] in "=@" else text for text in NAMES}
    assert not [text for row in rows for text in row.values() if text.startswith(("=", "@"))]


def test_names_stay_text_in_markdown_html_and_the_terminal():
    table = make_markup_results().table()
    rendered = MarkdownIt("commonmark").enable("table").render(table.markdown())
    for page in Page(rendered), Page(table._repr_html_()):
        assert page.texts["th"] == ["function", "chance", *NAMES]
        assert "script" not in page.texts
    assert all(name in str(table) for name in NAMES)


def test_names_stay_text_in_latex():
    lines = make_markup_results().table().transpose().latex().splitlines()
    assert [line.split(" & ")[0] for line in lines if " & " in line][2:] == [
        r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}",
        "=1+1",
        r"a, \texttt{\char34}b\texttt{\char34} 'c'",
        r"../x/y\textbackslash{}z",
        r"\$x\textasciicircum{}\$ \& 5\% \#1",
        r"\_a\textbar{}{*}b{*}{[}c{]}\{\{d\}\}-{}-\textasciitilde{}",
        r"@($\mu$,$\lambda$)",
    ]


def test_control_characters_in_an_error_message_do_not_break_a_table():
    table = factories.make_results([{"failure": "\x1b[31mred\r\rtext"}]).table("failures")
    assert len(table.markdown().splitlines()) == 5
    assert table.latex().replace("\n", "").isprintable()


def make_wide_results():
    """Return ten algorithms, of which those with a higher index succeed more often."""
    names = "DHW SW LPSO GPSO DE L-SHADE restart-cma bipop-cma repelling-cma scipy-de".split()
    return factories.make_results(
        {"algorithm": name, "function": function, "instance": k + 1, "error": 10.0**-index}
        | ({"region": 6, "success": True} if k < 3 * index else {"region": 1 if k % 4 else 2})
        for function in ("F1", "F2")
        for index, name in enumerate(names)
        for k in range(30)
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_ten_algorithms_fit_a_two_column_page():
    tables = [make_markup_results().table(name) for name in ("success", "ert", "wins", "failures")]
    results = make_wide_results()
    tables += [results.table(name) for name in ("ranks", "outcomes", "jumps")]
    tables += [results.table(n, reference="DE") for n in ("success", "intervals", "error", "ert")]
    sources = [table.latex() for table in [*tables, *(table.transpose() for table in tables[4:])]]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    body = "\\clearpage\n".join(sources)
    Path("all.tex").write_text(f"{preamble}\n{body}\\end{{document}}\n", "utf-8")
    subprocess.run(["pdflatex", "-interaction=batchmode", "all.tex"], capture_output=True)
    log = Path("all.log").read_text("latin-1")
    assert re.findall("^(?:!|Overfull).*", log, re.M) == [] and Path("all.pdf").exists()


def test_latex_uses_the_smallest_font_before_it_spans_two_columns():
    layouts = []
    for name_length in range(20, 50):
        source = factories.make_results([{"algorithm": "x" * name_length}]).table("jumps").latex()
        layouts.append(("table*" in source, r"\footnotesize" in source))
    assert layouts.index((False, True)) < layouts.index((True, False))


def test_latex_takes_a_caption_a_label_and_digits():
    results = factories.make_results({"instance": k, "success": k == 1} for k in (1, 2, 3))
    source = results.table("intervals").latex(caption=r"Rates for $n=2$", label="tab:a", digits=1)
    assert r"\caption{Rates for $n=2$. Bold:" in source and r"\label{tab:a}" in source
    assert "0.3 {[}0.0, 0.9{]}" in source
    assert "1.0000e+00" in results.table("error").latex(digits=4)


@pytest.mark.parametrize("arguments", [{"label": "a}b"}, {"digits": -1}, {"caption": 1}])
def test_invalid_latex_arguments_are_rejected(arguments):
    with pytest.raises(btb.InputError) as error:
        make_markup_results().table().latex(**arguments)
    assert [error.value.parameter] == list(arguments)


def test_reference_marks_come_from_paired_tests_with_holms_correction():
    table = make_wide_results().table("success", reference="DE")
    leads = np.array([3 * (index - 4) for index in range(10) if index != 4])
    p_values = adjust_holm(np.minimum(1, 2 * 0.5 ** abs(leads)))
    expected = np.where(p_values < 0.05, np.where(leads > 0, "+", "-"), "=").tolist()
    assert set(expected) == {"+", "=", "-"}
    first_row, _, totals = (row[table.label_count :] for row in table.rows)
    assert [entry.verdict for entry in first_row] == [*expected[:4], "", *expected[4:]]
    assert table.frame.p_holm[:10].dropna().tolist() == pytest.approx(p_values)
    assert [totals[k].text for k in (0, 3, 4, 9)] == ["0/0/2", "0/2/0", "", "2/0/0"]


@pytest.mark.parametrize(("name", "verdict"), [("error", "+"), ("ert", "+"), ("aocc", "-")])
def test_a_plus_means_better_in_every_table(name, verdict):
    columns = {"A": {"aocc": 0.5}, "B": {"error": 1e-9, "aocc": 0.4}}
    results = factories.make_results(
        {"algorithm": algorithm, "instance": k} | values
        for algorithm, values in columns.items()
        for k in range(1, 9)
    )
    assert results.table(name, reference="A").rows[0][-1].verdict == verdict


@pytest.mark.parametrize(("name", "reference"), [("success", "unknown"), ("jumps", "DE")])
def test_an_invalid_reference_is_rejected(name, reference):
    with pytest.raises(btb.InputError) as error:
        make_wide_results().table(name, reference=reference)
    assert error.value.parameter == "reference"


def test_transposing_keeps_every_entry():
    table = make_wide_results().table("success", reference="DE")
    transposed = table.transpose()
    assert transposed.header == ["function", "F1", "F2", "+/=/-"]
    assert [row[0].text for row in transposed.rows] == table.header[1:]
    assert [row[2] for row in transposed.rows] == table.rows[1][1:]


@pytest.mark.parametrize("name", [*MATRIX_BUILDERS, "ranks"])
def test_every_table_shows_the_unconverged_share(name):
    run = {"aocc": 0.1, "success_auc": 0.0, "visits": [(1, 50, 51, 1.0)]}
    results = factories.make_results(
        run | {"instance": k, "region": min(k, 2)} for k in (1, 2, 3, 4)
    )
    table = results.table(name)
    for text in (
        str(table),
        table.markdown(),
        table._repr_html_(),
        table.latex().replace("\\%", "%"),
    ):
        assert text.count("u25%") > 1 and "u25% means that 25% of the runs" in text
    assert "unconverged" in table.csv().splitlines()[0]


@pytest.mark.parametrize(
    ("successes", "runs", "text"),
    [
        (0, 31, "0.000 [0.000, 0.112]"),
        (1, 5000, "0.0002 [0.0000, 0.0011]"),
        (4999, 5000, "0.9998 [0.9989, 1.0000]"),
        (0, 10_000, "0.0000 [0.0000, 0.0004]"),
    ],
)
def test_rounding_never_turns_rarely_into_never(successes, runs, text):
    results = factories.make_results({"instance": k, "success": k < successes} for k in range(runs))
    assert results.table("intervals").rows[0][-1].text == text


def test_the_printed_summary_lists_a_few_failures_and_counts_all():
    text = repr(factories.make_results({"instance": k, "failure": f"cause {k}"} for k in range(9)))
    assert "9 of 9 runs failed" in text and "cause 4" in text and "And 4 more runs" in text


def test_the_printed_summary_has_a_failure_of_each_algorithm():
    rows = [{"algorithm": "first", "instance": k, "failure": f"cause {k}"} for k in range(9)]
    text = repr(factories.make_results([*rows, {"algorithm": "second", "failure": "word " * 60}]))
    assert "second, 1 run:\n  word word" in text and "And 5 more runs" in text
    assert max(map(len, text.splitlines())) <= 100


def test_the_printed_summary_locates_an_exception_in_user_code(cli):
    Path("mine.py").write_text("def optimise(problem):\n    problem([0.0])\n")
    options = "--functions F1,F2 --dimensions 2 --runs 2 --workers 1".split()
    text = cli("run", "--algorithms", "mine.py:optimise", *options).stdout
    assert f"optimise, 4 runs, at {Path('mine.py').resolve()}:2:\n  InputError" in text


def test_runs_logged_past_the_budget_of_the_others_get_a_note():
    logged = {"algorithm": "B", "instance": 1, "budget": None}
    for evaluations, has_note in (100, False), (101, True):
        results = factories.make_results([{"instance": 1}, logged | {"evaluations": evaluations}])
        assert ("more evaluations than the budget" in results.table().markdown()) == has_note


def test_an_unknown_table_is_rejected_with_the_valid_names():
    with pytest.raises(btb.InputError, match="intervals"):
        make_markup_results().table("nope")
