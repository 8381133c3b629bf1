"""The report: one page that needs no other file. Its size is bounded for any plan."""

import importlib.resources
import json
import math
from pathlib import Path
from typing import Any

from btb_suite._files import format_csv
from btb_suite._report import figures, html, tables
from btb_suite._report.layout import Table
from btb_suite._report.matrix import format_range
from btb_suite._statistics import basins, diagnosis, niching, progress
from btb_suite._statistics.analysis import Analysis
from btb_suite._statistics.diagnosis import DominantFailure
from btb_suite._statistics.formatting import format_level
from btb_suite._validation import InputError, format_count

_MAX_PAIR_COUNT = 20_000  # of algorithms, to test
_MAX_TRACEBACK_COUNT, _MAX_TEXT_LENGTH = 20, 10_000
_TABLE_NAMES = "success intervals outcomes success-auc aocc jumps uniformity error ert".split()
_OUTCOME_DESCRIPTIONS = {
    "lost": "saw an optimal basin but ended in another",
    "missed": "never saw an optimal basin",
    "unconverged": "ended in no basin",
    "undetermined": "ended in a basin that is not optimal",
    "failed": "ended with an error",
}


def write_report(analysis: Analysis, path: Path) -> Path:
    """Write the page to `path`, or to report.html inside it if it is a directory."""
    if path.is_dir():
        path /= "report.html"
    return html.write_page(path, lambda: render_report(analysis))


def render_report(analysis: Analysis) -> str:
    pair_count = sum(math.comb(len(problem.cells), 2) for problem in analysis.problems)
    names = [*_TABLE_NAMES, "wins", "ranks"] if 0 < pair_count <= _MAX_PAIR_COUNT else _TABLE_NAMES
    built_tables = {name: tables.build_table(analysis, name) for name in names}
    built_tables["failures"] = tables.build_failure_table(analysis, html.MAX_EMBEDDED_ENTRIES)
    peak_ratio_table, peak_ratio_error = _build_peak_ratio_table(analysis)
    if peak_ratio_table:
        built_tables["peak-ratio"] = peak_ratio_table
    failures = list(diagnosis.find_dominant_failures(analysis).items())[: html.MAX_ROWS]
    template = importlib.resources.files(__package__) / "templates" / "report.html"
    return html.render_template(
        template.read_text("utf-8"),
        facts=_list_facts(analysis),
        tables={
            name: html.embed_table(table) for name, table in built_tables.items() if table.rows
        },
        galleries=figures.render_galleries(analysis),
        sentences={name: _describe_failure(analysis, failure) for name, failure in failures},
        peak_ratio_error=peak_ratio_error,
        undrawn_count=max(0, len(analysis.algorithms) - figures.MAX_ALGORITHMS),
        has_too_many_pairs=pair_count > _MAX_PAIR_COUNT,
        failure_count=int(analysis.results.runs.failure.notna().sum()),
        interrupted_count=analysis.results.interrupted_count,
        irreproducible_algorithms=analysis.irreproducible_algorithms[: html.MAX_ROWS],
        is_noisy=any(problem.is_noisy for problem in analysis.problems),
        tracebacks=_select_tracebacks(analysis),
        targets=progress.list_default_targets(analysis),
        lists=_format_lists(analysis, pair_count),
        plan=_describe_plan(analysis),
    )


def _build_peak_ratio_table(analysis: Analysis) -> tuple[Table | None, str | None]:
    """Return the table if some function has several optima, or the reason that there is none."""
    if not any(map(niching.has_several_optima, basins.list_region_cells(analysis))):
        return None, None
    try:
        return tables.build_table(analysis, "peak-ratio"), None
    except InputError as error:
        return None, str(error)


def _describe_failure(analysis: Analysis, failure: DominantFailure) -> str:
    """Return the sentence that follows an algorithm's name."""
    run_count = format_count(failure.run_count, "run")
    if failure.outcome is None:
        return f"succeeded in {failure.success_count:,} of {run_count}, so it has no failure."
    sentence = (
        f"succeeded in {failure.success_count:,} of {run_count}; its dominant failure is "
        f"“{failure.outcome}”: {format_count(failure.outcome_count, 'run')} "
        f"{_OUTCOME_DESCRIPTIONS[failure.outcome]}"
    )
    if failure.worst_cell:
        problem = failure.worst_cell.problem
        sentence += f", most often on {problem.label}"
        if len(analysis.dimensions) > 1:
            sentence += f" in {problem.dimension}-D"
    return f"{sentence}."


