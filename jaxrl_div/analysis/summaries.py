"""The summary table: rates and returns over seeds."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.analysis import statistics
from jaxrl_div.analysis.cells import by_run, counts_toward, tabulate

RATES = ("soft_diverged", "diverged", "still_growing")
RANGES = ("value_low", "value_high", "sample_low", "sample_high", "best_return")
RETURNS = ("discounted_return", "episode_return")
DIAGNOSED = (
    *("mean_q", "td_error", "q_percentile", "grad_norm", "weight_norm"),
    *("overestimation", "dormant_share", "effective_rank", "greedy_return"),
    *("q_error", "regret"),
)


def summary(results: xr.Dataset) -> pd.DataFrame:
    """A row for each combination of labels, which form the index.

    Columns:
        runs, the count `diverged`, and `diverged_rate` with its Wilson interval.
        For `dqn`: the count `judged`, which that rate is a share of; the counts
            `still_growing` and `soft_diverged` (with their rates), `ever_diverged`,
            `nonfinite`, `crossed`, `too_few_copies` and `updated`, the runs that made
            an update; the medians of `value_low`, `value_high`, `sample_low`,
            `sample_high`, `best_return`, `max_q`, `bound`, `max_q_over_bound`,
            `max_q_over_reachable` and, among runs that crossed,
            `first_crossing`; `max_q_over_bound_worst`; the interquartile means
            `discounted_return_iqm` and `episode_return_iqm`, with their intervals; and
            `discounted_return`, `episode_return` and each diagnostic.
        For `planning`: the counts `converged`, `spurious` and `unsettled`; `sweeps`,
            `value_error` and `greedy_steps`.
        For `linear`: the count `nonfinite`; `growth`, `max_q`, `rms_error`,
            `mean_return`, `discounted_return` and `episode_return`.
        The last group of each are medians, with bootstrap intervals.
        Each 95% interval is in columns that end `_low` and `_high`.
    """
    return tabulate(results, ROWS[results.attrs.get("kind", "dqn")])


def _dqn(cell: xr.Dataset) -> dict[str, Any]:
    # Series skip NaN, which is the max|Q| of a run that made no update.
    max_q = pd.Series(by_run(cell, "max_q"), dtype=float)

    def over(name: str) -> pd.Series:
        return (max_q / pd.Series(by_run(cell, name)).replace(np.inf, np.nan)).dropna()

    ratio = over("bound")
    counts = "judged", *RATES, "ever_diverged", "nonfinite", "too_few_copies"
    row = {
        **_counts(cell, *(name for name in counts if name in cell)),
        **{
            n: pd.Series(by_run(cell, n)).dropna().median() for n in RANGES if n in cell
        },
        "max_q": max_q.dropna().median(),
        "bound": pd.Series(by_run(cell, "bound")).median(),
        "max_q_over_bound": ratio.median(),
        "max_q_over_bound_worst": ratio.max(),
        **_medians(cell, *RETURNS),
    }
    row["updated"] = int(counts_toward(cell, "soft_diverged").sum())
    for name in RETURNS:
        row |= statistics.iqm_estimate(by_run(cell, name)).columns(f"{name}_iqm")
    if "too_few_copies" in cell:  # release 0.3 was the first to store these
        crossings = pd.Series(by_run(cell, "first_crossing")).dropna()
        row["max_q_over_reachable"] = over("reachable_bound").median()
        row |= {"crossed": len(crossings), "first_crossing": crossings.median()}
    for name in DIAGNOSED:
        if name in cell:
            values = by_run(cell, name)
            row |= statistics.median(values[~np.isnan(values)]).columns(name)
    return row


def _planning(cell: xr.Dataset) -> dict[str, Any]:
    row = _counts(cell, "converged", "diverged")
    for status in ("spurious", "unsettled"):
        row[status] = int((by_run(cell, "status") == status).sum())
    return row | _medians(cell, "sweeps", "value_error", "greedy_steps")


def _linear(cell: xr.Dataset) -> dict[str, Any]:
    medians = _medians(cell, "growth", "max_q", "rms_error", "mean_return", *RETURNS)
    return _counts(cell, "diverged", "nonfinite") | medians


def _counts(cell: xr.Dataset, *names: str) -> dict[str, Any]:
    row: dict[str, Any] = {"runs": int(cell["finished"].sum())}
    for name in names:
        row[name] = int(by_run(cell, name).sum())
        if name in RATES:
            runs = int(counts_toward(cell, name).sum())
            row |= statistics.rate(row[name], runs).columns(f"{name}_rate")
    return row


def _medians(cell: xr.Dataset, *names: str) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name in names:
        row |= statistics.median(by_run(cell, name)).columns(name)
    return row


ROWS = {"dqn": _dqn, "planning": _planning, "linear": _linear}
