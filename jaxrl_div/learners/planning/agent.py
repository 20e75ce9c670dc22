"""One planning run: its state and one step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div._xla import run_if, take_unchecked
from jaxrl_div.learners.finite.tabular import OVERFLOW_LIMIT
from jaxrl_div.learners.planning import model
from jaxrl_div.learners.planning.config import Hypers, Structure, first_sweeps
from jaxrl_div.learners.protocol import PRNG_IMPL, Status


class State(NamedTuple):
    weights: Array  # [F, A]
    change: Array  # [], the most that the last sweep moved a Q-value
    sweeps: Array  # []
    point: Array  # [], of the curves
    first_weights: Array  # [F, A]
    reference: Array  # [S]: V*, or when retracing the run's own limit
    retracing: Array  # []
    converged: Array  # []
    nonfinite: Array  # []
    done: Array  # []
    updates: Array  # [], sweeps of both passes


class Diagnostics(NamedTuple):
    """Of the values before a sweep."""

    active: Array
    sweeps: Array
    point: Array
    retracing: Array
    max_value: Array
    change: Array
    distances: Array  # [2], summed and largest, to the reference; NaN if not measured


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    weights = hypers.start.weights(
        jax.random.key(seed, impl=PRNG_IMPL), structure.shape
    )
    no, zero = jnp.array(False), jnp.int32(0)
    return State(
        weights,
        jnp.zeros(()),
        zero,
        zero,
        weights,
        hypers.true_values,
        no,
        no,
        no,
        no,
        zero,
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> Array:
    """A sweep needs no random numbers."""
    return t


def step(
    structure: Structure, hypers: Hypers, state: State, t: Array
) -> tuple[State, Diagnostics]:
    """Measure the values, then sweep unless they end the run.

    A run's limit is known only at its end. So to retrace, a run that has converged
    repeats its sweeps, which gives the same numbers, and measures against that limit.
    """
    functions, change, sweeps = model.build(structure), state.change, state.sweeps
    nonfinite = ~(change < OVERFLOW_LIMIT)
    converged = (sweeps > 0) & (change <= hypers.tolerance) & ~nonfinite
    stops = state.done | converged | nonfinite | (sweeps >= hypers.max_sweeps)
    again = converged & hypers.retrace & ~state.retracing
    point_ends = sweeps + 1 == take_unchecked(
        first_sweeps(structure.points), state.point + 1
    )

    weights, size, moved = functions.sweep(
        state.weights, ~stops, hypers.gamma, hypers.averaging
    )

    def measure(held: tuple[Array, Array]) -> tuple[Array, Array]:
        values, (_, reference) = functions.values(state.weights), held
        gaps = abs(values - reference)
        return jnp.stack([gaps.sum(), gaps.max()]), jnp.where(again, values, reference)

    distances, reference = run_if(
        ~state.done & (state.retracing | point_ends | stops),
        measure,
        (jnp.full(2, jnp.nan, float), state.reference),
    )
    diagnostics = Diagnostics(
        ~state.done, sweeps, state.point, state.retracing, size, change, distances
    )
    return state._replace(
        weights=jnp.where(again, state.first_weights, weights),
        change=jnp.where(stops, change, moved),
        sweeps=jnp.where(again, 0, sweeps + ~stops),
        point=jnp.where(again, 0, state.point + (point_ends & ~stops)),
        reference=reference,
        retracing=state.retracing | again,
        converged=converged,
        nonfinite=nonfinite,
        done=stops & ~again,
        updates=state.updates + ~stops,
    ), diagnostics


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    fraction = state.updates / (hypers.max_sweeps * (1 + hypers.retrace))
    return Status(state.done, jnp.where(state.done, 1, fraction), state.updates)
