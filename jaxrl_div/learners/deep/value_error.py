"""The error of a network's values on a finite MDP, where Q* is known."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from jax import Array, lax

from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.learners.finite import value_errors
from jaxrl_div.problems import solving
from jaxrl_div.problems.finite_mdp_env import FiniteMDPEnv
from jaxrl_div.problems.mdp import MDP

STATES_AT_ONCE = 256


@lru_cache(128)
def q_star(mdp: MDP, gamma: float, clip_rewards: bool) -> np.ndarray:
    """Return Q* [S, A] for the rewards that the run learns from."""
    if clip_rewards:
        clipped: dict[str, Any] = mdp.to_arrays() | {"R": mdp.rewards.clip(-1, 1)}
        mdp = MDP(**clipped)
    return mdp.q_star(gamma)


@lru_cache(128)
def min_q_star(mdp: MDP, gamma: float, clip_rewards: bool) -> float:
    """Return the least Q* of the states that an episode can reach, and at most 0."""
    return float(
        q_star(mdp, gamma, clip_rewards)[solving.reachable(mdp)].min(initial=0)
    )


def q_table(env: FiniteMDPEnv, q_values: Callable[[Array], Array]) -> Array:
    """Return Q [S, A] of every state, from a function of observations [B, D]."""
    size = env.mdp.num_states
    width = min(size, STATES_AT_ONCE)
    states = np.resize(np.arange(size, dtype=np.int32), (ceil_div(size, width), width))
    q = lax.map(lambda some: q_values(env.observe(some)), states)
    return q.reshape(-1, env.num_actions)[:size]


def errors(mdp: MDP, q: Array, q_star: Array) -> dict[str, Array]:
    """Return the errors of Q [S, A] and of V, over the states that episodes reach."""
    visited = solving.reachable(mdp)
    of_values = value_errors.errors(visited, q.max(1), q_star.max(1))
    return {"q_error": value_errors.rms_error(visited, q, q_star)} | of_values
