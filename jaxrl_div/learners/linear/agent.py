"""One step of a linear run: learn, then keep count."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import run_if
from jaxrl_div.learners import episodic, recording
from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.linear import expected, sampled
from jaxrl_div.learners.linear.config import Hypers, Structure
from jaxrl_div.learners.linear.state import State, StepNoise, status
from jaxrl_div.learners.linear.tasks import FiniteTask
from jaxrl_div.problems.stepping import TimeStep

ERRORS = "value_error", "rms_error"


class Diagnostics(NamedTuple):
    step: episodic.Diagnostics
    errors: Array  # [ERRORS], where a point of the curves ends; otherwise −1


def step(
    structure: Structure, hypers: Hypers, before: State, drawn: StepNoise
) -> tuple[State, Diagnostics]:
    """A run that is done goes on at a step size of 0, to spare copies of weights."""
    world = structure.world
    active = ~status(structure, hypers, before).done
    rate = jnp.where(active, hypers.learning_rate, 0)
    if structure.expected and isinstance(world, FiniteTask):
        state, values = expected.learn(structure, world, hypers, before, rate)
        move = TimeStep(
            state.actor.env_state, jnp.zeros(()), jnp.array(False), jnp.array(True)
        )
        restart = state.actor.env_state
    else:
        state, move, values = sampled.learn(structure, hypers, before, drawn, rate)
        restart = drawn.restart

    weights, frozen, _ = state.model
    if frozen is not None:
        copy = lax.rem(drawn.t, hypers.target_period) == 0
        frozen = run_if(copy, lambda _: weights, frozen)

    actor, seen = episodic.advance_actor(
        hypers.episodic,
        state.actor,
        move,
        gamma=hypers.gamma,
        t=drawn.t,
        active=active,
        restart=restart,
        episode_limit=world.limit,
        needs_whole_episodes=state.episode is not None,
    )
    q_min, q_max = values.min(), values.max()
    seen = seen._replace(q_min=q_min, q_max=q_max)
    state = state._replace(
        model=state.model._replace(frozen=frozen),
        actor=actor,
        planned=jnp.where(seen.episode_over, jnp.int32(-1), state.planned),
        length=jnp.where(seen.episode_over, jnp.int32(0), state.length + 1),
        nonfinite=state.nonfinite
        | (active & ~(q_max - q_min + abs(q_max) < tabular.OVERFLOW_LIMIT)),
    )
    return state, Diagnostics(seen, _errors(structure, hypers, before, state))


def _errors(structure: Structure, hypers: Hypers, before: State, after: State) -> Array:
    """A pass over all states, made only at the last step of each point."""
    world, none = structure.world, jnp.full(len(ERRORS), -1.0, float)
    if not isinstance(world, FiniteTask):
        return none

    def measure(_: Array) -> Array:
        values, _ = expected.learned(structure, world, hypers, after.model.weights)
        errors = tabular.errors(world.visited, values, hypers.true_values)
        return jnp.stack([errors[name] for name in ERRORS])

    spent = episodic.budget_used(hypers.episodic, after.actor)
    on_edge = (
        lax.rem(
            spent,
            recording.bin_width(hypers.episodic.budget, hypers.episodic.curve_points),
        )
        == 0
    )
    moved = spent > episodic.budget_used(hypers.episodic, before.actor)
    return run_if(moved & (on_edge | (spent == hypers.episodic.budget)), measure, none)
