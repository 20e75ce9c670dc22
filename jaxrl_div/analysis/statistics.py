"""Statistics over seeds, with 95% confidence intervals."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000
# Below this, even the range of a sample holds the true median under 95% of the time.
FEWEST_SEEDS = 6


class Estimate(NamedTuple):
    """A statistic, and the ends of its 95% interval. Any of them may be NaN."""

    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        """Return the numbers as the columns `name`, `name_low` and `name_high`."""
        return dict(zip([name, f"{name}_low", f"{name}_high"], self, strict=True))


def point_estimate(statistic: Callable[..., Any], *samples: np.ndarray) -> float:
    """Return a statistic of the samples in double precision, or NaN if one is empty."""
    if not all(map(len, samples)):
        return np.nan
    with np.errstate(invalid="ignore"):  # Infinities of opposite signs give NaN.
        return float(statistic(*(np.asarray(x, np.float64) for x in samples), axis=-1))


@cache
def rate(count: int, runs: int) -> Estimate:
    """Return count / runs, with Wilson's score interval."""
    if not runs:
        return Estimate(np.nan, np.nan, np.nan)
    return Estimate(
        count / runs, *stats.binomtest(count, runs).proportion_ci(0.95, "wilson")
    )


def share(verdicts: np.ndarray) -> Estimate:
    """Return the share of the verdicts that are true, with Wilson's interval."""
    return rate(int(verdicts.sum()), len(verdicts))


def median(values: np.ndarray) -> Estimate:
    """Return the median, with a percentile bootstrap interval."""
    return _bootstrap(np.median, values)


def mean(values: np.ndarray) -> Estimate:
    """Return the mean, with Student's t interval. One seed gives no interval."""
    values = np.asarray(values, np.float64)
    value = point_estimate(np.mean, values)
    if len(values) < 2 or not np.isfinite(value):
        return Estimate(value, np.nan, np.nan)
    half_width = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(value, value - half_width, value + half_width)


def mean_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Return the mean of first − second over paired runs, with its t interval."""
    with np.errstate(invalid="ignore"):  # Two non-finite runs have no difference.
        return mean(np.subtract(first, second, dtype=np.float64))


def iqm(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Return the interquartile mean, which leaves out the lowest and highest quarters.

    It is NaN if any value is, even one that would have been left out.
    """
    trimmed = stats.trim_mean(values, 0.25, axis=axis)
    return np.where(np.isnan(values).any(axis), np.nan, trimmed)


def iqm_estimate(values: np.ndarray) -> Estimate:
    """Return the interquartile mean, with a percentile bootstrap interval."""
    return _bootstrap(iqm, values)


def improvement(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Return the probability of improvement, P(first > second) + P(tie)/2.

    It is taken over all pairs of runs. The interval resamples seeds in pairs.
    """
    # Ranks keep the order, and give a non-finite run a place in it.
    return _bootstrap(_share_exceeding, *stats.rankdata([first, second]).reshape(2, -1))


def roc_auc(high: np.ndarray, low: np.ndarray) -> Estimate:
    """Return the area under the ROC curve: `improvement` for two unrelated samples."""
    ranks = stats.rankdata(np.concatenate([high, low]))
    return _bootstrap(_share_exceeding, *np.split(ranks, [len(high)]), paired=False)


def rate_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Return the difference between the rates of paired verdicts.

    The interval combines the two Wilson intervals as Newcombe does. Unlike the
    bootstrap's, it keeps a width when all seeds agree.
    """
    one, other = share(first), share(second)
    correlation, runs = 0.0, len(first)
    if 0 < one.value < 1 and 0 < other.value < 1:
        covariance = np.mean(first & second) - one.value * other.value
        # Without a correction for continuity, full agreement would leave no width.
        shrunk = covariance - np.clip(covariance, 0, 0.5 / runs)
        correlation = shrunk / (first.std() * second.std())

    def combined(a: float, b: float) -> float:
        return max(a**2 - 2 * correlation * a * b + b**2, 0) ** 0.5

    gap = one.value - other.value
    return Estimate(
        gap,
        gap - combined(one.value - one.low, other.high - other.value),
        gap + combined(one.high - one.value, other.value - other.low),
    )


def difference(
    statistic: Callable[..., np.ndarray], first: np.ndarray, second: np.ndarray
) -> Estimate:
    """Return statistic(first) − statistic(second), resampling seeds in pairs."""
    return _bootstrap(
        lambda a, b, axis: statistic(a, axis=axis) - statistic(b, axis=axis),
        first,
        second,
    )


def _share_exceeding(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    """Return Mann and Whitney's U, as a share of all pairs."""
    m, n = first.shape[axis], second.shape[axis]
    ranks = stats.rankdata(np.concatenate([first, second], axis), axis=axis)
    return (ranks[..., :m].sum(-1) - m * (m + 1) / 2) / (m * n)


def _bootstrap(
    statistic: Callable[..., np.ndarray], *samples: np.ndarray, paired: bool = True
) -> Estimate:
    """Return a statistic with a percentile interval, seeded so that reports repeat.

    With few seeds the plain interval is too narrow, by as much as a normal interval is
    narrower than Student's. Its level is raised to match. One seed gives no interval.
    """
    samples = tuple(np.asarray(sample, np.float64) for sample in samples)
    size = min(map(len, samples))
    value = point_estimate(statistic, *samples)
    if size < 2 or not np.isfinite(np.concatenate(samples)).all():
        return Estimate(value, np.nan, np.nan)
    widened = stats.t.ppf(0.975, size - 1) * np.sqrt(size / (size - 1))
    interval = stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        batch=max(2**22 // max(map(len, samples)), 1),
        paired=paired,
        vectorized=True,
        method="percentile",
        confidence_level=min(1 - 2 * stats.norm.sf(widened), 1 - 1 / RESAMPLES),
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, float(interval.low), float(interval.high))
