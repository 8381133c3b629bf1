"""The next parameters to try, from Optuna's tree-structured Parzen estimator."""

import bisect
import hashlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from btb_suite._validation import import_extra
from btb_suite.studies._tuning.objectives import Loss
from btb_suite.studies._tuning.spaces import Axis
from btb_suite.studies._tuning.tunable import Parameters

_STARTUP_TRIAL_COUNT = 10


def suggest_parameters(
    space: Mapping[str, Axis], history: Sequence[tuple[Parameters, Loss]], seed: int
) -> dict[str, Any]:
    """Return the next parameters to try, given the parameters and loss of each earlier trial.

    The sampler is rebuilt at each call, so a resumed search equals an uninterrupted one. It
    receives the ranks of the losses, which include the tie-breaks.
    """
    optuna = import_extra("optuna", "tune")
    distributions = {name: axis.create_distribution(optuna) for name, axis in space.items()}
    sorted_losses = sorted(loss for _, loss in history)
    trial_seed = int.from_bytes(hashlib.sha256(f"{seed} {len(history)}".encode()).digest()[:4])
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # `multivariate` is experimental
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_STARTUP_TRIAL_COUNT, multivariate=True, seed=trial_seed
            )
            study = optuna.create_study(sampler=sampler)
            for parameters, loss in history:
                point = {name: axis.encode_value(parameters[name]) for name, axis in space.items()}
                if None not in point.values():  # the defaults may lie outside the space
                    rank = bisect.bisect_left(sorted_losses, loss)
                    study.add_trial(
                        optuna.create_trial(params=point, distributions=distributions, value=rank)
                    )
            sample = study.ask(distributions).params
    finally:
        optuna.logging.set_verbosity(verbosity)
    return {name: axis.decode_value(sample[name]) for name, axis in space.items()}
