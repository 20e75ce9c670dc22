"""Comparing two labels of an axis, with their runs paired by seed."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.analysis import statistics
from jaxrl_div.analysis.cells import (
    by_run,
    check_numeric,
    select_labels,
    tabulate,
)
from jaxrl_div.analysis.declared import counts_toward
from jaxrl_div.errors import StudyError
from jaxrl_div.store.dimensions import dimension


def compare(
    results: xr.Dataset,
    axis: str,
    first: Any,
    second: Any,
    measure: str = "episode_return",
) -> pd.DataFrame:
    """Return how a result under the label `first` differs from that under `second`.

    Args:
        results: The results of a study.
        axis: The axis that has the two labels.
        first: One label.
        second: Another label.
        measure: The result to compare, which may be a number or a verdict.

    Returns:
        A table with a row for each combination of the other axes' labels.
        pairs: The number of seeds for which both runs have the measure.
        first, second: Its interquartile means, or for a verdict its rates.
        difference: The mean of first − second over the pairs.
        iqm_difference: The column `first` minus `second`. A verdict has none.
        improvement: The probability that a run of `first` has a larger value than a run
            of `second`. Ties count half.
        The last three have 95% intervals, in columns that end `_low` and `_high`.
    """
    axis = dimension(results, axis)
    if axis == "seed" or first == second:
        raise StudyError("compare takes two different labels of an axis of the study.")
    check_numeric(results, measure)
    measured = results[[measure]].assign(finished=counts_toward(results, measure))
    first_runs, second_runs = (
        select_labels(measured, {axis: label}).drop_vars(axis)
        for label in (first, second)
    )
    pairs = xr.Dataset(
        {
            "finished": first_runs["finished"] & second_runs["finished"],
            "first": first_runs[measure],
            "second": second_runs[measure],
        }
    )
    return tabulate(pairs, _row)


def _row(cell: xr.Dataset) -> dict[str, Any]:
    both = np.stack([by_run(cell, "first"), by_run(cell, "second")])
    first, second = both[:, ~np.isnan(both).any(0)]
    if both.dtype == bool:
        gap = statistics.rate_difference(first, second)
        centre: Any = np.mean
        estimates = {
            "difference": gap,
            "improvement": statistics.Estimate(*(0.5 + end / 2 for end in gap)),
        }
    else:
        centre = statistics.iqm
        estimates = {
            "difference": statistics.mean_difference(first, second),
            "iqm_difference": statistics.difference(statistics.iqm, first, second),
            "improvement": statistics.improvement(first, second),
        }
    row: dict[str, Any] = {"pairs": len(first)}
    for name, values in (("first", first), ("second", second)):
        row[name] = statistics.point_estimate(centre, values)
    for name, estimate in estimates.items():
        row |= estimate.columns(name)
    return row
