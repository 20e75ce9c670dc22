"""Checks that compare rates of divergence, pooled over the axes they do not name."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import mean_difference, rate_difference
from jaxrl_div.report.findings import (
    COMPARED,
    Check,
    Finding,
    holds_if,
    narrow,
    positive,
)
from jaxrl_div.report.panels import describe

POOLED = f"By the share of soft-diverged runs, pooled over the other axes. {COMPARED}"


def more_often(axis: str, high: Any, low: Any, **labels: Any) -> Check:
    """Among the runs with `labels`, `high` soft-diverges more often than `low`."""
    return partial(_more_often, axis, high, low, labels)


def never(name: str, **labels: Any) -> Check:
    """No run with `labels` has the verdict `name`."""
    return partial(_never, name, labels)


def _more_often(
    axis: str, high: Any, low: Any, labels: dict[str, Any], results: xr.Dataset
) -> Finding:
    first, second = (
        narrow(results, **labels, **{axis: label})["soft_diverged"]
        .transpose(..., "seed")
        .values.reshape(-1, results.sizes["seed"])
        for label in (high, low)
    )
    if len(first) == 1:
        gap = rate_difference(first[0], second[0])
    else:  # a seed's runs share their random numbers, so each seed is one pair
        gap = mean_difference(first.mean(0), second.mean(0))
    ends = np.clip([100 * gap.low, 100 * gap.high], -100, 100)
    text = (
        f"{describe({axis: high})} {first.mean():.0%}, {describe({axis: low})} "
        f"{second.mean():.0%}; gap [{ends[0]:z.0f}, {ends[1]:z.0f}] points"
    )
    return Finding(_within(labels, text), positive(gap, first.shape[1]))


def _never(name: str, labels: dict[str, Any], results: xr.Dataset) -> Finding:
    found = narrow(results, **labels)[name].values
    text = f"{found.sum():,} of {found.size:,} runs"
    return Finding(_within(labels, text), holds_if(not found.any()))


def _within(labels: dict[str, Any], text: str) -> str:
    return f"{describe(labels)}: {text}" if labels else text
