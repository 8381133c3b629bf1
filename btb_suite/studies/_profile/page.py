"""The profile as one self-contained HTML page."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from btb_suite._report.failures import format_failures
from btb_suite._report.html import embed_table, render_template
from btb_suite._report.svg import render_svg, use_report_style
from btb_suite._statistics.metrics import METRIC_LABELS
from btb_suite.studies._profile import design, figures, scoring, tables
from btb_suite.studies._profile.analysis import ProfileAnalysis
from btb_suite.studies._profile.baselines import load_baselines


def render_page(analysis: ProfileAnalysis) -> str:
    """Return the page's HTML."""
    algorithms, results = analysis.algorithms, analysis.results
    embedded_tables = {
        name: embed_table(table)
        for name, build_table in tables.TABLE_BUILDERS.items()
        if (table := build_table(analysis)).rows
    }
    return render_template(
        Path(__file__).with_name("page.html").read_text("utf-8"),
        subject=", ".join(algorithms) if algorithms else "the baselines",
        algorithms=algorithms,
        runs=analysis.runs,
        axes=analysis.design.axes,
        bias_tests=analysis.design.bias_tests,
        summaries=[tables.describe_algorithm(analysis, algorithm) for algorithm in algorithms],
        failures=format_failures(results) if results and results.tracebacks else "",
        warnings=tables.list_warnings(analysis),
        tables=embedded_tables,
        figures={
            name: _render_figure(analysis, name) for name in figures.list_figure_names(analysis)
        },
        class_files={
            name: (design.CLASS_DIRECTORY / f"{name}.toml").read_text("utf-8")
            for name in analysis.classes
        },
        plan=results and results.plan,
        baselines=load_baselines().metadata,
        design=design,
        scoring=scoring,
        metric_labels=METRIC_LABELS,
        format_level=tables.format_level,
    )


def _render_figure(analysis: ProfileAnalysis, name: str) -> dict[str, Any]:
    """Return the figure as SVG for the page, and as PDF for a paper."""
    with use_report_style():
        figure = figures.draw_figure(analysis, name, Figure())
        svg, pdf = render_svg(figure), io.BytesIO()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"svg": svg, "pdf": pdf.getvalue()}
