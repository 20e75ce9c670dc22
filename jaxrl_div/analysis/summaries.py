"""The summary table: the statistics over seeds that a learner declares."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.analysis import statistics
from jaxrl_div.analysis.cells import by_run, tabulate
from jaxrl_div.analysis.declared import learner_spec, with_derived
from jaxrl_div.learners.metrics import Metric, Statistic, Verdict
from jaxrl_div.store.labelling import scalars


def summary(results: xr.Dataset) -> pd.DataFrame:
    """Return statistics over seeds, with a row for each combination of labels.

    The labels form the index. The column `runs` counts the finished runs, and the rest
    are those of each metric that the learner declares and the study measured:

    - A verdict such as `diverged` is counted under its own name. The main verdicts also
      have a rate, such as `diverged_rate`, with Wilson's interval.
    - A number such as `episode_return` has its median under its own name. Most medians
      have a bootstrap interval. A column that ends `_iqm` is an interquartile mean, and
      one that ends `_worst` is a maximum.

    Each interval is 95%, and is in two columns that end `_low` and `_high`.
    """
    values = with_derived(scalars(results))
    metrics = [m for m in learner_spec(results).metrics if m.name in values.data_vars]
    return tabulate(values, partial(_row, metrics))


def _row(metrics: list[Metric], cell: xr.Dataset) -> dict[str, Any]:
    row: dict[str, Any] = {"runs": int(cell["finished"].sum())}
    for metric in metrics:
        for statistic in metric.summary:
            row |= _columns(metric, statistic, cell)
    return row


def _columns(metric: Metric, statistic: Statistic, cell: xr.Dataset) -> dict[str, Any]:
    """Return the summary's columns for one statistic of a metric."""
    name, values = metric.name, by_run(cell, metric.name)
    if metric.skip_nan:
        values = values[~np.isnan(values)]
    match statistic:
        case "count":
            return {name: int(values.sum())}
        case "rate":
            if isinstance(metric, Verdict) and metric.among in cell:
                values = values[by_run(cell, metric.among)]
            return statistics.share(values).columns(f"{name}_rate")
        case "median":
            return statistics.median(values).columns(name)
        case "bare median":
            return {name: statistics.point_estimate(np.median, values)}
        case "iqm":
            return statistics.iqm_estimate(values).columns(f"{name}_iqm")
        case "worst":
            return {f"{name}_worst": statistics.point_estimate(np.max, values)}
    raise ValueError(f"the metric {name!r} has an unknown statistic {statistic!r}.")