def _list_facts(analysis: Analysis) -> dict[str, str]:
    """Return the header's figures by label."""
    runs, dimensions = analysis.results.runs, analysis.dimensions
    if runs.empty:
        return {}
    instance_counts = [cell.runs.counts["instances"] for cell in analysis.cells]
    algorithm_count = len({cell.info.algorithm for cell in analysis.cells})
    dimension_text = ", ".join(map(str, dimensions))
    counts = {
        "algorithm": (algorithm_count, f"{algorithm_count:,}"),
        "function": (len(analysis.functions), f"{len(analysis.functions):,}"),
        "dimension": (
            len(dimensions),
            dimension_text if len(dimensions) < 5 else format_range(dimensions),
        ),
        "instance": (max(instance_counts), format_range(instance_counts)),
        "run": (len(runs), f"{len(runs):,}"),
    }
    facts = {noun if count == 1 else f"{noun}s": text for noun, (count, text) in counts.items()}
    if runs.budget.notna().all():
        facts["budget"] = format_range(runs.budget.unique())
    else:
        horizon = max(problem.horizon for problem in analysis.problems)
        facts["evaluations in the longest run"] = f"{horizon:,}"
    if analysis.target:
        facts["target error"] = f"{analysis.target:g}"
    return facts


def _truncate_middle(text: str) -> str:
    half = _MAX_TEXT_LENGTH // 2
    return f"{text[:half]}\n[...]\n{text[-half:]}" if len(text) > _MAX_TEXT_LENGTH else text


def _select_tracebacks(analysis: Analysis) -> list[tuple[Any, str]]:
    """Return the first run with each cause, taking the algorithms in rotation up to the limit."""
    runs = analysis.results.runs
    causes = runs[runs.failure.notna()].drop_duplicates(["algorithm", "failure"])
    rounds = causes.groupby("algorithm").cumcount().sort_values(kind="stable")
    selected = causes.loc[rounds.index[:_MAX_TRACEBACK_COUNT].sort_values()]
    tracebacks: Any = analysis.results.tracebacks
    return [(run, _truncate_middle(tracebacks.get(run.Index, ""))) for run in selected.itertuples()]


def _format_lists(analysis: Analysis, pair_count: int) -> dict[str, str | None]:
    """Return each list as CSV, or None for one that is too long to embed and is not computed."""
    cells = analysis.cells
    row_counts = {
        "summary": len(cells),
        "comparisons": 2 * pair_count,
        "attainment": sum(len(cell.problem.get_regions()) for cell in cells if cell.has_regions),
        "running-times": len(cells) * len(progress.list_default_targets(analysis)),
    }
    lists: dict[str, str | None] = {}
    for name, row_count in row_counts.items():
        if row_count > html.MAX_EMBEDDED_ENTRIES:
            lists[name] = None
        elif row_count:
            lists[name] = format_csv(tables.LISTS[name].compute_frame(analysis))
    return lists


def _describe_plan(analysis: Analysis) -> dict[str, dict[str, str]]:
    """Return `results.plan` as texts, by heading and then by name."""
    plan = analysis.results.plan
    if plan is None or not analysis.cells:
        return {}
    budgets = (
        f"{', '.join(map(format_level, levels))} in {dimension}-D"
        for dimension, levels in plan["budgets"].items()
    )
    instances = plan["instances"]
    is_contiguous = instances[-1] - instances[0] == len(instances) - 1
    settings = {
        "seed": "differs between the directories" if plan["seed"] is None else str(plan["seed"]),
        "budget": "; ".join(budgets),
        "target": "unknown" if plan["target"] is None else format_level(plan["target"]),
        "side": "each function's own" if plan["side"] is None else format_level(plan["side"]),
        "instances": format_range(instances) if is_contiguous else ", ".join(map(str, instances)),
        "repeats": str(plan["repeats"]),
        "allow_oracle": "not recorded"
        if plan["allow_oracle"] is None
        else str(plan["allow_oracle"]),
    }
    sections = {
        "Settings": settings,
        "Factors": {
            name: "; ".join(map(format_level, levels)) for name, levels in plan["factors"].items()
        },
        "Algorithms": {
            name: ", ".join(f"{key}={value}" for key, value in parameters.items())
            or "no recorded parameters"
            for name, parameters in plan["algorithms"].items()
        },
        "Classes": {
            name: json.dumps(definition, ensure_ascii=False)
            for name, definition in plan["functions"].items()
            if definition
        },
        "Libraries": plan["libraries"],
    }
    return {heading: _truncate_entries(texts) for heading, texts in sections.items() if texts}


def _truncate_entries(texts: dict[str, str]) -> dict[str, str]:
    shown = {name: _truncate_middle(text) for name, text in list(texts.items())[: html.MAX_ROWS]}
    if len(texts) > len(shown):
        shown["…"] = f"{len(texts) - len(shown):,} more, in results.plan"
    return shown
