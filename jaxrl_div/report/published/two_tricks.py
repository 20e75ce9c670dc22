"""The claims of the two-tricks study, in our words, and how each is checked."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import iqr

from jaxrl_div.analysis.statistics import difference
from jaxrl_div.report.findings import (
    GAP_RULE,
    Check,
    Claim,
    Finding,
    Publication,
    Verdict,
    holds_if,
    judge_gap,
    select_cell,
)
from jaxrl_div.report.tables import format_decimals

ENVS = CARTPOLE, ACROBOT, MOUNTAINCAR = "CartPole-v1", "Acrobot-v1", "MountainCar-v0"
AGENTS = "vanilla", "memory", "target", "both"
# The result and the statistic over seeds that each measure stands for.
MEASURES: dict[str, tuple[str, Callable[..., Any]]] = {
    "median return": ("discounted_return", np.median),
    "spread of return": ("discounted_return", iqr),
    "spread of max|Q|": ("max_q", iqr),
}
LEARNING_RULE = (
    "A run counts as learning if its return is more than 1 above that of a policy that "
    "never reaches the goal."
)


def _check_diverged(
    env: str, agent: str, condition: Callable[[np.ndarray], bool], results: xr.Dataset
) -> Finding:
    """Check a condition on the array that says which runs of a cell soft-diverged."""
    diverged = select_cell(results, env=env, agent=agent)["soft_diverged"].values
    text = f"{env}, {agent}: {diverged.sum()} of {diverged.size} soft-diverged."
    return Finding(text, holds_if(condition(diverged)))


def _diverged_checks(
    agents: list[str], condition: Callable[[np.ndarray], bool]
) -> list[Check]:
    """Return that check for each of these agents, in every environment."""
    return [
        partial(_check_diverged, env, agent, condition)
        for env in ENVS
        for agent in agents
    ]


def _exceeds(
    measure: str, env: str, high: str, low: str, results: xr.Dataset
) -> Finding:
    """Check that a measure is larger for the agent `high` than for `low`."""
    name, statistic = MEASURES[measure]
    first, second = (
        select_cell(results, env=env, agent=a)[name].values for a in (high, low)
    )
    gap = difference(statistic, first, second)
    text = (
        f"On {env}, the {measure} is "
        f"{format_decimals(statistic(first))} for “{high}” and "
        f"{format_decimals(statistic(second))} for “{low}”. "
        f"The gap lies in [{format_decimals(gap.low)}, {format_decimals(gap.high)}]."
    )
    return Finding(text, judge_gap(gap, len(first)))


def _pair_checks(measure: str, *pairs: tuple[str, str]) -> list[Check]:
    """Return checks that each pair's first agent exceeds its second, everywhere."""
    return [partial(_exceeds, measure, env, *pair) for env in ENVS for pair in pairs]


def _highest_checks(measure: str, env: str, agent: str) -> list[Check]:
    """Return checks that an agent exceeds each of the others in one environment."""
    others = [other for other in AGENTS if other != agent]
    return [partial(_exceeds, measure, env, agent, other) for other in others]


def _memory_agent(results: xr.Dataset, env: str, limit: int) -> tuple[np.ndarray, ...]:
    """Return which runs of the memory agent learn, and which soft-diverge.

    The environment must have a reward of −1 for each step, and end after `limit` steps.
    """
    runs = select_cell(results, env=env, agent="memory")
    never_arrives = -(1 - 0.99**limit) / (1 - 0.99)
    learns = runs["discounted_return"].values > never_arrives + 1
    return learns, runs["soft_diverged"].values


def _learns_only_if_stable(results: xr.Dataset) -> Finding:
    learns, diverged = _memory_agent(results, MOUNTAINCAR, limit=200)
    both = (learns & diverged).sum()
    text = (
        f"{learns.sum()} of {learns.size} runs learn, and {both} of those "
        "soft-diverged."
    )
    return Finding(text, holds_if(both == 0) if learns.any() else Verdict.UNDECIDED)


def _learns_despite_diverging(results: xr.Dataset) -> Finding:
    learns, diverged = _memory_agent(results, ACROBOT, limit=500)
    both = (learns & diverged).sum()
    text = f"{both} of the {diverged.sum()} soft-diverged runs learn."
    most = 2 * both > diverged.sum()
    return Finding(text, holds_if(most) if diverged.any() else Verdict.UNDECIDED)


PUBLICATION = Publication(
    "E. Dudev, A. Hussain, O. Elbaghdadi and I. Bardarov, “Divergence in Deep "
    "Q-Learning: Two Tricks Are Better Than (N)one”. In the claims, to diverge is to "
    "soft-diverge, returns are discounted, and a spread is an interquartile range. "
    "The agent “vanilla” has neither trick, “memory” has a replay buffer, “target” has "
    "a target network, and “both” has both.",
    [
        Claim(
            "Every run of the vanilla agent diverges.",
            "The claim fails if even one run does not diverge.",
            _diverged_checks(["vanilla"], lambda diverged: bool(diverged.all())),
        ),
        Claim(
            "With a target network, no run diverges.",
            "The claim fails if even one run diverges.",
            _diverged_checks(["target", "both"], lambda diverged: not diverged.any()),
        ),
        Claim(
            "A replay buffer alone does not prevent divergence.",
            "At least one run must diverge in each environment.",
            _diverged_checks(["memory"], lambda diverged: bool(diverged.any())),
        ),
        Claim(
            "A replay buffer raises the return, with or without a target network.",
            GAP_RULE,
            _pair_checks("median return", ("memory", "vanilla"), ("both", "target")),
        ),
        Claim(
            "The best return comes from both tricks on MountainCar and Acrobot, and "
            "from a replay buffer alone on CartPole.",
            GAP_RULE,
            _highest_checks("median return", CARTPOLE, "memory")
            + _highest_checks("median return", ACROBOT, "both")
            + _highest_checks("median return", MOUNTAINCAR, "both"),
        ),
        Claim(
            "On MountainCar, the memory agent learns only when it does not diverge.",
            LEARNING_RULE,
            [_learns_only_if_stable],
        ),
        Claim(
            "A target network narrows the spread of max|Q|.",
            GAP_RULE,
            _pair_checks("spread of max|Q|", ("vanilla", "target"), ("memory", "both")),
        ),
        Claim(
            "On CartPole, the target agent's return is below the vanilla agent's.",
            GAP_RULE,
            [partial(_exceeds, "median return", CARTPOLE, "vanilla", "target")],
        ),
        Claim(
            "On Acrobot, the memory agent learns although it diverges, and its return "
            "varies the most.",
            f"Most of the diverged runs must learn. {LEARNING_RULE} {GAP_RULE}",
            [
                _learns_despite_diverging,
                *_highest_checks("spread of return", ACROBOT, "memory"),
            ],
        ),
    ],
)
