"""Estimates over seeds, with 95% intervals."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000
# Below this, even the range of a sample holds the true median under 95% of the time.
FEWEST_SEEDS = 6


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@cache
def rate(count: int, runs: int) -> Estimate:
    """count / runs, with Wilson's score interval."""
    if not runs:
        return Estimate(np.nan, np.nan, np.nan)
    return Estimate(
        count / runs, *stats.binomtest(count, runs).proportion_ci(0.95, "wilson")
    )


def median(values: np.ndarray) -> Estimate:
    """The median, with a percentile bootstrap interval."""
    return _bootstrap(np.median, values)


def difference(
    statistic: Callable[..., np.ndarray], first: np.ndarray, second: np.ndarray
) -> Estimate:
    """statistic(first) − statistic(second), resampling seeds in pairs."""
    return _bootstrap(
        lambda a, b, axis: statistic(a, axis=axis) - statistic(b, axis=axis),
        first,
        second,
    )


def _bootstrap(statistic: Callable[..., np.ndarray], *samples: np.ndarray) -> Estimate:
    """Seeded, so that a report is the same each time. One seed gives no interval."""
    samples = tuple(np.asarray(sample, np.float64) for sample in samples)
    size = len(samples[0])
    value = float(statistic(*samples, axis=-1)) if size else np.nan
    if size < 2 or not np.isfinite(np.stack(samples)).all():
        return Estimate(value, np.nan, np.nan)
    interval = stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        batch=max(2**22 // size, 1),
        paired=True,
        vectorized=True,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, float(interval.low), float(interval.high))
