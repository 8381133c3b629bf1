"""The depth and radius strings of the paper's section 5."""

import re
from collections.abc import Sequence

import numpy as np

from btb_suite._classes import limits
from btb_suite._classes.parsing.text import NUMBER, normalise_text, prefix_errors
from btb_suite._classes.regions import Basin, Funnel, Region
from btb_suite._validation import InputError, check_float, create_value_error, format_value

_EXAMPLE = '"100, -1,, -10,, -10.1"'
_DECIMAL_COMMA = re.compile(r"(?<![^,\s])[-+]?\d++,\d++(?!\.)")


def parse_paper_strings(depths: str, radii: str | Sequence[float]) -> tuple[float, list[Region]]:
    """Return the side of the box and its children."""
    side, levels, depth_values = _parse_depths(depths)
    radius_values = _parse_radii(radii, levels)
    if len(depth_values) != len(radius_values):
        raise InputError(
            f"there are {len(depth_values):,} depths after the box's side, but "
            f"{len(radius_values):,} radii. Each region has one of each, the box has no radius, "
            "and decimals take a point",
            "radii",
        )
    if max(levels) == 1:
        _check_missing_commas(depth_values, radius_values)
    # In reverse pre-order, a region's children are the pending regions one level below it.
    pending: dict[int, list[Region]] = {}
    for level, depth, radius in reversed([*zip(levels, depth_values, radius_values, strict=True)]):
        children = pending.pop(level + 1, [])[::-1]
        region = Funnel(depth, radius, children) if children else Basin(depth, radius)
        pending.setdefault(level, []).append(region)
    return side, pending[1][::-1]


def _parse_depths(depths: object) -> tuple[float, list[int], list[float]]:
    """Return the side of the box, and the level and depth of each region."""
    if not isinstance(depths, str):
        expected = f"one string in which commas give levels, such as {_EXAMPLE}"
        raise create_value_error("depths", expected, depths)
    (leading_comma_count, *levels), (side, *values) = _tokenise_numbers("depths", depths)
    if leading_comma_count or side <= 0 or not values:
        expected = f"the box's side and then each region's depth, as in {_EXAMPLE}"
        raise create_value_error("depths", expected, depths)
    for index, (previous_level, level) in enumerate(zip([0, *levels], levels, strict=False), 1):
        label = f"region {index} (depth {values[index - 1]!r})"
        if level == 0:
            raise InputError(
                f"{label} has no comma before it. Commas give levels: {_EXAMPLE}", "depths"
            )
        if level > previous_level + 1:
            raise InputError(
                f"{label} skips a level: it has {level} commas before it, expected at most "
                f"{previous_level + 1}",
                "depths",
            )
    return side, levels, values


def _parse_radii(radii: object, levels: list[int]) -> list[float]:
    """Return the radii. Their commas are plain separators, or repeat those of the depths."""
    if not isinstance(radii, str):
        items = radii if isinstance(radii, list | tuple | np.ndarray) else [radii]
        values = []
        for index, radius in enumerate(items, 1):
            with prefix_errors(f"region {index}"):
                values.append(check_float("radii", radius))
        return values
    comma_counts, values = _tokenise_numbers("radii", radii)
    if max(comma_counts) > 1:
        for index, (comma_count, level) in enumerate(zip(comma_counts, levels, strict=False), 1):
            radius_level = max(comma_count, 1)
            if radius_level != level:
                raise InputError(
                    f"region {index} is at level {level} in depths, but at {radius_level} in "
                    "radii. Give the radii single commas, or the same commas as the depths",
                    "radii",
                )
    return values


def _tokenise_numbers(key: str, text: str) -> tuple[list[int], list[float]]:
    """Return the count of commas before each number in `text`, and the numbers."""
    if len(text) > limits.MAX_FILE_BYTES:
        raise InputError(f"{key} has more than {limits.MAX_FILE_BYTES:,} characters", key)
    text = re.sub(r"(?<![^,\s])- +(?=[\d.])", "-", normalise_text(text).strip())
    # If spaces follow the other separators, 1,5 is more likely one number than two.
    decimal_comma = _DECIMAL_COMMA.search(text)
    if decimal_comma and re.search(r"[\d,;][ \t]++\S", text):
        raise InputError(
            f"{format_value(decimal_comma[0])} in {key} could be one number or two. Write a "
            "decimal point, or a space after the comma",
            key,
        )
    segments = re.split(r"([^,\s]+)", text, maxsplit=limits.MAX_REGIONS + 2)
    tokens, comma_counts = segments[1::2], [separator.count(",") for separator in segments[::2]]
    if not tokens:
        raise InputError(f"{key} is empty", key)
    if len(tokens) > limits.MAX_REGIONS + 1:
        raise InputError(f"{key} has more than {limits.MAX_REGIONS:,} regions", key)
    first_index = 1 if key == "radii" else 0  # the depths start with the box
    for index, token in enumerate(tokens, first_index):
        if not NUMBER.fullmatch(token):
            label = f"region {index}" if index else "the box's side"
            raise InputError(
                f"{format_value(token)} in {key} ({label}) is not a number. Numbers are "
                "written as 1000, -0.01 or 1e-3, with commas between them",
                key,
            )
    if comma_counts.pop() > 1:
        raise InputError(f"{key} ends in several commas, as if a number were missing", key)
    return comma_counts, [float(token) for token in tokens]


def _check_missing_commas(depths: list[float], radii: list[float]) -> None:
    """Reject a tree of funnels that was typed with single commas, as the paper's example prints."""
    groups: list[list[int]] = []
    for index, (depth, radius) in enumerate(zip(depths, radii, strict=True)):
        if groups and depth < depths[groups[-1][0]] and radius < radii[groups[-1][0]] / 2:
            groups[-1].append(index)
        else:
            groups.append([index])
    if len(groups) > 1 and all(len(group) > 2 for group in groups):
        raise InputError(
            f"single commas make all {len(depths):,} regions basins of the box, but their depths "
            f"and radii suggest {len(groups):,} funnels with basins inside. Put two commas before "
            f"each depth inside a funnel, as in {_EXAMPLE}. If all are basins of the box, list "
            "the widest last",
            "depths",
        )
