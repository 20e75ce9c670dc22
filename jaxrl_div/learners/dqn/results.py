"""DQN's metrics, and how its runs are judged. Importing them does not load JAX.

Most of them are those of every deep learner. This module adds what depends on a target
network, and the regret on a finite problem.
"""

from collections.abc import Sequence

import numpy as np

from jaxrl_div.learners.deep import metrics as deep
from jaxrl_div.learners.deep import verdicts
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.metrics import Arrays, Column, Metric, count_only, median_only
from jaxrl_div.learners.value_metrics import reward_scale

# With enough target updates, a run could have reached this share of the bound.
REACHABLE_SHARE = 0.9

METRICS = (
    *deep.DIVERGENCE,
    *deep.SOFT_DIVERGENCE,
    count_only("too_few_copies", "with too few target updates"),
    median_only(
        "max_q_over_reachable",
        "max|Q| ÷ reachable bound",
        note="After k target updates, exact n-step bootstrapping has reached only "
        "r(1−γⁿᵏ)/(1−γ). The column ÷ reachable is max|Q| divided by that. If that is "
        f"under {REACHABLE_SHARE:.0%} of the bound, a run that did not soft-diverge "
        "had too few target updates to get there.",
        inputs=("max_q", "reachable_bound"),
        derive=deep.ratio_to_limit,
        column=Column(
            "÷ reachable",
            decimals=2,
            aside=("too few target updates: {}", "too_few_copies"),
            shown=lambda runs: runs.claims == "target-period",
        ),
    ),
    count_only("crossed", "crossed", inputs=("first_crossing",), derive=np.isfinite),
    median_only(
        "first_crossing",
        "step of the first crossing",
        note="The first crossing is the first update that saw |Q| pass the bound.",
        scale="log",
    ),
    *deep.TRAINING,
    *deep.ON_REQUEST,
    Metric(
        "regret",
        "regret of the greedy policy",
        note="The regret is the value that the greedy policy loses against an optimal "
        "one, averaged over the start states.",
        column=Column("regret", decimals=2),
        figures=(),
    ),
)

LEADING_RESULTS = (
    *("steps", "updates", "episodes", "target_syncs", "max_q", "bound"),
    *("soft_diverged", "diverged", "ever_diverged", "nonfinite"),
    *("discounted_return", "episode_return", "still_growing", "judged"),
    *("value_low", "value_high", "sample_low", "sample_high"),
)


def judge(settings: Sequence[DQNSettings], measured: Arrays) -> Arrays:
    """Return the verdicts of N runs, and the results that follow from them."""
    judged = verdicts.verdicts(measured, [run.gamma for run in settings])
    return judged | further_results(settings, {**measured, **judged})


def further_results(
    settings: Sequence[DQNSettings], judged: Arrays
) -> dict[str, np.ndarray]:
    """Return how far each run could have climbed, when it crossed, and its regret.

    Args:
        settings: The settings of N runs.
        judged: Their measurements, with `bound` and `soft_diverged`.
    """
    gamma = np.array([run.gamma for run in settings])
    # Inverse double Q-learning takes its values from the online network.
    uses_target = np.array(
        [r.has_target_network and r.bootstrap != "inverse-double" for r in settings]
    )
    reachable = reward_scale(judged) * verdicts.reachable_value(
        gamma,
        n=np.array([run.n_step for run in settings]),
        target_updates=np.where(uses_target, judged["target_syncs"], judged["updates"]),
        tau=np.where(uses_target, [run.target_tau for run in settings], 1),
    )
    falls_short = (gamma < 1) & (reachable < REACHABLE_SHARE * judged["bound"])
    crossed = judged["steps_in_bound"] < judged["steps"]
    results = {
        "reachable_bound": reachable,
        "too_few_copies": uses_target & falls_short & ~judged["soft_diverged"],
        "first_crossing": np.where(crossed, judged["steps_in_bound"] + 1.0, np.nan),
    }
    if "policy" in judged:
        results["regret"] = np.array([*map(_regret, settings, judged["policy"])])
    return results


def _regret(settings: DQNSettings, policy: np.ndarray) -> float:
    from jaxrl_div.learners.finite.regret import policy_regret  # It loads JAX.

    if not settings.has_true_values:
        return np.nan
    mdp = settings.mdp
    return policy_regret(mdp, settings.gamma, policy[: mdp.num_states])
