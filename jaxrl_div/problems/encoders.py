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
UNBOUNDED = 1e30  # gymnax writes "no bound" as the largest float32.

Vector = tuple[float, ...]


class Encoder(Protocol):
    """A hashable function from points to sparse feature vectors."""

    @property
    def size(self) -> int:
        """The number of features, F."""

    @property
    def active(self) -> int:
        """The number of features that can be other than 0 at one point, K."""

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Return the indices and the values [..., K] of the features at [..., D]."""


@dataclass(frozen=True)
class Raw:
    """Features that are the point's own coordinates."""

    size: int

    @property
    def active(self) -> int:
        """The number of active features, which is all of them."""
        return self.size

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Return every index, with the coordinates as the values."""
        return _dense(points)


@dataclass(frozen=True)
class Slices:
    """A one-dimensional tiling for each dimension, which ignores the others.

    Dimension d is cut into `tiles[d]` equal slices from `low[d]` to `high[d]`.
    """

    low: Vector
    high: Vector
    tiles: tuple[int, ...]

    @property
    def size(self) -> int:
        """The number of slices in all dimensions together."""
        return sum(self.tiles)

    @property
    def active(self) -> int:
        """The number of active features, which is one for each dimension."""
        return len(self.tiles)

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Return the slices that hold each point, and the value 1/D for each."""
        xp, tiles = points.__array_namespace__(), np.array(self.tiles, np.int32)
        tile = xp.minimum(
            _to_unit_range(points, self.low, self.high) * tiles, tiles - 1
        )
        return _equal_shares(
            tile.astype(np.int32) + (tiles.cumsum() - tiles).astype(np.int32)
        )


@dataclass(frozen=True)
class Tiles:
    """Tile coding (Sutton and Barto, 2018, section 9.5.4).

    Each tiling is offset from the last by 1, 3, 5, ... units in successive dimensions,
    where a unit is a tile's width divided by the number of tilings.
    """

    low: Vector
    high: Vector
    tiles: tuple[int, ...]
    active: int  # The number of tilings. Each has one active tile.

    @property
    def size(self) -> int:
        """The number of tiles. The offsets need one more in each dimension."""
        return self.active * math.prod(count + 1 for count in self.tiles)

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Return the point's tile in each tiling, and the value 1/K for each."""
        scaled = _to_unit_range(points, self.low, self.high) * np.array(self.tiles)
        tiling = np.arange(self.active, dtype=np.int32)
        index: Any = tiling
        for dimension, count in enumerate(self.tiles):
            offset = tiling * (2 * dimension + 1) % self.active / self.active
            tile = (scaled[..., dimension, None] + offset).astype(np.int32)
            index = index * (count + 1) + tile
        return _equal_shares(index)


@dataclass(frozen=True)
class Kernels:
    """Gaussian radial basis functions: φ(x) = exp(−‖(x − centre) / width‖² / 2).

    If they are `normalised` to sum to 1, they are the locally weighted features.
    """

    centres: tuple[Vector, ...]
    width: Vector
    normalised: bool

    @property
    def size(self) -> int:
        """The number of features, which is one for each centre."""
        return len(self.centres)

    @property
    def active(self) -> int:
        """The number of active features, which is all of them."""
        return self.size

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Return every index, with the height of each Gaussian at the point."""
        xp = points.__array_namespace__()
        exponent: Any = 0
        for dimension, centres in enumerate(np.transpose(self.centres)):
            distance = (points[..., dimension, None] - centres) / self.width[dimension]
            exponent -= distance * distance / 2
        if not self.normalised:
            return _dense(xp.exp(exponent))
        # Heights are relative to the nearest centre's, so a far point is not 0 / 0.
        heights = xp.exp(exponent - exponent.max(-1, keepdims=True))
        return _dense(heights / heights.sum(-1, keepdims=True))


@dataclass(frozen=True)
class NormalisedRaw(Raw):
    """The point's coordinates, scaled to sum to 1 unless all of them are 0."""

    def __call__(self, points: Any) -> tuple[Any, Any]:
        """Return every index, with each coordinate's share of their sum."""
        total = points.sum(-1, keepdims=True)
        # Adding the comparison avoids 0 / 0, in NumPy and JAX alike.
        return _dense(points / (total + (total == 0)))


def normalised(encoder: Encoder) -> Encoder:
    """Return the encoder scaled to sum to 1. Tiles and slices already do."""
    if isinstance(encoder, Kernels):
        return replace(encoder, normalised=True)
    return NormalisedRaw(encoder.size) if isinstance(encoder, Raw) else encoder


