"""Checks that compare rates of divergence, pooled over the axes they do not name."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import mean_difference, rate_difference
from jaxrl_div.report.findings import (
    GAP_RULE,
    Check,
    Finding,
    holds_if,
    judge_gap,
    select_labels,
)
from jaxrl_div.report.panels import describe

POOLED_RULE = (
    "The measure is the share of soft-diverged runs, pooled over the other axes. "
    + GAP_RULE
)
# How a finding words each verdict that `no_run_is` is used with.
VERDICT_WORDS = {
    "diverged": "diverged",
    "soft_diverged": "soft-diverged",
    "nonfinite": "became non-finite",
}


def soft_diverges_more(axis: str, high: Any, low: Any, **labels: Any) -> Check:
    """Return a check that the label `high` soft-diverges more often than `low`.

    Both are labels on `axis`. Only the runs that have the other `labels` count.
    """
    return partial(_compare_rates, axis, high, low, labels)


def no_run_is(name: str, **labels: Any) -> Check:
    """Return a check that no run with these `labels` has the verdict `name`."""
    return partial(_count_runs, name, labels)


def _compare_rates(
    axis: str, high: Any, low: Any, labels: dict[str, Any], results: xr.Dataset
) -> Finding:
    first, second = (
        select_labels(results, **labels, **{axis: label})["soft_diverged"]
        .transpose(..., "seed")
        .values.reshape(-1, results.sizes["seed"])
        for label in (high, low)
    )
    if len(first) == 1:
        gap = rate_difference(first[0], second[0])
    else:  # A seed's runs share their random numbers, so each seed is one pair.
        gap = mean_difference(first.mean(0), second.mean(0))
    interval = np.clip([100 * gap.low, 100 * gap.high], -100, 100)
    text = (
        f"{first.mean():.0%} of runs soft-diverged with {describe({axis: high})}, and "
        f"{second.mean():.0%} with {describe({axis: low})}. The gap lies in "
        f"[{interval[0]:z.0f}, {interval[1]:z.0f}] percentage points."
    )
    return Finding(_with_labels(labels, text), judge_gap(gap, first.shape[1]))


def _count_runs(name: str, labels: dict[str, Any], results: xr.Dataset) -> Finding:
    flags = select_labels(results, **labels)[name].values
    text = f"{flags.sum():,} of {flags.size:,} runs {VERDICT_WORDS[name]}."
    return Finding(_with_labels(labels, text), holds_if(not flags.any()))


def _with_labels(labels: dict[str, Any], text: str) -> str:
    return f"{describe(labels)}: {text}" if labels else text
