"""The linear learner's metrics and verdict. Importing them does not load JAX."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxrl_div.learners import value_metrics
from jaxrl_div.learners.finite import growth
from jaxrl_div.learners.finite import results as finite
from jaxrl_div.learners.linear.settings import LinearSettings
from jaxrl_div.learners.metrics import Arrays, Column, FormerRule, Metric, Verdict

METRICS = (
    Verdict(
        "diverged",
        "diverged",
        note=finite.DIVERGED_NOTE,
        column=Column("diverged", always=True),
        figures=(),
    ),
    value_metrics.NONFINITE,
    replace(
        finite.GROWTH, summary=("median",), column=Column("growth"), figures=("final",)
    ),
    replace(
        value_metrics.MAX_Q, summary=("median",), figures=("curve",), skip_nan=False
    ),
    replace(
        value_metrics.RMS_ERROR,
        summary=("median",),
        column=Column("RMS error"),
        figures=("final", "curve"),
        skip_nan=False,
    ),
    Metric(
        "mean_return",
        "mean return over all episodes",
        note="The mean return is the sum of an episode's rewards, averaged over all of "
        "a run's episodes.",
        column=Column("mean return", decimals=2),
        figures=(),
        skip_nan=False,
    ),
    value_metrics.DISCOUNTED_RETURN,
    replace(
        value_metrics.EPISODE_RETURN,
        note="The last return, or episode return, is that sum averaged over only the "
        "last episodes.",
        column=Column("last return", decimals=2),
        figures=("final", "curve"),
    ),
    value_metrics.VALUE_ERROR,
    finite.GREEDY_STEPS,
)

LEADING_RESULTS = (
    *("steps", "updates", "episodes", "max_q", "bound", "diverged", "nonfinite"),
    *("growth", "discounted_return", "episode_return", "mean_return"),
    *("value_error", "rms_error"),
)


def judge(settings: Sequence[LinearSettings], measured: Arrays) -> Arrays:
    """Return whether each of N runs diverged, its growth, and the published bound."""
    gamma = np.array([run.gamma for run in settings])
    is_sampled = np.array([not run.expected for run in settings])

    # An exploring policy's values can lie far beyond V*. Even at γ = 1, though, a sound
    # update adds at most one reward to them.
    largest_reward = np.maximum(-measured["reward_min"], measured["reward_max"])
    horizon = 1 / np.maximum(1 - gamma, 1 / measured["steps"])
    largest_possible = np.maximum(-measured["value_low"], measured["value_high"])
    explained = np.fmax(
        finite.largest_true_value(measured),
        np.fmin(largest_reward * horizon, largest_possible),
    )

    in_episodes, sizes = measured["in_episodes"][:, None], measured["curve_max_q"]
    times = np.where(in_episodes, measured["curve_episodes"], measured["curve_steps"])
    grows = growth.diverges(times, sizes, explained, noisy=is_sampled)
    return {
        "diverged": measured["nonfinite"] | grows,
        "growth": growth.rate(times, sizes),
        "bound": value_metrics.published_bound(measured, gamma),
    }


def _judge_without_range(
    settings: Sequence[LinearSettings], measured: Arrays
) -> Arrays:
    unknown = np.full(len(settings), np.nan)
    return judge(settings, {**measured, "value_low": unknown, "value_high": unknown})


FORMER_RULE = FormerRule(
    lacks="value_low",
    judge=_judge_without_range,
    verdict="diverged",
    note=f"{finite.DIVERGED_NOTE} These runs were judged by the rule of release 0.5 "
    "and earlier, which takes any reward r to explain values up to r/(1−γ), even a "
    "sparse one.",
)
