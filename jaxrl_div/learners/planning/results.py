"""The planning learner's metrics and verdicts. Importing them does not load JAX."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxrl_div.learners import value_metrics
from jaxrl_div.learners.finite import growth
from jaxrl_div.learners.finite import results as finite
from jaxrl_div.learners.metrics import (
    Arrays,
    Column,
    CurveSpec,
    FinishedRuns,
    FormerRule,
    Metric,
    Verdict,
    label_only,
)
from jaxrl_div.learners.planning.settings import PlanningSettings

CONVERGED_NOTE = (
    "A sweep updates the values of all states once. A run has converged if no Q-value "
    "moved by more than the tolerance in a sweep."
)

METRICS = (
    Verdict(
        "converged",
        "converged",
        note=CONVERGED_NOTE,
        summary=("count",),
        column=Column("converged", always=True),
        figures=(),
    ),
    Verdict(
        "diverged",
        "diverged",
        note=finite.DIVERGED_NOTE,
        column=Column("diverged", interval=False, always=True),
        figures=(),
    ),
    Verdict(
        "unsettled",
        "unsettled",
        note="A run is unsettled if it had neither converged nor diverged after "
        "max_sweeps.",
        inputs=("status",),
        derive=lambda status: status == "unsettled",
        summary=("count",),
        column=Column("unsettled", always=True),
        figures=(),
    ),
    Verdict(
        "spurious",
        "spurious",
        note="A run is spurious if it came to rest on values that are not the optimal "
        "ones, V*.",
        summary=("count",),
        column=Column("spurious", hide_zero=True),
        figures=(),
    ),
    Metric(
        "sweeps",
        "sweeps",
        scale="log",
        column=Column("sweeps", always=True),
        figures=(),
        skip_nan=False,
    ),
    replace(
        value_metrics.VALUE_ERROR,
        summary=("median",),
        column=Column("value error", always=True),
        figures=("final", "curve"),
        skip_nan=False,
    ),
    replace(
        finite.GREEDY_STEPS,
        summary=("median",),
        column=Column("greedy steps", always=True),
        figures=("final",),
    ),
    Metric(
        "change",
        "largest change of Q in a sweep",
        scale="log",
        summary=(),
        column=False,
    ),
    Metric(
        "distance",
        "distance Σ|V − its limit|",
        note="The limit is the value to which the run itself converged.",
        scale="log",
        summary=(),
        column=False,
    ),
    label_only("largest_distance", "max|V − its limit|", scale="log"),
    label_only("max_value", "max|V|", scale="log"),
    value_metrics.MAX_Q,
    value_metrics.RMS_ERROR,
    finite.GROWTH,
)

LEADING_RESULTS = "sweeps", "status", "value_error", "greedy_steps"

CURVES = CurveSpec(
    unit="sweeps",
    # The curves begin before the first sweep, so a time of 0 does not mark their end.
    reached=lambda runs: np.isfinite(runs["curve_max_value"]),
    stops_when_converged=True,
    wide_ranging=True,
)


def judge(settings: Sequence[PlanningSettings], measured: Arrays) -> Arrays:
    """Return the status of each of N runs, whether it diverged, and its growth."""
    times, sizes = measured["curve_sweeps"], measured["curve_max_value"]
    converged, spurious = measured["converged"], measured["spurious"]
    grows = growth.diverges(
        times,
        sizes,
        finite.largest_true_value(measured),
        noisy=np.zeros_like(converged),
    )
    diverged = measured["nonfinite"] | (grows & ~converged & ~spurious)
    return {
        "status": np.select(
            [converged, spurious, diverged],
            ["converged", "spurious", "diverged"],
            default="unsettled",
        ),
        "diverged": diverged,
        "growth": growth.rate(times, sizes),
    }


def special_cases(runs: FinishedRuns) -> list[tuple[np.ndarray, str]]:
    """Return the runs that were spurious or overflowed, for the report."""
    text = (
        "came to rest away from V*. At γ = 1 this problem has a cycle that gains "
        "nothing, which can keep whatever value the initial weights gave it"
    )
    return [(runs["status"] == "spurious", text), *finite.special_cases(runs)]


def _judge_without_spurious(
    settings: Sequence[PlanningSettings], measured: Arrays
) -> Arrays:
    return judge(settings, {**measured, "spurious": np.zeros(len(settings), bool)})


FORMER_RULE = FormerRule(
    lacks="spurious",
    judge=_judge_without_spurious,
    verdict="converged",
    note=f"{CONVERGED_NOTE} These runs were judged by the rule of release 0.5 and "
    "earlier, which at γ = 1 calls any solution of the Bellman equation converged.",
)
