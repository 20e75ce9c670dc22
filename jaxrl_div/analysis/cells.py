"""Results taken apart by their labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.errors import unknown_name
from jaxrl_div.learners.settings.base import to_builtin
from jaxrl_div.store.labelling import axes as axes_of
from jaxrl_div.store.labelling import scalars
from jaxrl_div.study_spec.axes import find_label, label_of

NEED_JUDGING = "diverged", "ever_diverged", "still_growing"


def split(
    results: xr.Dataset, axes: Sequence[str]
) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Each combination of labels on `axes`, in the study's order, with its results."""
    labels = [results[axis].values.tolist() for axis in axes]
    for choice in product(*map(enumerate, labels)):
        chosen = dict(zip(axes, choice, strict=True))
        yield (
            {axis: label for axis, (_, label) in chosen.items()},
            results.isel({axis: index for axis, (index, _) in chosen.items()}),
        )


def by_run(results: xr.Dataset, name: str) -> np.ndarray:
    """A result of the finished runs: [runs], or [runs, ...] for a curve or table."""
    finished = results.variables["finished"]
    values = results.variables[name].transpose(*finished.dims, ...)
    return values.values[finished.values]


def counts_toward(results: xr.Dataset, name: str) -> xr.DataArray:
    """Whether each run counts toward the rate or the average of the result `name`."""
    finished = results["finished"]
    if name in NEED_JUDGING and "judged" in results:
        return finished & results["judged"]
    if name == "soft_diverged" and "judged" in results:
        return finished & (results["updates"] > 0)
    return finished


def tabulate(
    results: xr.Dataset, row: Callable[[xr.Dataset], dict[str, Any]]
) -> pd.DataFrame:
    """A row for each combination of labels, which form the index."""
    names = axes_of(results)
    table = pd.DataFrame([row(cell) for _, cell in split(scalars(results), names)])
    if names:
        index = pd.MultiIndex.from_product(
            [results[n].values for n in names], names=names
        )
        table.index = index if len(names) > 1 else index.get_level_values(0)
    return table


def dimension(results: xr.Dataset, axis: str) -> str:
    """The name of an axis in the results, which may have a suffix."""
    dims = results["finished"].dims
    for name in (axis, f"{axis}_setting"):
        if name in dims:
            return name
    raise unknown_name("axis", axis, dims)


def select_labels(results: xr.Dataset, labels: Mapping[str, Any]) -> xr.Dataset:
    """`results.sel(labels)`, with labels as a study has them, and errors to match."""
    for axis, given in labels.items():
        name = dimension(results, axis)
        held, label = results[name].values.tolist(), label_of(to_builtin(given))
        if (place := find_label(label, held)) is None:
            raise unknown_name(f"{axis} label", label, held)
        results = results.isel({name: place})
    return results


def check_numeric(results: xr.Dataset, name: str) -> None:
    """Refuse a name unless it is a number or a verdict of each run."""
    held = [n for n, values in scalars(results).items() if values.dtype.kind in "biuf"]
    if name not in held:
        raise unknown_name("result", name, held)
