"""One planning run, as pure functions. A step is one sweep over the sample states."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div._xla import run_if, take_unchecked
from jaxrl_div.learners.finite.tabular import OVERFLOW_LIMIT
from jaxrl_div.learners.planning import value_iteration
from jaxrl_div.learners.planning.config import Hypers, Structure, first_sweeps
from jaxrl_div.learners.protocol import PRNG_IMPL, Status


class State(NamedTuple):
    """Everything that one run carries from a sweep to the next."""

    weights: Array  # [F, A]
    change: Array  # [], the most that the last sweep moved a Q-value
    sweeps: Array  # [], the number of sweeps in this pass
    point: Array  # [], the current point of the curves
    first_weights: Array  # [F, A]
    reference: Array  # [S], which is V*, or the run's own limit while it retraces
    retracing: Array  # [], whether the run is in its second pass
    converged: Array  # []
    nonfinite: Array  # []
    done: Array  # []
    updates: Array  # [], the number of sweeps in both passes


class Diagnostics(NamedTuple):
    """Measurements of the values before a sweep. Most are copied from `State`."""

    active: Array  # false once the run has ended
    sweeps: Array
    point: Array
    retracing: Array
    max_value: Array  # max|V|
    change: Array
    distances: Array  # [2], the sum and the max of |V − reference|; NaN if not measured


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    """Return the state of a run before its first sweep."""
    key = jax.random.key(seed, impl=PRNG_IMPL)
    weights = hypers.init_range.sample(key, structure.weights_shape)
    return State(
        weights=weights,
        change=jnp.zeros(()),
        sweeps=jnp.int32(0),
        point=jnp.int32(0),
        first_weights=weights,
        reference=hypers.true_values,
        retracing=jnp.array(False),
        converged=jnp.array(False),
        nonfinite=jnp.array(False),
        done=jnp.array(False),
        updates=jnp.int32(0),
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> Array:
    """Return the step's number, since a sweep needs no random numbers."""
    return t


def step(
    structure: Structure, hypers: Hypers, state: State, t: Array
) -> tuple[State, Diagnostics]:
    """Measure the values, and then sweep unless they end the run.

    A run's limit is known only at its end. So to retrace, a run that has converged
    repeats its sweeps, which gives the same numbers, and measures against that limit.
    """
    functions = value_iteration.build(structure)
    change, sweeps = state.change, state.sweeps
    nonfinite = ~(change < OVERFLOW_LIMIT)
    converged = (sweeps > 0) & (change <= hypers.tolerance) & ~nonfinite
    stops = state.done | converged | nonfinite | (sweeps >= hypers.max_sweeps)
    restarts = converged & hypers.retrace & ~state.retracing
    point_ends = sweeps + 1 == take_unchecked(
        first_sweeps(structure.points), state.point + 1
    )

    weights, max_value, new_change = functions.sweep(
        state.weights, ~stops, hypers.gamma, hypers.averaging
    )

    def measure(unmeasured: tuple[Array, Array]) -> tuple[Array, Array]:
        """Return the distances, and the reference for the steps that follow."""
        values, (_, reference) = functions.values(state.weights), unmeasured
        gaps = abs(values - reference)
        distances = jnp.stack([gaps.sum(), gaps.max()])
        return distances, jnp.where(restarts, values, reference)

    distances, reference = run_if(
        ~state.done & (state.retracing | point_ends | stops),
        measure,
        (jnp.full(2, jnp.nan, float), state.reference),
    )
    diagnostics = Diagnostics(
        active=~state.done,
        sweeps=sweeps,
        point=state.point,
        retracing=state.retracing,
        max_value=max_value,
        change=change,
        distances=distances,
    )
    state = state._replace(
        weights=jnp.where(restarts, state.first_weights, weights),
        change=jnp.where(stops, change, new_change),
        sweeps=jnp.where(restarts, 0, sweeps + ~stops),
        point=jnp.where(restarts, 0, state.point + (point_ends & ~stops)),
        reference=reference,
        retracing=state.retracing | restarts,
        converged=converged,
        nonfinite=nonfinite,
        done=stops & ~restarts,
        updates=state.updates + ~stops,
    )
    return state, diagnostics


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    """Return whether the run has ended, and how many sweeps it has made."""
    passes = 1 + hypers.retrace
    fraction = state.updates / (hypers.max_sweeps * passes)
    return Status(state.done, jnp.where(state.done, 1, fraction), state.updates)