def make(
    family: str,
    params: Mapping[str, Any],
    low: np.ndarray,
    high: np.ndarray,
    *,
    integer_points: bool = False,
) -> Encoder:
    """Return the encoder of a family of features.

    Args:
        family: Any of `FAMILIES` but "tabular".
        params: The setting `feature_params`.
        low: The least coordinates of a point, shape [D], unless `params` gives them.
        high: The greatest, likewise.
        integer_points: Whether all coordinates are whole numbers. By default, each
            value then has a slice of its own.
    """
    check_params(params)
    if family == "raw":
        return Raw(len(low))

    def vector(name: str, default: Any) -> np.ndarray:
        values = arrays.as_floats(f"feature_params.{name}", params.get(name, default))
        if values.shape not in ((), low.shape):
            raise _parameter_error(
                name, params, f"a number, or one for each of {len(low)} dimensions"
            )
        return np.broadcast_to(values, low.shape)

    def counts(name: str, default: Any) -> tuple[int, ...]:
        values = vector(name, default)
        if ((values < 1) | (values % 1 != 0)).any():
            raise _parameter_error(name, params, "a whole number of at least 1")
        return tuple(map(int, values))

    low, high = vector("low", low), vector("high", high)
    for dimension, (lowest, highest) in enumerate(zip(low, high, strict=True)):
        if not 0 <= highest - lowest < UNBOUNDED:
            raise StudyError(
                f"{family} needs a range, and dimension {dimension} runs from "
                f"{lowest:g} to {highest:g}. Give feature_params.low and .high."
            )
    bounds = tuple(low.tolist()), tuple(high.tolist())

    encoder: Encoder
    if family == "slices":
        tile_per_value = np.ceil(high - low) + 1
        encoder = Slices(
            *bounds, counts("tiles", tile_per_value if integer_points else 8)
        )
    elif family == "tiles":
        if np.ndim(params.get("tilings", 8)):
            raise _parameter_error("tilings", params, "one number")
        encoder = Tiles(*bounds, counts("tiles", 8), counts("tilings", 8)[0])
    else:
        centres = arrays.as_floats("feature_params.centres", params.get("centres", 5))
        if centres.ndim < 2:
            per_dimension = counts("centres", 5)
            _check_size(math.prod(per_dimension), MAX_ACTIVE, "features active at once")
            centres = np.array(
                list(product(*map(_evenly_spaced, low, high, per_dimension)))
            )
        elif centres.shape[1:] != low.shape:
            raise _parameter_error(
                "centres", params, f"counts, or points of {len(low)} numbers"
            )
        num_gaps = np.maximum([len(np.unique(c)) - 1 for c in centres.T], 1)
        width = vector("width", np.where(high > low, high - low, 1) / num_gaps)
        if (width <= 0).any():
            raise _parameter_error("width", params, "above 0")
        points = tuple(map(tuple, centres.tolist()))
        encoder = Kernels(points, tuple(width.tolist()), normalised=family != "rbf")
    _check_size(encoder.size, MAX_FEATURES, "features")
    _check_size(encoder.active, MAX_ACTIVE, "features active at once")
    return encoder


def check_params(params: Mapping[str, Any]) -> None:
    """Check what can be checked of `feature_params` without a problem.

    A family ignores the parameters of another, so any known name is accepted.
    """
    for name, value in params.items():
        if name not in PARAMETERS:
            raise unknown_name("feature parameter", name, PARAMETERS)
        arrays.as_floats(f"feature_params.{name}", value)


def _to_unit_range(points: Any, low: Vector, high: Vector) -> Any:
    """Scale the range to [0, 1]. A point outside it counts as on its edge."""
    span = np.subtract(high, low)
    unit = (points - np.array(low)) / np.where(span > 0, span, 1)
    xp = points.__array_namespace__()
    return xp.where(unit > 0, xp.where(unit < 1, unit, 1), 0)  # A NaN becomes 0.


def _equal_shares(index: Any) -> tuple[Any, Any]:
    """Return the active tiles, with equal values that sum to 1."""
    return index, index.__array_namespace__().full(index.shape, 1 / index.shape[-1])


def _dense(values: Any) -> tuple[Any, Any]:
    """Return the indices and values of features that are all active."""
    index = np.arange(values.shape[-1], dtype=np.int32)
    return values.__array_namespace__().broadcast_to(index, values.shape), values


def _evenly_spaced(low: float, high: float, count: int) -> np.ndarray:
    return np.linspace(low, high, count) if count > 1 else np.array([(low + high) / 2])


def _check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise StudyError(
            f"feature_params give {count:,} {what}; the limit is {limit:,}."
        )


def _parameter_error(name: str, params: Mapping[str, Any], rule: str) -> StudyError:
    return StudyError(f"feature_params.{name} = {params[name]!r}: must be {rule}.")
