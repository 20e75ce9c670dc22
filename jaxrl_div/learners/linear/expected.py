"""The exact expectation of the sampled update, over all states of a finite MDP."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners import episodic
from jaxrl_div.learners.finite.backups import expected_backup
from jaxrl_div.learners.finite.products import Function, product
from jaxrl_div.learners.linear import acting
from jaxrl_div.learners.linear.config import Hypers, Policy, Structure
from jaxrl_div.learners.linear.settings import ACTION_VALUES, GRADIENT
from jaxrl_div.learners.linear.state import State
from jaxrl_div.learners.linear.tasks import FiniteTask


class Maps(NamedTuple):
    estimates: Function  # Φ, which is 0 in a terminal state
    gather: Function  # Φᵀ
    backup: Callable[[Array, Array], Array]
    onward: Function  # Pᵀ, from [S·A] to [S]


@lru_cache(8)
def maps(world: FiniteTask) -> Maps:
    mdp = world.mdp
    features = world.matrix.values.multiply(~mdp.terminal[:, None]).tocsr()
    backup = expected_backup(mdp.transitions, mdp.expected_rewards)
    return Maps(
        product(features), product(features.T), backup, product(mdp.transitions.T)
    )


def tables(
    world: FiniteTask, algorithm: str, weights: Array, gamma: Array
) -> tuple[Array, Array]:
    """Every state's value [S], and its action values [S, A]."""
    estimates = maps(world).estimates(weights)
    if algorithm in ACTION_VALUES:
        return estimates.max(1), estimates
    return estimates[:, 0], maps(world).backup(estimates[:, 0], gamma)


def learned(
    structure: Structure, world: FiniteTask, hypers: Hypers, weights: Array
) -> tuple[Array, Array]:
    """`tables`, but SARSA under a fixed policy learns that policy's values."""
    values, q = tables(world, structure.algorithm, weights, hypers.gamma)
    if structure.algorithm == "sarsa" and structure.behaviour_rows:
        values = (hypers.behaviour.chances * q).sum(1)
    return values, q


def learn(
    structure: Structure, world: FiniteTask, hypers: Hypers, state: State, rate: Array
) -> tuple[State, Array]:
    """The state after one expected update, and all the values it started from."""
    algorithm, model, visits = structure.algorithm, state.model, state.actor.env_state
    estimates, gather, backup, onward = maps(world)

    def everywhere(policy: Policy, epsilon: Array) -> Array:
        states = jnp.arange(len(visits), dtype=jnp.int32)
        return jax.vmap(acting.chances, (None, None, 0, 0))(
            policy, epsilon, states, scores
        )

    values = estimates(model.weights)
    _, scores = tables(world, algorithm, model.weights, hypers.gamma)
    aim = behaviour = everywhere(
        hypers.behaviour, episodic.epsilon(hypers.episodic, state.actor)
    )
    if structure.target_rows is not None:
        aim = everywhere(hypers.target, jnp.zeros(()))

    bootstrap = model.weights if model.frozen is None else model.frozen
    best, ahead = tables(world, algorithm, bootstrap, hypers.gamma)
    worth = (aim * ahead).sum(1)
    if algorithm in ACTION_VALUES:
        share = visits[:, None] * behaviour
        target = backup(worth if algorithm == "sarsa" else best, hypers.gamma)
    else:
        targets = {"value-iteration": ahead.max(1), "monte-carlo": hypers.true_values}
        share, target = visits[:, None], targets.get(algorithm, worth)[:, None]

    error = target - values
    change = jnp.where(
        hypers.averaging,
        gather(share * target) - gather(share) * model.weights,
        gather(share * error),
    )
    if algorithm in GRADIENT:
        if model.correction is not None:
            estimate = estimates(model.correction)
            pace = jnp.where(rate > 0, hypers.correction_rate, 0)
            correction = model.correction + pace * gather(share * (error - estimate))
            model, error = model._replace(correction=correction), estimate
        change -= hypers.gamma * gather(onward((share * error * aim).ravel())[:, None])

    if structure.follows_behaviour:
        arrivals, ends = (
            onward((visits[:, None] * behaviour).ravel()),
            world.mdp.terminal,
        )
        visits = (
            jnp.where(ends, 0, arrivals) + (ends * arrivals).sum() * world.mdp.start
        )
    model = model._replace(weights=model.weights + rate * change)
    return state._replace(
        model=model, actor=state.actor._replace(env_state=visits)
    ), values
