"""Combining the runs of several sources into one `RunSet`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from btb_suite._storage.builder import join_cell_columns, list_cell_columns, unify_cells
from btb_suite._storage.packed_arrays import PackedArrays
from btb_suite._storage.reader import collect_versions
from btb_suite._storage.run_set import CellInfo, Provenance, RunSet


def merge_run_sets(run_sets: Sequence[RunSet]) -> RunSet:
    """Return the runs of all `run_sets`, which must agree on what each name means.

    Runs with the same cell, instance, side, seed and result count once, and a completed run
    replaces a failed one with its seed. The other runs on an instance are numbered as repeats.
    """
    merged = concatenate_run_sets(run_sets)
    runs = merged.runs
    identities = runs[["instance", "seed", "side"]].assign(cell=merged.cell_indices)
    source_indices = np.repeat(np.arange(len(run_sets)), [len(part.runs) for part in run_sets])
    # Within one source, equal seeds are separate runs: a logger's user may reuse a seed.
    identities["occurrence"] = identities.groupby(
        [source_indices, *identities.columns], dropna=False
    ).cumcount()
    is_failed = runs.failure.notna()
    completed_first = np.argsort(is_failed.to_numpy(), kind="stable")
    is_replaced = is_failed & identities.take(completed_first).duplicated().sort_index()
    is_copy = identities.join(runs[["best_f", "evaluations"]]).duplicated()
    is_duplicate = (is_replaced | is_copy) & runs.seed.notna()
    if is_duplicate.any():
        merged = merged.select_rows(np.flatnonzero(~is_duplicate))
    merged.runs["repeat"] = merged.runs.groupby([merged.cell_indices, "instance"]).cumcount() + 1
    return merged


def concatenate_run_sets(run_sets: Sequence[RunSet]) -> RunSet:
    """Return the rows of all `run_sets` unchanged and in order, with equal cells merged."""
    cells: list[CellInfo] = []
    tracebacks: dict[int, str] = {}
    cell_indices, row_count = [], 0
    for run_set in run_sets:
        cell_indices.append(run_set.cell_indices + len(cells))
        cells += run_set.cells
        tracebacks |= {row_count + index: text for index, text in run_set.tracebacks.items()}
        row_count += len(run_set.runs)
    unified_cells, unified_indices = unify_cells(cells, np.concatenate(cell_indices))
    metrics = pd.concat(
        [run_set.runs.drop(columns=list_cell_columns(run_set.cells)) for run_set in run_sets],
        ignore_index=True,
    )
    dtypes = {name: arrays.dtype for part in run_sets for name, arrays in part.arrays.items()}
    arrays = {
        name: PackedArrays.concatenate(
            part.arrays[name]
            if name in part.arrays
            else PackedArrays.create_empty(dtype, len(part.runs))
            for part in run_sets
        )
        for name, dtype in dtypes.items()
    }
    return RunSet(
        join_cell_columns(unified_cells, unified_indices, metrics),
        unified_cells,
        unified_indices,
        arrays,
        tracebacks,
        max((part.target for part in run_sets if part.target is not None), default=None),
        _merge_provenances([part.provenance for part in run_sets if part.provenance]),
        sum(part.interrupted_count for part in run_sets),
    )


def _merge_provenances(provenances: Sequence[Provenance]) -> Provenance | None:
    if not provenances:
        return None
    seeds, sides = {p.seed for p in provenances}, {p.side for p in provenances}
    return Provenance(
        seeds.pop() if len(seeds) == 1 else None,
        sides.pop() if len(sides) == 1 else None,
        collect_versions(
            (library, version)
            for provenance in provenances
            for library, versions in provenance.libraries.items()
            for version in versions
        ),
    )
