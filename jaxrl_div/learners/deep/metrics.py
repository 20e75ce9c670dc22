"""The metrics and verdicts of every deep learner. Importing them does not load JAX.

A result that deep learners share is declared here, once. It then appears in
`jd.summary` and in the report of each study that measured it.
"""

from dataclasses import replace

import numpy as np

from jaxrl_div.learners import value_metrics
from jaxrl_div.learners.deep.thresholds import TOLERATED_SHARE
from jaxrl_div.learners.metrics import (
    Column,
    FinishedRuns,
    Metric,
    Verdict,
    count_only,
    label_only,
    median_only,
)

# The built-in studies whose claims are about the published measure, soft divergence.
ABOUT_SOFT_DIVERGENCE = (
    *("two-tricks", "target-period", "deadly-triad"),
    *("sensitivity", "cures", "soft-vs-true"),
)


def shows_bound(runs: FinishedRuns) -> bool:
    """Return whether a report is about the published bound, or has no other limit."""
    return runs.claims in ABOUT_SOFT_DIVERGENCE or runs.by_former_rule


def q_limit(runs: FinishedRuns) -> tuple[str, np.ndarray]:
    """Return the label and the sizes of the limit that figures draw for |Q|."""
    return value_metrics.q_limit(runs, published=shows_bound(runs))


def ratio_to_limit(size: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Return size / limit, which is NaN where the limit is infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return size / np.where(limit == np.inf, np.nan, limit)


# Whether a run diverged, and the values that decided it.
DIVERGENCE = (
    count_only("judged", "judged"),
    Verdict(
        "diverged",
        "diverged",
        note="A run has diverged if, at its end, over "
        f"{TOLERATED_SHARE:.0%} of a sample of its Q-values lay well outside the "
        "possible range. That range holds every true value that the rewards allow.",
        among="judged",
        column=Column("diverged", always=True),
        figures=("heatmap", "sensitivity"),
    ),
    Verdict(
        "still_growing",
        "still growing",
        note="A run is still growing if it has not diverged, but |Q| was rising at the "
        "end, so it has not shown that it is stable.",
        among="judged",
        column=Column("still growing", interval=False),
        figures=(),
    ),
    count_only("ever_diverged", "ever diverged", among="judged"),
    value_metrics.NONFINITE,
    median_only(
        "sample_low",
        "1st percentile of Q",
        note="The column Q gives the 1st to the 99th percentile of the sample.",
        column=Column("Q", up_to="sample_high"),
        figures=("values",),
    ),
    median_only("sample_high", "99th percentile of Q"),
    median_only(
        "value_low",
        "least possible value",
        column=Column("possible range", up_to="value_high"),
    ),
    median_only("value_high", "greatest possible value"),
    median_only(
        "best_return",
        "best discounted return",
        note="The best return is the greatest discounted return of any one episode.",
        column=Column("best return", shown=lambda runs: not shows_bound(runs)),
    ),
)

# The measure of the published studies. The table has it only where claims rest on it.
SOFT_DIVERGENCE = (
    count_only("updated", "updated", inputs=("updates",), derive=lambda n: n > 0),
    Verdict(
        "soft_diverged",
        "soft-diverged",
        note="Soft divergence is the published measure. A run has soft-diverged if its "
        "max|Q|, the largest absolute Q-value of its last episodes, passed the bound "
        "r/(1−γ). Here r is the largest absolute reward, and at least 1.",
        among="updated",
        column=Column("soft-diverged", always=True, shown=shows_bound),
        figures=(),
    ),
    replace(
        value_metrics.MAX_Q,
        summary=("bare median",),
        figures=("violin", "curve"),
        q_limit=True,
    ),
    median_only("bound", "published bound"),
    median_only(
        "max_q_over_bound",
        "max|Q| ÷ bound",
        inputs=("max_q", "bound"),
        derive=ratio_to_limit,
        summary=("bare median", "worst"),
        # It has three decimals, as a run can pass the bound by a fraction of a percent.
        column=Column(
            "max|Q| ÷ bound",
            decimals=3,
            aside=("max {}", "max_q_over_bound_worst"),
            always=True,
            shown=shows_bound,
        ),
    ),
)

# What every run measures while it trains.
TRAINING = (
    replace(
        value_metrics.DISCOUNTED_RETURN,
        summary=("median", "iqm"),
        column=Column("discounted return", decimals=2, always=True, shown=shows_bound),
        figures=("scatter", "curve"),
    ),
    replace(
        value_metrics.EPISODE_RETURN,
        summary=("median", "iqm"),
        column=Column("episode return", decimals=2, always=True),
        figures=("sensitivity", "curve"),
    ),
    Metric(
        "mean_q",
        "mean Q",
        note="The mean Q is taken over the training batches.",
        column=False,
        unbounded=True,
    ),
    Metric(
        "td_error",
        "mean |TD error|",
        note="The temporal-difference (TD) error is the gap between a Q-value and its "
        "target in a training batch.",
        scale="log",
        column=False,
    ),
)

# What is measured on request, under the name that the setting `diagnostics` takes.
DIAGNOSTIC_METRICS = {
    "percentile": (
        Metric(
            "q_percentile",
            "high percentile of |Q|",
            note="The percentile is taken over a sample of the replay buffer.",
            scale="log",
            column=False,
            q_limit=True,
        ),
        label_only("q_low", "low percentile of Q", unbounded=True),
        label_only("q_high", "high percentile of Q", unbounded=True),
    ),
    "norms": (
        Metric("grad_norm", "gradient norm", scale="log", column=False),
        Metric("weight_norm", "weight norm", scale="log", column=False),
    ),
    "overestimation": (
        Metric(
            "overestimation",
            "overestimation",
            note="Overestimation is the amount by which Q exceeds the discounted "
            "return that the greedy policy then earns.",
            column=False,
            unbounded=True,
        ),
    ),
    "dormant": (
        Metric(
            "dormant_share",
            "share of dormant units",
            note="A hidden unit is dormant if it is far less active than its layer.",
            column=False,
        ),
    ),
    "rank": (
        Metric(
            "effective_rank",
            "effective rank",
            note="The effective rank is the number of singular values of the last "
            "hidden layer's features that make up 99% of their sum.",
            column=False,
        ),
    ),
    "greedy_return": (
        Metric(
            "greedy_return",
            "greedy return",
            note="The greedy return is the episode return without exploration.",
            column=Column("greedy return", decimals=2),
        ),
    ),
    "true_error": (
        Metric(
            "q_error",
            "RMS error of Q",
            note="The error of Q is its root-mean-square (RMS) distance from the "
            "optimal values Q*.",
            scale="log",
            column=Column("error of Q", decimals=2),
        ),
        value_metrics.VALUE_ERROR,
        value_metrics.RMS_ERROR,
    ),
}
ON_REQUEST = tuple(metric for group in DIAGNOSTIC_METRICS.values() for metric in group)
