"""The summary table: rates and returns over seeds."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.analysis import statistics
from jaxrl_div.analysis.cells import by_run, split
from jaxrl_div.sweep.results import axes

RATES = ("soft_diverged", "diverged")
RETURNS = ("discounted_return", "episode_return")


def summary(results: xr.Dataset) -> pd.DataFrame:
    """A row for each combination of labels, which form the index.

    Columns:
        runs, and the counts `soft_diverged`, `diverged`, `ever_diverged`, `nonfinite`.
        `soft_diverged_rate`, `diverged_rate`: with Wilson intervals.
        `max_q`, `bound`: medians.
        `max_q_over_bound`, `max_q_over_bound_worst`: the median and the largest.
        `discounted_return`, `episode_return`: medians, with bootstrap intervals.
        Each 95% interval is in columns that end `_low` and `_high`.
    """
    names = axes(results)
    scalars = results.drop_dims("time", errors="ignore")
    table = pd.DataFrame([_row(cell) for _, cell in split(scalars, names)])
    if names:
        index = pd.MultiIndex.from_product(
            [results[n].values for n in names], names=names
        )
        table.index = index if len(names) > 1 else index.get_level_values(0)
    return table


def _row(cell: xr.Dataset) -> dict[str, Any]:
    runs = int(cell["finished"].sum())
    row: dict[str, Any] = {"runs": runs}

    def add(name: str, estimate: statistics.Estimate) -> None:
        row.update(zip([name, f"{name}_low", f"{name}_high"], estimate, strict=True))

    for name in (*RATES, "ever_diverged", "nonfinite"):
        row[name] = int(by_run(cell, name).sum())
        if name in RATES:
            add(f"{name}_rate", statistics.rate(row[name], runs))

    # Series skip NaN, which is the max|Q| of a window that had no update.
    max_q = pd.Series(by_run(cell, "max_q"), dtype=float)
    bound = pd.Series(by_run(cell, "bound"))
    ratio = (max_q / bound.replace(np.inf, np.nan)).dropna()
    row |= {
        "max_q": max_q.dropna().median(),
        "bound": bound.median(),
        "max_q_over_bound": ratio.median(),
        "max_q_over_bound_worst": ratio.max(),
    }
    for name in RETURNS:
        add(name, statistics.median(by_run(cell, name)))
    return row
