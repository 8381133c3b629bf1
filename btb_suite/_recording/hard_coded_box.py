"""Detects a run whose optimiser has BBOB's box, [-5, 5]^n, hard-coded."""

import numpy as np

from btb_suite._landscape.landscape import Landscape
from btb_suite._recording.recorder import BBOB_BOUND, BBOB_PROBE_EVALUATIONS, Recorder


def describe_hard_coded_box(recorder: Recorder, landscape: Landscape | None) -> str | None:
    """Return the failure of a run that searched only BBOB's box, or None for any other run.

    Such a run never leaves [-5, 5]^n, and either fills it or accumulates on its boundary. A local
    search from the origin does neither.
    """
    if landscape is None or not recorder.is_in_bbob_box:
        return None
    if recorder.evaluations < BBOB_PROBE_EVALUATIONS:
        return None
    # 100 uniform points span 9.8 in each coordinate, and in 2-D 36 are outside [-4, 4]^n.
    mean_span = recorder.extents.sum() / recorder.n
    fills_box = mean_span >= 7.5 and recorder.early_outer_count >= 5
    is_clipped = recorder.boundary_count >= max(10, 0.05 * recorder.evaluations)
    if not (fills_box or is_clipped):
        return None
    optima = landscape.centres[landscape.optimal_regions]
    if (np.abs(optima) <= BBOB_BOUND).all(axis=1).any():
        return None
    return (
        f"the optimiser searched only [-5, 5]^{recorder.n}, but the box is "
        f"[{-landscape.side / 2:g}, {landscape.side / 2:g}]^{recorder.n} and the optimum is "
        "outside [-5, 5]. Read the bounds from the problem, or scale the landscape with side=10 "
        "(--side 10)\n"
    )
