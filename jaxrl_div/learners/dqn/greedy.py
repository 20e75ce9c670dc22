"""What the greedy policy really earns, in episodes of its own."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.learners.dqn.agent import learned_from
from jaxrl_div.learners.dqn.networks import Params
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.problems.environment import Position

NEGLIGIBLE = 1e-4  # of a discount
MOST_STEPS = 100_000


class Rollout(NamedTuple):
    """Each field has a leading entry for each episode."""

    position: Position
    total: Array  # of unclipped rewards, up to the time limit
    counting: Array  # whether that still grows
    discounted: Array  # of the rewards as they are learned from
    weight: Array  # of the next of those; 0 once that return is whole


def evaluate(
    structure: Structure, hypers: Hypers, params: Params, key: Array, *, tail: bool
) -> tuple[Array, Array]:
    """The mean return, and by how much max Q(s₀, ·) passes the discounted return.

    Q that bootstraps through a time limit predicts the rewards beyond it. So with
    `tail`, episodes go on until the discount is negligible. An environment that resets
    itself cannot go on, and the second number is then NaN.
    """
    assert structure.probes
    env, count = structure.env, structure.probes.episodes
    cut_short = hypers.limit_is_terminal | (hypers.gamma == 1) | (not tail)

    def keys(t: Array | int) -> Array:
        return jax.random.split(jax.random.fold_in(key, t), count)

    def step(looped: tuple[Array, Rollout]) -> tuple[Array, Rollout]:
        t, (position, total, counting, discounted, weight) = looped
        q = structure.network.values(params, position.obs)
        position, paid, ended, truncated, _, restart = jax.vmap(
            env.step, (None, 0, 0, 0)
        )(hypers.env_params, keys(t), position, lax.argmax(q, 1, jnp.int32))
        if restart is not None and tail:  # it has reset itself, and cannot play on
            lost = truncated & ~ended & ~cut_short & (weight > NEGLIGIBLE)
            discounted, ended = jnp.where(lost, jnp.nan, discounted), ended | truncated
        whole = ended | (truncated & cut_short) | (weight < NEGLIGIBLE)
        return t + 1, Rollout(
            position,
            total + jnp.where(counting, paid, 0),
            counting & ~(ended | truncated),
            discounted + jnp.where(weight > 0, weight * learned_from(hypers, paid), 0),
            jnp.where(whole, 0, weight * hypers.gamma),
        )

    def going(looped: tuple[Array, Rollout]) -> Array:
        t, rollout = looped
        return (t <= MOST_STEPS) & (rollout.counting | (rollout.weight > 0)).any()

    start = jax.vmap(env.reset, (None, 0))(hypers.env_params, keys(0))
    zeros, ones = jnp.zeros(count, jnp.float32), jnp.ones(count, jnp.float32)
    first = Rollout(start, zeros, ones > 0, zeros, ones)
    _, last = lax.while_loop(going, step, (jnp.int32(1), first))
    promised = structure.network.values(params, start.obs).max(1)
    promised = jnp.where(jnp.isnan(promised), jnp.inf, promised)
    return last.total.mean(), (promised - last.discounted).mean()
