"""The one parser of budgets, such as 5000, "1e5" or "1000D"."""

import re

from btb_suite._recording.record import MAX_BUDGET
from btb_suite._validation import InputError, check_integer, create_value_error

type Budget = int | float | str

# A full stop before exactly three digits may be a thousands separator, so it is not accepted.
_BUDGET_PATTERN = re.compile(
    r"(?ai)\s*(\d[\d_]*(?<!_)(?:\.(?!\d{3}(?![\de]))\d+)?(?:e\+?\d+)?)\s*([*x]?\s*[dn])?\s*"
)


def parse_budget(budget: object, dimension: int, parameter: str = "budget") -> int:
    """Return `budget` in evaluations. A number followed by "D" is multiplied by `dimension`."""
    try:
        if not isinstance(budget, str):
            return check_integer(parameter, budget, 1, MAX_BUDGET)
        if match := _BUDGET_PATTERN.fullmatch(budget):
            value = float(match[1].replace("_", "")) * (dimension if match[2] else 1)
            return check_integer(parameter, round(value, 6), 1, MAX_BUDGET)
    except InputError:
        pass
    expected = (
        f"an integer from 1 to {MAX_BUDGET:,} without separators, or a multiple of the dimension "
        "in that range such as 1000D"
    )
    raise create_value_error(parameter, expected, budget)
