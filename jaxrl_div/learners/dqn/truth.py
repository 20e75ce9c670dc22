"""A network's values on a finite MDP, against Q*."""

from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_div.learners import finite
from jaxrl_div.learners.dqn.networks import Params
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.problems import solving
from jaxrl_div.problems.featured import Featured
from jaxrl_div.problems.mdp import MDP

STATES_AT_ONCE = 256


@lru_cache(128)
def q_star(mdp: MDP, gamma: float, clip_rewards: bool) -> np.ndarray:
    """Of the rewards that the run learns from."""
    if clip_rewards:
        clipped: dict[str, Any] = mdp.to_arrays() | {"R": mdp.rewards.clip(-1, 1)}
        mdp = MDP(**clipped)
    return mdp.q_star(gamma)


@lru_cache(128)
def least_q_star(mdp: MDP, gamma: float, clip_rewards: bool) -> float:
    """Return the least Q* of the states that an episode can reach, and at most 0."""
    return float(
        q_star(mdp, gamma, clip_rewards)[solving.reachable(mdp)].min(initial=0)
    )


def errors(structure: Structure, hypers: Hypers, params: Params) -> dict[str, Array]:
    """Over the states in which an episode can take a step."""
    mdp, q, truth = _tables(structure, hypers, params)
    visited = solving.reachable(mdp)
    gaps = jnp.where(visited[:, None], q - truth, 0)
    mean_square = jnp.square(gaps).mean(1).sum() / visited.sum()
    of_values = finite.errors(visited, q.max(1), truth.max(1))
    return {"q_error": jnp.sqrt(mean_square)} | of_values


def tables(structure: Structure, hypers: Hypers, params: Params) -> dict[str, Array]:
    """The last values and policy, in the linear learners' form."""
    mdp, q, truth = _tables(structure, hypers, params)
    return finite.tables(mdp, q.max(1), q, truth.max(1))


def _tables(
    structure: Structure, hypers: Hypers, params: Params
) -> tuple[MDP, Array, Array]:
    env, truth = structure.env, hypers.q_star
    assert isinstance(env, Featured)
    assert truth is not None

    def values(states: Array) -> Array:
        return structure.network.values(params, env.observe(states))

    size = env.mdp.num_states
    width = min(size, STATES_AT_ONCE)
    states = np.resize(np.arange(size, dtype=np.int32), (-(-size // width), width))
    q = lax.map(values, states).reshape(-1, env.num_actions)
    return env.mdp, q[:size], truth
