"""How DQN runs were judged in formats 1 and 2. Importing this does not load JAX.

Those runs never measured a sample of their replay buffer, so today's rule cannot judge
them. Their unfinished runs and shards hold no verdicts, and get these when read.
"""

from collections.abc import Sequence

import numpy as np

from jaxrl_div.learners.deep import verdicts
from jaxrl_div.learners.dqn import results
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.metrics import Arrays, FinishedRuns, FormerRule
from jaxrl_div.learners.value_metrics import reward_scale

MARGIN = 0.1  # as a share of the published bound


def _judge(settings: Sequence[DQNSettings], measured: Arrays) -> Arrays:
    """Test the most extreme Q against [least reward, greatest reward]/(1 − γ)."""
    gamma = np.array([run.gamma for run in settings])

    def result(name: str) -> np.ndarray:
        return np.asarray(measured[name], float)

    def is_outside(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        # Values are compared as rewards, so that γ = 1 needs no division.
        margin = MARGIN * reward_scale(measured)
        below = low * (1 - gamma) < result("reward_min") - margin
        above = high * (1 - gamma) > result("reward_max") + margin
        return measured["nonfinite"] | below | above

    lowest = np.fmin.reduce(result("curve_q_min"), axis=-1)
    highest = np.fmax.reduce(result("curve_q_max"), axis=-1)
    judged = verdicts.soft_divergence(measured, gamma) | {
        "diverged": is_outside(result("q_min"), result("q_max")),
        "ever_diverged": is_outside(lowest, highest),
    }
    if "steps_in_bound" not in measured:  # Some runs are from before release 0.3.
        return judged
    return judged | results.further_results(settings, {**measured, **judged})


def _complete(finished: np.ndarray) -> Arrays:
    """Record that this rule judged every run, and that no range was measured."""
    unknown = np.full(finished.shape, np.nan, np.float32)
    return {"judged": finished.copy(), "value_low": unknown, "value_high": +unknown}


def _special_cases(runs: FinishedRuns) -> list[tuple[np.ndarray, str]]:
    return [
        *verdicts.cut_short(runs),
        (
            np.isinf(runs["bound"]),
            "had γ = 1, where that rule finds only non-finite values",
        ),
        (
            np.isnan(runs["max_q"]),
            "made no update in their last episodes, and so have no max|Q|",
        ),
    ]


FORMER_RULE = FormerRule(
    lacks="outside_share",
    judge=_judge,
    verdict="diverged",
    note="These runs were judged by the rule of release 0.5 and earlier. By that rule, "
    "a run has diverged if its most extreme Q-value left the range [least reward, "
    "greatest reward]/(1−γ) by over a tenth of the bound. The rule flags sound runs "
    "for one badly fitted transition, and misses divergence where rewards are sparse "
    "or small.",
    complete=_complete,
    special_cases=_special_cases,
)
