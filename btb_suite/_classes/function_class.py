"""A function class: the definition from which instances are drawn."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from btb_suite._classes import limits, regions, validation
from btb_suite._classes.parsing import class_file, definition
from btb_suite._classes.parsing.formulas import find_words
from btb_suite._classes.parsing.text import prefix_errors, suggest_choice
from btb_suite._classes.parsing.variants import format_overrides
from btb_suite._classes.region_table import RegionTable, RegionTableBuilder
from btb_suite._classes.regions import SHAPE_KEYS, Basin, Quantity, Region
from btb_suite._validation import (
    MAX_SEED,
    InputError,
    check_float,
    check_integer,
    check_name,
    format_value,
)

# The name and the seed are not among these: a variant's instances are paired with the original's.
_OVERRIDABLE_KEYS = (*SHAPE_KEYS, "noise", "offset", "formation", "side", "depth", "slope")


@dataclass(frozen=True, eq=False)
class FunctionClass:
    """A barrier tree with the size and shape of each region. It is accepted wherever "F3" is.

    Two classes are equal if they have the same name and the same instances.

    Args:
        name: The name in results and logs.
        children: The regions directly inside the box.
        formation: "bubble", "hypercube", "orthoplex" or "simplex".
        seed: Selects the instances. The name never does.
        side: The side of the box.
        depth: The depth of the box, which is the outermost funnel.
        slope: The slope of the box.
        exponent: The exponent of each basin that does not set its own: see `Basin`.
        condition: The condition number of each basin that does not set its own.
        rotated: Whether a basin is rotated, unless it sets `rotated` itself.
        noise: The standard deviation of the Gaussian noise that a problem adds to each value.
        offset: The position of the outer raft, from 0 (centred on the origin) to 1 (in a random
            corner of the box). None draws an offset of at most a quarter of the side.
        parameters: Named numbers that formulas can use, and `with_parameters` can override.
        file: The path that the class was read from, for error messages.

    Attributes:
        overrides: The values that `with_parameters` set, as plain data in order of name.
    """

    name: str
    children: Sequence[Region]
    _: KW_ONLY
    formation: str = "bubble"
    seed: int = 0
    side: float = 100
    depth: float = 0
    slope: float = 1
    exponent: Quantity = 1.0
    condition: Quantity = 1.0
    rotated: bool = False
    noise: float = 0.0
    offset: float | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    file: str | None = field(default=None, repr=False)
    overrides: Mapping[str, Any] = field(init=False, repr=False, default_factory=dict)
    region_table: RegionTable = field(init=False, repr=False)

    def __post_init__(self) -> None:
        with prefix_errors(self.origin):
            check_name("name", self.name)
            vars(self).update(
                formation=validation.check_formation(self.formation),
                seed=check_integer("seed", self.seed, 0, MAX_SEED),
                side=check_float("side", self.side, limits.MIN_SIDE, limits.MAX_SIDE),
                depth=check_float("depth", self.depth),
                slope=check_float("slope", self.slope, 1e-100),
                rotated=validation.check_rotated(self.rotated),
                noise=check_float("noise", self.noise, 0, limits.MAX_NOISE) + 0.0,
                parameters=validation.check_parameters(self.parameters, definition.CLASS_KEYS),
            )
            if self.offset is not None:
                vars(self).update(offset=check_float("offset", self.offset, 0, 1) + 0.0)
            shape = {key: getattr(self, key) for key in SHAPE_KEYS}
            builder = RegionTableBuilder(
                self.side, self.depth, self.formation, shape, self.parameters
            )
            region_table = builder.build_table(self.children)
        vars(self).update(region_table=region_table, children=tuple(self.children))

    @classmethod
    def from_strings(
        cls, name: str, depths: str, radii: str | Sequence[float], **options: Any
    ) -> Self:
        """Create a class from the paper's two strings.

        Args:
            name: The name of the class.
            depths: The side of the box, then each region's depth in pre-order. The number of
                commas before a depth is its level.
            radii: The radii of the regions, in the same order.
            **options: Other keys of the class, such as `seed`.
        """
        return cls.from_dict({"name": name, "depths": depths, "radii": radii, **options})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Create a class from plain data: the inverse of `to_dict`.

        Args:
            data: The keys of a class file. `name` is required.
        """
        data = dict(data)
        name = check_name("name", data.get("name"))
        overrides = data.pop("overrides", {})
        with prefix_errors(f"class {name!r}"):
            arguments = definition.parse_definition(data)
        function = cls(**arguments)
        if overrides and name.endswith(format_overrides(overrides)):  # not if it was renamed
            vars(function).update(overrides=dict(sorted(overrides.items())))
        return function

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read a class file. Without a `name` key, the class is named after the file's stem.

        Args:
            path: The path of a TOML file.
        """
        path = Path(path)
        with prefix_errors(str(path)):
            arguments = definition.parse_definition(class_file.read_class_file(path))
        return cls(arguments.pop("name", path.stem), **arguments, file=str(path))

    def to_dict(self) -> dict[str, Any]:
        """Return the class as plain data, with the keys of a class file.

        The keys from `exponent` to `parameters` are omitted if they have their default values. A
        variant also has the key `overrides`.
        """
        data = {key: getattr(self, key) for key in definition.BASIC_KEYS}
        for key, default in definition.OPTIONAL_KEY_DEFAULTS.items():
            value = definition.serialise_value(getattr(self, key))
            if value != default:
                data[key] = value
        if self.overrides:
            data["overrides"] = dict(self.overrides)
        return data | {"children": [definition.serialise_region(child) for child in self.children]}

    def with_parameters(self, /, **overrides: Any) -> Self:
        """Return a variant, named like "F3(condition=10000.0, rotated=True)".

        The variant keeps the seed, so its instances are paired with those of this class.

        Args:
            **overrides: New values for any of `parameter_names`. A basin that sets its own
                `exponent`, `condition` or `rotated` keeps that value.
        """
        if not overrides:
            return self
        with prefix_errors(self.origin):
            values = definition.parse_overrides(overrides)
            for name in values:
                self._check_override_name(name)
        keys = {name: value for name, value in values.items() if name in _OVERRIDABLE_KEYS}
        parameters = {name: values.get(name, value) for name, value in self.parameters.items()}
        try:
            variant = dataclasses.replace(self, **keys, parameters=parameters)
        except InputError as error:
            settings = ", ".join(f"{name}={format_value(value)}" for name, value in values.items())
            cause = str(error).removeprefix(f"{self.origin}: ")
            raise InputError(f"{self.origin} with {settings}: {cause}", error.parameter) from None
        validated = vars(variant) | dict(variant.parameters)
        all_overrides = {
            name: definition.serialise_value(validated[name])
            for name in sorted({*self.overrides, *values})
        }
        with prefix_errors(self.origin):
            name = check_name("name", self.base_name + format_overrides(all_overrides))
        vars(variant).update(name=name, overrides=all_overrides)
        return variant

    def _check_override_name(self, name: str) -> None:
        """Reject an override that is unknown, or that would change nothing."""
        if name in self.parameter_names:
            return
        if name in self.parameters:
            cause = f"the parameter {name!r} has no effect, because no formula uses it"
        elif name in SHAPE_KEYS:
            cause = f"the class's {name} has no effect, because every basin sets its own"
        elif name in ("name", "seed"):
            cause = f"{name} cannot be overridden: a variant is paired with the original class"
        else:
            suggestion = suggest_choice(name, self.parameter_names)
            cause = f"unknown parameter {format_value(name)}. {suggestion}"
        raise InputError(cause, name)

    @cached_property
    def parameter_names(self) -> tuple[str, ...]:
        """The parameters and class keys that affect this class, for `with_parameters`."""
        entries = list(regions.iterate_regions(self.children))
        basins = [region for region in entries if isinstance(region, Basin)]
        unused_keys = {
            key for key in SHAPE_KEYS if all(getattr(basin, key) is not None for basin in basins)
        }
        formulas = regions.list_formulas(
            *(getattr(self, key) for key in SHAPE_KEYS if key not in unused_keys)
        )
        formulas += [text for region in entries for text in regions.list_region_formulas(region)]
        words = {word for formula in set(formulas) for word in find_words(formula)}
        return (
            *(name for name in self.parameters if name in words),
            *(key for key in _OVERRIDABLE_KEYS if key not in unused_keys),
        )

    @property
    def base_name(self) -> str:
        """The name without the overrides: "F3" for "F3(noise=0.1)"."""
        return self.name.removesuffix(format_overrides(self.overrides))

    @property
    def origin(self) -> str:
        """The file or name by which error messages identify the class."""
        if self.file:
            return self.file + format_overrides(self.overrides)
        return f"class {format_value(self.name)}"

    @cached_property
    def is_family(self) -> bool:
        """Whether any depth or radius is a range."""
        table = self.region_table
        return bool(np.diff(table.depth_bounds).any() or np.diff(table.radius_bounds).any())

    @cached_property
    def digest(self) -> str:
        """A hash of everything that determines the instances, independent of its notation."""
        table = self.region_table
        lows, highs = (np.array([table.depth_bounds, table.radius_bounds]) + 0.0).transpose(2, 0, 1)
        content: tuple[object, ...] = (
            self.seed,
            self.slope,
            table.formations,
            table.parents.tolist(),
            (lows.tolist(), highs.tolist()),
        )
        # A key at its default is left out, so that adding a key never changes a stored digest.
        for key, values, default in (
            ("exponent", table.exponent_bounds, 1),
            ("condition", table.condition_bounds, 1),
            ("rotated", table.is_rotated, False),
            ("noise", np.array(self.noise), 0),
            ("offset", np.array(self.offset), None),
        ):
            if np.any(values != default):
                content += (key, values.tolist())
        return hashlib.sha256(repr(content).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FunctionClass):
            return NotImplemented
        return (self.name, self.digest) == (other.name, other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)
