"""The JSON file of one instance, as specified in docs/exported-instances.md."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from btb_suite._classes import limits
from btb_suite._classes.parsing.class_file import read_text
from btb_suite._files import open_atomically
from btb_suite._validation import (
    InputError,
    check_float,
    check_integer,
    check_name,
    create_value_error,
    format_value,
)

FORMAT = "btb-suite landscape"
_VERSION_1_KEYS = "parents", "centres", "radii", "depths", "slopes"
_VERSION_2_KEYS = "noise", "exponents", "conditions", "is_rotated", "axis_scales", "rotation"
# The numeric keys of each format version, in the order in which they enter the checksum.
_KEYS = {1: _VERSION_1_KEYS, 2: _VERSION_1_KEYS + _VERSION_2_KEYS}


class InstanceData(NamedTuple):
    """Everything that defines a landscape. The fields are attributes of `Landscape`."""

    name: str
    instance: int
    side: float
    parents: NDArray[np.int64]
    centres: NDArray[np.float64]
    radii: NDArray[np.float64]
    depths: NDArray[np.float64]
    slopes: NDArray[np.float64]
    noise: float
    exponents: NDArray[np.float64]
    conditions: NDArray[np.float64]
    is_rotated: NDArray[np.bool_]
    axis_scales: NDArray[np.float64] | None
    rotation: NDArray[np.float64] | None

    @property
    def has_shapes(self) -> bool:
        return bool((self.exponents != 1).any() or (self.conditions != 1).any())

    @property
    def version(self) -> int:
        """The lowest format version that can represent the instance."""
        return 2 if self.noise or self.has_shapes else 1

    def compute_checksum(self, version: int) -> str:
        """Hash the values, not their text, so that a reformatted file still loads."""
        digest = hashlib.sha256(self.name.encode())
        header = self.instance, self.centres.shape[1], self.side
        for numbers in header, *(getattr(self, key) for key in _KEYS[version]):
            if numbers is not None:
                digest.update((np.asarray(numbers) + 0.0).astype("<f8", copy=False).tobytes())
        return digest.hexdigest()


def write_instance(data: InstanceData, path: Path) -> None:
    """Write `data` to `path`, unless `path` exists. It is an error if its content differs."""
    checksum = data.compute_checksum(data.version)
    if path.exists():
        if _read_checksum(path) == checksum:
            return
        message = "the file exists and is not this landscape. Remove it, or choose another path"
        raise InputError(message, "path")
    header = {
        "format": FORMAT,
        "version": data.version,
        "name": data.name,
        "instance": data.instance,
        "dimension": data.centres.shape[1],
        "side": data.side,
        "sha256": checksum,
    }
    values = {key: getattr(data, key) for key in _KEYS[data.version]}
    matrices = {key: value for key, value in values.items() if np.ndim(value) == 2}
    header |= {key: np.asarray(values[key]).tolist() for key in values if key not in matrices}
    try:
        with open_atomically(path) as file:
            file.write("{\n")
            file.write(",\n".join(f'  "{key}": {json.dumps(header[key])}' for key in header))
            for key, matrix in matrices.items():  # row by row, to bound the memory
                file.write(f',\n  "{key}": [')
                for index, row in enumerate(matrix):
                    file.write(f"{',' if index else ''}\n    {row.tolist()}")
                file.write("\n  ]")
            file.write("\n}\n")
    except OSError as error:
        raise InputError(f"the file cannot be written: {error.strerror}", "path") from None


def _read_checksum(path: Path) -> str | None:
    try:
        data = read_instance(path)
    except InputError:
        return None
    return data.compute_checksum(data.version)


def read_instance(path: Path) -> InstanceData:
    """Read a file, and verify its checksum and the array shapes on which the kernels rely."""
    fields = _parse_json(read_text(path, limits.MAX_EXPORT_BYTES))
    n = check_integer("dimension", fields["dimension"], 2, limits.MAX_DIMENSION)
    max_count = min(limits.MAX_REGIONS + 1, limits.MAX_COORDINATES // n)
    if not isinstance(fields["parents"], list) or not 2 <= len(fields["parents"]) <= max_count:
        expected = f"a list of 2 to {max_count:,} regions"
        raise create_value_error("parents", expected, fields["parents"])
    count = len(fields["parents"])
    if fields["version"] == 1:
        ones = [1] * count
        fields |= {"noise": 0, "exponents": ones, "conditions": ones, "is_rotated": [False] * count}
        fields |= {"axis_scales": None, "rotation": None}
    conditions = _read_numbers(fields, "conditions", count)
    is_rotated = _read_booleans(fields, "is_rotated", count)
    data = InstanceData(
        name=check_name("name", fields["name"]),
        instance=check_integer("instance", fields["instance"], 0, limits.MAX_INSTANCE),
        side=check_float("side", fields["side"], limits.MIN_SIDE, limits.MAX_SIDE),
        parents=_check_parents(_read_numbers(fields, "parents", count)),
        centres=_read_numbers(fields, "centres", count, n),
        radii=_read_numbers(fields, "radii", count),
        depths=_read_numbers(fields, "depths", count),
        slopes=_read_numbers(fields, "slopes", count),
        noise=check_float("noise", fields["noise"], 0, limits.MAX_NOISE),
        exponents=_read_numbers(fields, "exponents", count),
        conditions=conditions,
        is_rotated=is_rotated,
        axis_scales=(
            _read_numbers(fields, "axis_scales", count, n) if (conditions != 1).any() else None
        ),
        rotation=_read_numbers(fields, "rotation", n, n) if is_rotated.any() else None,
    )
    if data.compute_checksum(fields["version"]) != fields["sha256"]:
        raise InputError(
            "the values do not match the checksum sha256: the file was edited, damaged, or saved "
            "with fewer digits. Export the landscape again",
            "sha256",
        )
    return data


def _parse_json(text: str) -> dict[str, Any]:
    """Return the fields of a file that has a known format and version and all of their keys."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the file is not valid JSON: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        message = f"the file is not an exported landscape: its format is not {FORMAT!r}"
        raise InputError(message, "format")
    version = fields.get("version")
    if version not in tuple(_KEYS):
        raise InputError(
            f"version must be 1 or 2 for this release of btb-suite, got {format_value(version)}",
            "version",
        )
    for key in "name", "instance", "dimension", "side", "sha256", *_KEYS[version]:
        if key not in fields:
            raise InputError(f"the key {key!r} is missing", key)
    return fields


