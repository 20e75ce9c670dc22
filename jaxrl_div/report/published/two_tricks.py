"""The claims of the two-tricks study, in our words, and how each is checked."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.stats import iqr

from jaxrl_div.analysis.statistics import difference
from jaxrl_div.report.findings import (
    COMPARED,
    Check,
    Claim,
    Finding,
    Publication,
    Verdict,
    holds_if,
    positive,
    select,
)
from jaxrl_div.report.tables import number

ENVS = CARTPOLE, ACROBOT, MOUNTAINCAR = "CartPole-v1", "Acrobot-v1", "MountainCar-v0"
AGENTS = "vanilla", "memory", "target", "both"
MEASURES: dict[str, tuple[str, Callable[..., Any]]] = {
    "median return": ("discounted_return", np.median),
    "spread of return": ("discounted_return", iqr),
    "spread of max|Q|": ("max_q", iqr),
}
LEARNS = "A run learns if its return beats never arriving by more than 1."


def _count(
    env: str, agent: str, holds: Callable[[np.ndarray], bool], results: xr.Dataset
) -> Finding:
    diverged = select(results, env=env, agent=agent)["soft_diverged"].values
    text = f"{env}, {agent}: {diverged.sum()} of {diverged.size} soft-diverged"
    return Finding(text, holds_if(holds(diverged)))


def _counts(agents: list[str], holds: Callable[[np.ndarray], bool]) -> list[Check]:
    return [partial(_count, env, agent, holds) for env in ENVS for agent in agents]


def _exceeds(
    measure: str, env: str, high: str, low: str, results: xr.Dataset
) -> Finding:
    name, statistic = MEASURES[measure]
    first, second = (
        select(results, env=env, agent=a)[name].values for a in (high, low)
    )
    gap = difference(statistic, first, second)
    text = (
        f"{env}, {measure}: {high} {number(statistic(first))}, "
        f"{low} {number(statistic(second))}; "
        f"gap [{number(gap.low)}, {number(gap.high)}]"
    )
    return Finding(text, positive(gap, len(first)))


def _pairs(measure: str, *pairs: tuple[str, str]) -> list[Check]:
    return [partial(_exceeds, measure, env, *pair) for env in ENVS for pair in pairs]


def _tops(measure: str, env: str, agent: str) -> list[Check]:
    others = [other for other in AGENTS if other != agent]
    return [partial(_exceeds, measure, env, agent, other) for other in others]


def _memory_agent(results: xr.Dataset, env: str, limit: int) -> tuple[np.ndarray, ...]:
    """Which runs learn, and which soft-diverge, where each of `limit` steps costs 1."""
    runs = select(results, env=env, agent="memory")
    never_arrives = -(1 - 0.99**limit) / (1 - 0.99)
    learns = runs["discounted_return"].values > never_arrives + 1
    return learns, runs["soft_diverged"].values


def _learns_only_if_stable(results: xr.Dataset) -> Finding:
    learns, diverged = _memory_agent(results, MOUNTAINCAR, 200)
    both = (learns & diverged).sum()
    text = (
        f"{learns.sum()} of {learns.size} runs learn, and {both} of those soft-diverged"
    )
    return Finding(text, holds_if(both == 0) if learns.any() else Verdict.UNDECIDED)


def _learns_despite_diverging(results: xr.Dataset) -> Finding:
    learns, diverged = _memory_agent(results, ACROBOT, 500)
    both = (learns & diverged).sum()
    text = f"{both} of the {diverged.sum()} soft-diverged runs learn"
    most = 2 * both > diverged.sum()
    return Finding(text, holds_if(most) if diverged.any() else Verdict.UNDECIDED)


PUBLICATION = Publication(
    "E. Dudev, A. Hussain, O. Elbaghdadi and I. Bardarov, “Divergence in Deep "
    "Q-Learning: Two Tricks Are Better Than (N)one”. In the claims, to diverge is to "
    "soft-diverge, returns are discounted, and a spread is an interquartile range.",
    [
        Claim(
            "Every run of the vanilla agent diverges.",
            "One run that does not fails it.",
            _counts(["vanilla"], lambda diverged: bool(diverged.all())),
        ),
        Claim(
            "With a target network, no run diverges.",
            "One run that does fails it.",
            _counts(["target", "both"], lambda diverged: not diverged.any()),
        ),
        Claim(
            "Replay memory alone does not prevent divergence.",
            "Some run must diverge in each environment.",
            _counts(["memory"], lambda diverged: bool(diverged.any())),
        ),
        Claim(
            "Replay memory raises the return, with or without a target network.",
            COMPARED,
            _pairs("median return", ("memory", "vanilla"), ("both", "target")),
        ),
        Claim(
            "The best return comes from both tricks on MountainCar and Acrobot, and "
            "from memory alone on CartPole.",
            COMPARED,
            _tops("median return", CARTPOLE, "memory")
            + _tops("median return", ACROBOT, "both")
            + _tops("median return", MOUNTAINCAR, "both"),
        ),
        Claim(
            "On MountainCar, the memory agent learns only when it does not diverge.",
            LEARNS,
            [_learns_only_if_stable],
        ),
        Claim(
            "A target network narrows the spread of max|Q|.",
            COMPARED,
            _pairs("spread of max|Q|", ("vanilla", "target"), ("memory", "both")),
        ),
        Claim(
            "On CartPole, the target agent's return is below the vanilla agent's.",
            COMPARED,
            [partial(_exceeds, "median return", CARTPOLE, "vanilla", "target")],
        ),
        Claim(
            "On Acrobot, the memory agent learns although it diverges, and its return "
            "varies the most.",
            f"Most diverged runs must learn. {LEARNS} {COMPARED}",
            [_learns_despite_diverging, *_tops("spread of return", ACROBOT, "memory")],
        ),
    ],
)
