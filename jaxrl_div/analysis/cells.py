"""Taking results apart by their labels. A cell is one combination of labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.errors import unknown_name
from jaxrl_div.learners.settings.base import to_builtin
from jaxrl_div.store import labelling
from jaxrl_div.store.dimensions import dimension
from jaxrl_div.study_spec.axes import find_label, to_label


def split(
    results: xr.Dataset, axes: Sequence[str]
) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Yield each combination of labels on `axes` with its results, in study order."""
    labels = [results[axis].values.tolist() for axis in axes]
    for choice in product(*map(enumerate, labels)):
        chosen = dict(zip(axes, choice, strict=True))
        yield (
            {axis: label for axis, (_, label) in chosen.items()},
            results.isel({axis: index for axis, (index, _) in chosen.items()}),
        )


def by_run(results: xr.Dataset, name: str) -> np.ndarray:
    """Return a result of the finished runs: [runs], or [runs, ...] for an array."""
    finished = results.variables["finished"]
    values = results.variables[name].transpose(*finished.dims, ...)
    return values.values[finished.values]


def nonfinite_runs(results: xr.Dataset) -> np.ndarray:
    """Return which finished runs stopped on a non-finite value, if the learner says."""
    if "nonfinite" in results:
        return by_run(results, "nonfinite")
    return np.zeros_like(by_run(results, "finished"))


def tabulate(
    results: xr.Dataset, row: Callable[[xr.Dataset], dict[str, Any]]
) -> pd.DataFrame:
    """Return a table with a `row` for each cell, indexed by the cells' labels."""
    axes = labelling.axes(results)
    cells = split(labelling.scalars(results), axes)
    table = pd.DataFrame([row(cell) for _, cell in cells])
    if axes:
        index = pd.MultiIndex.from_product(
            [results[a].values for a in axes], names=axes
        )
        table.index = index if len(axes) > 1 else index.get_level_values(0)
    return table


def select_labels(results: xr.Dataset, labels: Mapping[str, Any]) -> xr.Dataset:
    """Select as `results.sel` does, with axes and labels as a study writes them.

    Raises:
        StudyError: If an axis or a label is unknown.
    """
    for axis, given in labels.items():
        name = dimension(results, axis)
        known, label = results[name].values.tolist(), to_label(to_builtin(given))
        if (index := find_label(label, known)) is None:
            raise unknown_name(f"{axis} label", label, known)
        results = results.isel({name: index})
    return results


def check_numeric(results: xr.Dataset, name: str) -> None:
    """Raise a `StudyError` unless each run has one number or verdict by that name."""
    scalars = labelling.scalars(results)
    known = [n for n, values in scalars.items() if values.dtype.kind in "biuf"]
    if name not in known:
        raise unknown_name("result", name, known)
