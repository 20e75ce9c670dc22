"""One step of a linear run: learn, then keep count."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.learners import experience, finite, records
from jaxrl_div.learners.experience import Returns
from jaxrl_div.learners.linear import expected, sampled
from jaxrl_div.learners.linear.config import Hypers, Structure
from jaxrl_div.learners.linear.state import Drawn, State, status
from jaxrl_div.learners.linear.worlds import Finite
from jaxrl_div.operators.spelling import when
from jaxrl_div.problems.stepping import Transition

ERRORS = "value_error", "rms_error"


class Diagnostics(NamedTuple):
    step: records.Diagnostics
    errors: Array  # [ERRORS], where a point of the curves ends; otherwise −1


def step(
    structure: Structure, hypers: Hypers, before: State, drawn: Drawn
) -> tuple[State, Diagnostics]:
    """A run that is done goes on at a step size of 0, to spare copies of weights."""
    world = structure.world
    active = ~status(structure, hypers, before).done
    rate = jnp.where(active, hypers.learning_rate, 0)
    if structure.expected and isinstance(world, Finite):
        state, values = expected.learn(structure, world, hypers, before, rate)
        move = Transition(
            state.position, jnp.zeros(()), jnp.array(False), jnp.array(True)
        )
        restart = state.position
    else:
        state, move, values = sampled.learn(structure, hypers, before, drawn, rate)
        restart = move.restart or drawn.restart

    weights, frozen, _ = state.model
    if frozen is not None:
        copy = lax.rem(drawn.t, hypers.target_period) == 0
        frozen = when(copy, lambda _: weights, frozen)

    over = move.terminated | move.truncated
    returns = state.returns.after(move.reward, hypers.gamma)
    q_min, q_max = values.min(), values.max()
    seen = records.Diagnostics(
        active, drawn.t, state.episodes, over, *returns[:2], move.reward, q_min, q_max
    )._replace(terminal=experience.is_terminal(hypers, move.terminated, move.truncated))
    guard = state.guard
    if guard is not None and move.fault is not None:
        guard = guard.after(
            hypers,
            move.fault,
            step=drawn.t + 1,
            active=active,
            over=over,
            limit=world.limit,
            must_end=hypers.in_episodes | (state.episode is not None),
        )
    position, planned, length, returns = experience.restarted(
        over,
        (restart, jnp.int32(-1), jnp.int32(0), Returns.none(float)),
        (move.position, state.planned, state.length + 1, returns),
    )
    state = state._replace(
        model=state.model._replace(frozen=frozen),
        position=position,
        guard=guard,
        planned=planned,
        length=length,
        returns=returns,
        steps=state.steps + active,
        episodes=state.episodes + (active & over),
        nonfinite=state.nonfinite
        | (active & ~(q_max - q_min + abs(q_max) < finite.HUGE)),
    )
    return state, Diagnostics(seen, _errors(structure, hypers, before, state))


def _errors(structure: Structure, hypers: Hypers, before: State, after: State) -> Array:
    """A pass over all states, made only at the last step of each point."""
    world, none = structure.world, jnp.full(len(ERRORS), -1.0, float)
    if not isinstance(world, Finite):
        return none

    def measure(_: Array) -> Array:
        values, _ = expected.learned(structure, world, hypers, after.model.weights)
        errors = finite.errors(world.visited, values, hypers.true_values)
        return jnp.stack([errors[name] for name in ERRORS])

    spent = experience.spent(hypers, after)
    on_edge = lax.rem(spent, records.stride(hypers.budget, hypers.curve_points)) == 0
    moved = spent > experience.spent(hypers, before)
    return when(moved & (on_edge | (spent == hypers.budget)), measure, none)
