"""Statistics as text, for tables and figures. Rounding never turns "rarely" into "never"."""

import math

MISSING = "-"


def count_rate_digits(rate: float) -> int:
    """Return 3, or more decimals if `rate` would otherwise round to 0 or 1."""
    distance = min(rate, 1 - rate)
    return 3 if distance <= 0 else max(3, -math.floor(math.log10(distance) + 0.3))


def format_rate(rate: float, digits: int | None = None) -> str:
    if math.isnan(rate):
        return MISSING
    return f"{rate:.{count_rate_digits(rate) if digits is None else digits}f}"


def format_number(value: float, significant_digits: int = 3) -> str:
    return MISSING if math.isnan(value) else f"{value:.{significant_digits}g}"


def format_percentage(share: float) -> str:
    """Return `share` as a percentage, with decimals only if it would round to 0% or 100%."""
    distance = min(share, 1 - share)
    digits = max(0, -math.floor(math.log10(100 * distance) + 1e-9)) if distance > 0 else 0
    return f"{share:.{digits}%}"


def format_level(level: object) -> str:
    """Return a factor's level. Distinct levels give distinct texts."""
    if isinstance(level, float) and level.is_integer() and abs(level) < 1e6:
        return f"{level:,.0f}"
    if isinstance(level, float):
        return f"{level:g}" if float(f"{level:g}") == level else repr(level)
    if isinstance(level, int) and not isinstance(level, bool):
        return f"{level:,}"
    return MISSING if level is None else str(level)
