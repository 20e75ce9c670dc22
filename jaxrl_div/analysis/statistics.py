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

    def columns(self, name: str) -> dict[str, float]:
        return dict(zip([name, f"{name}_low", f"{name}_high"], self, strict=True))


@cache
def rate(count: int, runs: int) -> Estimate:
    """count / runs, with Wilson's score interval."""
    if not runs:
        return Estimate(np.nan, np.nan, np.nan)
    return Estimate(
        count / runs, *stats.binomtest(count, runs).proportion_ci(0.95, "wilson")
    )


def share(verdicts: np.ndarray) -> Estimate:
    """The `rate` of those that are true."""
    return rate(int(verdicts.sum()), len(verdicts))


def median(values: np.ndarray) -> Estimate:
    """The median, with a percentile bootstrap interval."""
    return _bootstrap(_median, values)


def mean(values: np.ndarray) -> Estimate:
    """The mean, with Student's t interval. One seed gives no interval."""
    values = np.asarray(values, np.float64)
    with np.errstate(invalid="ignore"):  # of runs that are infinite either way
        value = float(values.mean()) if len(values) else np.nan
    if len(values) < 2 or not np.isfinite(value):
        return Estimate(value, np.nan, np.nan)
    reach = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(value, value - reach, value + reach)


def mean_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The mean of first − second over pairs of runs, with the paired t interval."""
    with np.errstate(invalid="ignore"):  # two non-finite runs have no difference
        return mean(np.subtract(first, second, dtype=np.float64))


def iqm(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The interquartile mean: that of all but the lowest and highest quarters."""
    return _trimmed(values, values.shape[axis] // 4, axis)


def iqm_estimate(values: np.ndarray) -> Estimate:
    """The interquartile mean, with a percentile bootstrap interval."""
    return _bootstrap(iqm, values)


def improvement(first: np.ndarray, second: np.ndarray) -> Estimate:
    """P(first > second) + P(tie)/2 over all pairs, resampling seeds in pairs."""
    # Ranks keep the order, and give a non-finite run a place in it.
    return _bootstrap(_exceeds, *stats.rankdata([first, second]).reshape(2, -1))


def roc_auc(high: np.ndarray, low: np.ndarray) -> Estimate:
    """`improvement` for two unrelated samples: the area under the ROC curve."""
    ranks = stats.rankdata(np.concatenate([high, low]))
    return _bootstrap(_exceeds, *np.split(ranks, [len(high)]), paired=False)


def rate_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Of paired verdicts, with Wilson's intervals combined as Newcombe does.

    Unlike the bootstrap's, this interval keeps a width when all seeds agree.
    """
    one, other = share(first), share(second)
    phi, runs = 0.0, len(first)
    if 0 < one.value < 1 and 0 < other.value < 1:
        covariance = np.mean(first & second) - one.value * other.value
        # Corrected for continuity, or full agreement would leave no width.
        shrunk = covariance - np.clip(covariance, 0, 0.5 / runs)
        phi = shrunk / (first.std() * second.std())

    def reach(a: float, b: float) -> float:
        return max(a**2 - 2 * phi * a * b + b**2, 0) ** 0.5

    gap = one.value - other.value
    return Estimate(
        gap,
        gap - reach(one.value - one.low, other.high - other.value),
        gap + reach(one.high - one.value, other.value - other.low),
    )


def difference(
    statistic: Callable[..., np.ndarray], first: np.ndarray, second: np.ndarray
) -> Estimate:
    """statistic(first) − statistic(second), resampling seeds in pairs."""
    return _bootstrap(
        lambda a, b, axis: statistic(a, axis=axis) - statistic(b, axis=axis),
        first,
        second,
    )


def _median(values: np.ndarray, axis: int) -> np.ndarray:
    return _trimmed(values, (values.shape[axis] - 1) // 2, axis)


def _trimmed(values: np.ndarray, cut: int, axis: int) -> np.ndarray:
    """The mean without `cut` at each end. A sort beats a partition here."""
    ordered = np.sort(np.moveaxis(values, axis, -1))
    mean = ordered[..., cut : ordered.shape[-1] - cut].mean(-1)
    return np.where(np.isnan(ordered[..., -1]), np.nan, mean)


def _exceeds(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    """Mann and Whitney's U, as a share."""
    m, n = first.shape[axis], second.shape[axis]
    ranks = stats.rankdata(np.concatenate([first, second], axis), axis=axis)
    return (ranks[..., :m].sum(-1) - m * (m + 1) / 2) / (m * n)


def _bootstrap(
    statistic: Callable[..., np.ndarray], *samples: np.ndarray, paired: bool = True
) -> Estimate:
    """A percentile interval, seeded so that a report is the same each time.

    With few seeds the plain one is too narrow, by as much as a normal interval is
    beside Student's. So its level is raised to match. One seed gives no interval.
    """
    samples = tuple(np.asarray(sample, np.float64) for sample in samples)
    size = min(map(len, samples))
    with np.errstate(invalid="ignore"):  # two non-finite runs have no difference
        value = float(statistic(*samples, axis=-1)) if size else np.nan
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
