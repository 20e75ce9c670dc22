"""Features as functions of a point: a finite state's coordinates, or an observation.

An encoder maps points [..., D] to the indices and values of their K active features,
each [..., K]. It computes in NumPy or JAX, whichever the points belong to.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Protocol

import numpy as np

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems import arrays

FAMILIES = "tabular", "slices", "tiles", "rbf", "locally-weighted", "raw"
PARAMETERS = "tiles", "tilings", "centres", "width", "low", "high"
MAX_FEATURES = 2**24
MAX_ACTIVE = 2**14
UNBOUNDED = 1e30  # gymnax writes "no bound" as the largest float32

Vector = tuple[float, ...]


class Encoder(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def active(self) -> int: ...

    def __call__(self, points: Any) -> tuple[Any, Any]: ...


@dataclass(frozen=True)
class Raw:
    size: int

    @property
    def active(self) -> int:
        return self.size

    def __call__(self, points: Any) -> tuple[Any, Any]:
        return _all_of(points)


@dataclass(frozen=True)
class Slices:
    """A tiling for each dimension, which ignores the others."""

    low: Vector
    high: Vector
    tiles: tuple[int, ...]

    @property
    def size(self) -> int:
        return sum(self.tiles)

    @property
    def active(self) -> int:
        return len(self.tiles)

    def __call__(self, points: Any) -> tuple[Any, Any]:
        xp, tiles = points.__array_namespace__(), np.array(self.tiles, np.int32)
        tile = xp.minimum(_unit(points, self.low, self.high) * tiles, tiles - 1)
        return _shared(
            tile.astype(np.int32) + (tiles.cumsum() - tiles).astype(np.int32)
        )


@dataclass(frozen=True)
class Tiles:
    """Offset tilings, which move by 1, 3, 5, ... steps in successive dimensions."""

    low: Vector
    high: Vector
    tiles: tuple[int, ...]
    active: int  # tilings

    @property
    def size(self) -> int:
        return self.active * math.prod(count + 1 for count in self.tiles)

    def __call__(self, points: Any) -> tuple[Any, Any]:
        scaled = _unit(points, self.low, self.high) * np.array(self.tiles)
        tiling = np.arange(self.active, dtype=np.int32)
        index: Any = tiling
        for dimension, count in enumerate(self.tiles):
            offset = tiling * (2 * dimension + 1) % self.active / self.active
            tile = (scaled[..., dimension, None] + offset).astype(np.int32)
            index = index * (count + 1) + tile
        return _shared(index)


@dataclass(frozen=True)
class Kernels:
    """Gaussians. Normalised, they are locally weighted features."""

    centres: tuple[Vector, ...]
    width: Vector
    normalised: bool

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def active(self) -> int:
        return self.size

    def __call__(self, points: Any) -> tuple[Any, Any]:
        xp = points.__array_namespace__()
        exponent: Any = 0
        for dimension, centres in enumerate(np.transpose(self.centres)):
            distance = (points[..., dimension, None] - centres) / self.width[dimension]
            exponent -= distance * distance / 2
        if not self.normalised:
            return _all_of(xp.exp(exponent))
        # Relative to the nearest, so that a point far from all of them is not 0 / 0.
        heights = xp.exp(exponent - exponent.max(-1, keepdims=True))
        return _all_of(heights / heights.sum(-1, keepdims=True))


@dataclass(frozen=True)
class Shares(Raw):
    """Raw features that sum to 1, unless all are 0."""

    def __call__(self, points: Any) -> tuple[Any, Any]:
        total = points.sum(-1, keepdims=True)
        return _all_of(points / (total + (total == 0)))


def normalised(encoder: Encoder) -> Encoder:
    """Tiles and slices sum to 1 as they are."""
    if isinstance(encoder, Kernels):
        return replace(encoder, normalised=True)
    return Shares(encoder.size) if isinstance(encoder, Raw) else encoder


def make(
    family: str,
    params: Mapping[str, Any],
    low: np.ndarray,
    high: np.ndarray,
    *,
    on_a_grid: bool = False,
) -> Encoder:
    """The encoder for points from `low` to `high`, whole numbers if `on_a_grid`."""
    check_params(params)
    if family == "raw":
        return Raw(len(low))

    def vector(name: str, default: Any) -> np.ndarray:
        values = arrays.numbers(f"feature_params.{name}", params.get(name, default))
        if values.shape not in ((), low.shape):
            raise _bad(
                name, params, f"a number, or one for each of {len(low)} dimensions"
            )
        return np.broadcast_to(values, low.shape)

    def counts(name: str, default: Any) -> tuple[int, ...]:
        values = vector(name, default)
        if ((values < 1) | (values % 1 != 0)).any():
            raise _bad(name, params, "whole and at least 1")
        return tuple(map(int, values))

    low, high = vector("low", low), vector("high", high)
    for dimension, (least, most) in enumerate(zip(low, high, strict=True)):
        if not 0 <= most - least < UNBOUNDED:
            raise StudyError(
                f"{family} needs a range, and dimension {dimension} runs from "
                f"{least:g} to {most:g}. Give feature_params.low and .high."
            )
    box = tuple(low.tolist()), tuple(high.tolist())

    encoder: Encoder
    if family == "slices":
        each_value = np.ceil(high - low) + 1
        encoder = Slices(*box, counts("tiles", each_value if on_a_grid else 8))
    elif family == "tiles":
        if np.ndim(params.get("tilings", 8)):
            raise _bad("tilings", params, "one number")
        encoder = Tiles(*box, counts("tiles", 8), counts("tilings", 8)[0])
    else:
        centres = arrays.numbers("feature_params.centres", params.get("centres", 5))
        if centres.ndim < 2:
            across = counts("centres", 5)
            _check_size(math.prod(across), MAX_ACTIVE, "features active at once")
            centres = np.array(list(product(*map(_spread, low, high, across))))
        elif centres.shape[1:] != low.shape:
            raise _bad("centres", params, f"counts, or points of {len(low)} numbers")
        gaps = np.maximum([len(np.unique(c)) - 1 for c in centres.T], 1)
        width = vector("width", np.where(high > low, high - low, 1) / gaps)
        if (width <= 0).any():
            raise _bad("width", params, "above 0")
        points = tuple(map(tuple, centres.tolist()))
        encoder = Kernels(points, tuple(width.tolist()), family != "rbf")
    _check_size(encoder.size, MAX_FEATURES, "features")
    _check_size(encoder.active, MAX_ACTIVE, "features active at once")
    return encoder


def check_params(params: Mapping[str, Any]) -> None:
    """What can be checked without a problem. A family ignores those of another."""
    for name, value in params.items():
        if name not in PARAMETERS:
            raise unknown_name("feature parameter", name, PARAMETERS)
        arrays.numbers(f"feature_params.{name}", value)


def _unit(points: Any, low: Vector, high: Vector) -> Any:
    """From 0 to 1 across the range. Points outside it count as on its edge."""
    span = np.subtract(high, low)
    unit = (points - np.array(low)) / np.where(span > 0, span, 1)
    xp = points.__array_namespace__()
    return xp.where(unit > 0, xp.where(unit < 1, unit, 1), 0)  # NaN too stays in range


def _shared(index: Any) -> tuple[Any, Any]:
    """Active tiles share a total of 1."""
    return index, index.__array_namespace__().full(index.shape, 1 / index.shape[-1])


def _all_of(values: Any) -> tuple[Any, Any]:
    index = np.arange(values.shape[-1], dtype=np.int32)
    return values.__array_namespace__().broadcast_to(index, values.shape), values


def _spread(low: float, high: float, count: int) -> np.ndarray:
    return np.linspace(low, high, count) if count > 1 else np.array([(low + high) / 2])


def _check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise StudyError(
            f"feature_params give {count:,} {what}; the limit is {limit:,}."
        )


def _bad(name: str, params: Mapping[str, Any], rule: str) -> StudyError:
    return StudyError(f"feature_params.{name} = {params[name]!r}: must be {rule}.")
