"""Results as labelled arrays: a dimension for each axis, `seed`, then the learner's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.store.columns import ArraySpec, Layout
from jaxrl_div.store.dimensions import name_dimensions
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.axes import XARRAY_KEYWORDS
from jaxrl_div.study_spec.study import Study

FORMAT_VERSION = 3


def assemble(
    study: Study, columns: Mapping[str, np.ndarray], provenance: Mapping[str, Any]
) -> xr.Dataset:
    """Label columns of shape [runs, ...] with the study's axes and seeds."""
    result_dims = study.settings_type.result_dims.values()
    reserved = {*columns, "seed", "time", *XARRAY_KEYWORDS}.union(*result_dims)
    dimensions = name_dimensions(study.grid, reserved)
    coords = {dimensions[axis.name]: np.array(axis.labels) for axis in study.axes}
    coords["seed"] = np.array(study.seed_list, np.int64)

    variables = {
        name: (
            [*coords, *_own_dims(study, name, values.ndim - 1)],
            _widen_counts(values).reshape(*study.shape, *values.shape[1:]),
        )
        for name, values in columns.items()
    }
    attrs = {
        "format_version": FORMAT_VERSION,
        "name": study.name,
        "description": study.description,
        "kind": study.kind,
        "claims": study.claims,
        "study": files.dumps(study, stored=True),
        **provenance,
    }
    return xr.Dataset(variables, coords, attrs)


def align_layout(study: Study, layout: Layout) -> dict[str, ArraySpec]:
    """Return the layout with each dimension as long as any result needs it to be."""
    dims = {name: _own_dims(study, name, len(s.shape)) for name, s in layout.items()}
    sizes: dict[str, int] = {}
    for name, spec in layout.items():
        for dim, size in zip(dims[name], spec.shape, strict=True):
            sizes[dim] = max(sizes.get(dim, 0), size)
    return {
        name: spec._replace(shape=tuple(sizes[dim] for dim in dims[name]))
        for name, spec in layout.items()
    }


def axes(results: xr.Dataset) -> list[str]:
    """Return the dimensions of the study's axes that `results` still spans."""
    return [str(dim) for dim in results["finished"].dims if dim != "seed"]


def scalars(results: xr.Dataset) -> xr.Dataset:
    """Return the results that are one value for each run."""
    return results.drop_dims(set(results.dims) - set(results["finished"].dims))


def runs_table(results: xr.Dataset) -> pd.DataFrame:
    """Return a row for each finished run, with its labels, seed and single values."""
    table = scalars(results).to_dataframe([*axes(results), "seed"])
    return table[table["finished"]].reset_index()


def _own_dims(study: Study, name: str, rank: int) -> Sequence[str]:
    """Return the dimensions of one run's value of a result."""
    return study.settings_type.result_dims.get(name, ["time"] * rank)


def _widen_counts(values: np.ndarray) -> np.ndarray:
    """Make counts int64, so that users' sums and products of them cannot overflow."""
    is_count = values.ndim == 1 and values.dtype.kind == "i"
    return values.astype(np.int64) if is_count else values
