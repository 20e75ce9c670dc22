"""Results as labelled arrays: a dimension for each axis, `seed`, then the learner's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.store.columns import ArraySpec, Layout
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.axes import XARRAY_KEYWORDS
from jaxrl_div.study_spec.study import Study

FORMAT_VERSION = 3


def assemble(
    study: Study, columns: Mapping[str, np.ndarray], provenance: Mapping[str, Any]
) -> xr.Dataset:
    """Label columns of shape [runs, ...] with the study's axes and seeds."""
    coords: dict[str, Any] = {}
    dims = study.settings_type.result_dims
    reserved = {*columns, "seed", "time", *XARRAY_KEYWORDS}.union(*dims.values())
    for axis in study.axes:
        name = axis.name
        while name in reserved or (name != axis.name and name in study.grid):
            name += "_setting"
        reserved.add(name)
        coords[name] = np.array(axis.labels)
    coords["seed"] = np.array(study.seed_list, np.int64)

    variables = {
        name: (
            [*coords, *_dims(study, name, values.ndim - 1)],
            _widened(values).reshape(*study.shape, *values.shape[1:]),
        )
        for name, values in columns.items()
    }
    attrs = {
        "format_version": FORMAT_VERSION,
        **{
            key: getattr(study, key)
            for key in ("name", "description", "kind", "claims")
        },
        "study": files.dumps(study, stored=True),
        **provenance,
    }
    return xr.Dataset(variables, coords, attrs)


def aligned(study: Study, layout: Layout) -> dict[str, ArraySpec]:
    """With one length for each dimension, which may be another result's."""
    dims = {name: _dims(study, name, len(like.shape)) for name, like in layout.items()}
    sizes: dict[str, int] = {}
    for name, like in layout.items():
        for dim, size in zip(dims[name], like.shape, strict=True):
            sizes[dim] = max(sizes.get(dim, 0), size)
    return {
        name: like._replace(shape=tuple(sizes[dim] for dim in dims[name]))
        for name, like in layout.items()
    }


def axes(results: xr.Dataset) -> list[str]:
    """The names of the study's axes that `results` still spans."""
    return [str(dim) for dim in results["finished"].dims if dim != "seed"]


def axis_name(dimension: str) -> str:
    """As the study has it."""
    return dimension.removesuffix("_setting")


def scalars(results: xr.Dataset) -> xr.Dataset:
    """The results that are one value for each run."""
    return results.drop_dims(set(results.dims) - set(results["finished"].dims))


def runs_table(results: xr.Dataset) -> pd.DataFrame:
    """A row for each finished run: its labels, its seed, and its single values."""
    table = scalars(results).to_dataframe([*axes(results), "seed"])
    return table[table["finished"]].reset_index()


def origin_of(results: xr.Dataset) -> np.ndarray:
    """Each run's place in `origins.listed`, or −1 if it is missing."""
    if "origins" in results.attrs:
        return results["origin"].values
    return results["finished"].values - 1  # format 1 has only one


def _dims(study: Study, name: str, rank: int) -> Sequence[str]:
    return study.settings_type.result_dims.get(name, ["time"] * rank)


def _widened(values: np.ndarray) -> np.ndarray:
    """Counts as int64, so that users' sums and products of them cannot overflow."""
    is_count = values.ndim == 1 and values.dtype.kind == "i"
    return values.astype(np.int64) if is_count else values
