"""The mapping between a study's axes and the dimensions of its results.

A dimension has its axis's name, unless that name is reserved, as the result `steps` is.
It then gets the suffix `_setting`, as many times as it takes to differ from every axis.
The name of a dimension alone therefore does not tell which axis it is.
"""

import tomllib
from collections.abc import Collection
from functools import lru_cache

import xarray as xr

from jaxrl_div.errors import unknown_name

SUFFIX = "_setting"


def name_dimensions(axes: Collection[str], reserved: Collection[str]) -> dict[str, str]:
    """Return the dimension of each of a study's axes, avoiding `reserved` names."""
    return {axis: _suffixed(axis, axes) if axis in reserved else axis for axis in axes}


def dimension_names(results: xr.Dataset) -> dict[str, str]:
    """Return the dimension of each axis of the study, even one narrowed by `sel`."""
    present = {*map(str, results.coords), *map(str, results.dims)}
    if "study" in results.attrs:
        axes = _axes_in(results.attrs["study"])
    else:  # Some of xarray's operations drop the attributes, which leaves only a guess.
        axes = tuple(name.removesuffix(SUFFIX) for name in present)
    # No reserved name ends in the suffix.
    reserved = [
        axis
        for axis in axes
        if not axis.endswith(SUFFIX) and _suffixed(axis, axes) in present
    ]
    return name_dimensions(axes, reserved)


def dimension(results: xr.Dataset, name: str) -> str:
    """Return the dimension that a user means by the name of an axis or a dimension."""
    found, dims = dimension_names(results).get(name, name), results["finished"].dims
    if found not in dims:
        raise unknown_name("axis", name, dims)
    return found


def axis_name(results: xr.Dataset, dimension: str) -> str:
    """Return the study's own name for the axis that a dimension stands for."""
    axes = {dim: axis for axis, dim in dimension_names(results).items()}
    return axes.get(dimension, dimension)


def _suffixed(axis: str, axes: Collection[str]) -> str:
    name = axis + SUFFIX
    while name in axes:
        name += SUFFIX
    return name


@lru_cache(16)
def _axes_in(study_text: str) -> tuple[str, ...]:
    return tuple(tomllib.loads(study_text).get("grid", {}))
