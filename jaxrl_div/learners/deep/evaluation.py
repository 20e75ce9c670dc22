"""Evaluation of the greedy policy, in episodes that are no part of training."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.learners.episodic import EpisodicHypers
from jaxrl_div.problems.environment import Environment, EnvState
from jaxrl_div.problems.finite_mdp_env import FiniteMDPEnv

NEGLIGIBLE_DISCOUNT = 1e-4
MAX_STEPS = 100_000


class Evaluation(NamedTuple):
    """Means over the evaluation episodes. Both have shape []."""

    greedy_return: Array  # undiscounted, from unclipped rewards
    overestimation: Array  # max Q(s₀, ·) minus the discounted return that followed


class _Rollouts(NamedTuple):
    """Episodes under way. Each field has a leading entry for each episode."""

    env_state: EnvState
    total: Array  # of unclipped rewards, up to the time limit
    counting: Array  # whether `total` still grows
    discounted: Array  # of the rewards as the learner sees them
    discount: Array  # of the next reward, and 0 once `discounted` is complete


def evaluate(
    env: Environment | FiniteMDPEnv,
    hypers: EpisodicHypers,
    q_values: Callable[[Array], Array],
    key: Array,
    *,
    gamma: Array,
    transform_reward: Callable[[Array], Array],
    episodes: int,
    past_time_limit: bool,
) -> Evaluation:
    """Play episodes with the greedy policy, and compare their returns with its Q.

    Args:
        env: The environment.
        hypers: The run's hypers.
        q_values: A function from observations [B, D] to action values [B, A].
        key: The source of the episodes' random numbers.
        gamma: The discount, shape [].
        transform_reward: What the learner does to a reward, such as clipping it.
        episodes: How many episodes to play.
        past_time_limit: Whether to play on until the discount is negligible. A Q that
            bootstraps through the time limit predicts those rewards too, so
            `overestimation` needs them. An environment that resets itself cannot play
            on, and `overestimation` is then NaN.
    """
    stops_at_limit = hypers.limit_is_terminal | (gamma == 1) | (not past_time_limit)

    def keys(t: Array | int) -> Array:
        return jax.random.split(jax.random.fold_in(key, t), episodes)

    def step(carry: tuple[Array, _Rollouts]) -> tuple[Array, _Rollouts]:
        t, (env_state, total, counting, discounted, discount) = carry
        actions = lax.argmax(q_values(env_state.obs), 1, jnp.int32)
        timestep = jax.vmap(env.step, (None, 0, 0, 0))(
            hypers.env_params, keys(t), env_state, actions
        )
        ended, truncated = timestep.terminated, timestep.truncated
        if timestep.restart is not None and past_time_limit:  # It has reset itself.
            matters = discount > NEGLIGIBLE_DISCOUNT
            lost = truncated & ~ended & ~stops_at_limit & matters
            discounted, ended = jnp.where(lost, jnp.nan, discounted), ended | truncated
        faded = discount < NEGLIGIBLE_DISCOUNT
        complete = ended | (truncated & stops_at_limit) | faded
        term = discount * transform_reward(timestep.reward)
        return t + 1, _Rollouts(
            env_state=timestep.env_state,
            total=total + jnp.where(counting, timestep.reward, 0),
            counting=counting & ~(ended | truncated),
            discounted=discounted + jnp.where(discount > 0, term, 0),
            discount=jnp.where(complete, 0, discount * gamma),
        )

    def unfinished(carry: tuple[Array, _Rollouts]) -> Array:
        t, rollouts = carry
        return (t <= MAX_STEPS) & (rollouts.counting | (rollouts.discount > 0)).any()

    start = jax.vmap(env.reset, (None, 0))(hypers.env_params, keys(0))
    zeros, ones = jnp.zeros(episodes, jnp.float32), jnp.ones(episodes, jnp.float32)
    first = _Rollouts(
        start, total=zeros, counting=ones > 0, discounted=zeros, discount=ones
    )
    _, last = lax.while_loop(unfinished, step, (jnp.int32(1), first))
    predicted = q_values(start.obs).max(1)
    predicted = jnp.where(jnp.isnan(predicted), jnp.inf, predicted)
    return Evaluation(last.total.mean(), (predicted - last.discounted).mean())