def _read_numbers(fields: dict[str, Any], key: str, *shape: int) -> NDArray[np.float64]:
    array = np.array(fields[key], dtype=object)
    if array.shape == shape and set(map(type, array.flat)) <= {int, float}:
        with np.errstate(invalid="ignore"):
            if (abs(array) < 1e150).all():  # so that no square overflows
                return array.astype(np.float64)
    lengths = " lists of ".join(f"{length:,}" for length in shape)
    raise InputError(f"{key} must be a list of {lengths} finite numbers", key)


def _read_booleans(fields: dict[str, Any], key: str, count: int) -> NDArray[np.bool_]:
    values = fields[key]
    if not isinstance(values, list) or len(values) != count or set(map(type, values)) != {bool}:
        raise InputError(f"{key} must be a list of {count:,} booleans", key)
    return np.array(values)


def _check_parents(numbers: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return `numbers` as integers if they are the parents of one tree in pre-order."""
    ancestors = [-1]
    for region, parent in enumerate(numbers.tolist()):
        if parent not in ancestors or (parent == -1) != (region == 0):
            message = f"region {region} cannot have the parent {parent:g} in pre-order"
            raise InputError(message, "parents")
        ancestors[ancestors.index(parent) + 1 :] = [region]
        if len(ancestors) > limits.MAX_LEVELS + 2:
            raise InputError(f"regions are nested more than {limits.MAX_LEVELS} deep", "parents")
    parents = numbers.astype(np.int64)
    if np.bincount(parents[1:]).max() > limits.MAX_CHILDREN:
        raise InputError(f"a region has more than {limits.MAX_CHILDREN:,} children", "parents")
    return parents
