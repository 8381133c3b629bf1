"""The options that determine COCO's rows, and the evaluation counts that get one."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class RowOptions(NamedTuple):
    """The observer's options that determine its rows, under COCO's names."""

    number_target_triggers: int = 20
    log_target_precision: float = 1e-8
    lin_target_precision: float = 1e5
    number_evaluation_triggers: int = 20
    base_evaluation_triggers: tuple[int, ...] = (1, 2, 5)
    precision_x: int = 4
    precision_f: int = 9


def get_evaluation_triggers(options: RowOptions, dimension: int, last: int) -> NDArray[np.int64]:
    """Return the evaluations that get a row in a .tdat file, up to at least one beyond `last`."""
    return _compute_evaluation_triggers(options, dimension, 1 << last.bit_length())


@functools.lru_cache(256)
def _compute_evaluation_triggers(
    options: RowOptions, dimension: int, limit: int
) -> NDArray[np.int64]:
    per_decade, bases = options.number_evaluation_triggers, options.base_evaluation_triggers
    powers = (int(10 ** (k / per_decade)) for k in itertools.count())
    multiples = (dimension * base * 10**k for k in itertools.count() for base in bases)
    triggers, power, multiple = [0], next(powers), next(multiples)
    while triggers[-1] < limit:
        triggers.append(count := max(triggers[-1] + 1, min(power, multiple)))
        while power <= count:
            power = next(powers)
        if multiple <= count:
            multiple = next(multiples)
    return np.array(triggers[1:])
