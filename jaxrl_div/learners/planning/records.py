"""What a planning run keeps of its sweeps, and its results."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.planning import value_iteration
from jaxrl_div.learners.planning.agent import Diagnostics, State
from jaxrl_div.learners.planning.config import Hypers, Structure, first_sweeps

CURVES = "max_value", "change", "value_error", "distance", "largest_distance"
# An RMS error up to this share of the scale of the values counts as no error.
ERROR_TOLERANCE = 1e-4


class Record(NamedTuple):
    """What a run keeps of its sweeps."""

    peaks: Array  # [points, CURVES], each point's maximum; −inf if not measured
    distances: Array  # [2], the summed and the largest distance at the last step
    rises: Array  # [2], the number of retraced sweeps on which each distance rose


def init_record(structure: Structure, hypers: Hypers) -> Record:
    """Return the record of a run before its first sweep."""
    peaks = jnp.full((structure.points, len(CURVES)), -jnp.inf, float)
    return Record(peaks, distances=jnp.zeros(2), rises=jnp.zeros(2, jnp.int32))


def record(
    structure: Structure, hypers: Hypers, old: Record, block: Diagnostics
) -> Record:
    """Return the record with a block of sweeps added."""
    first_pass = block.active & ~block.retracing
    second_pass = block.active & block.retracing
    has_swept = block.sweeps > 0
    # The columns are CURVES. The summed distance is to V* in the first pass, which
    # makes it the value error, and to the limit in the second.
    measured = jnp.column_stack(
        [block.max_value, block.change, block.distances[:, 0], block.distances]
    )
    applies = jnp.stack(
        [first_pass, first_pass & has_swept, first_pass, second_pass, second_pass], 1
    )
    peaks = old.peaks.at[block.point].max(
        jnp.where(applies & jnp.isfinite(measured), measured, -jnp.inf)
    )
    distances = jnp.vstack([old.distances, block.distances])
    rose = (distances[1:] > distances[:-1]) & (second_pass & has_swept)[:, None]
    return Record(peaks, distances[-1], old.rises + rose.sum(0, dtype=jnp.int32))


def outcome(
    structure: Structure, hypers: Hypers, state: State, record: Record
) -> dict[str, Array]:
    """Return the results that docs/planning.md lists."""
    weights, sweeps = state.weights, state.sweeps
    q = value_iteration.build(structure).q_values(weights)
    starts = jnp.asarray(first_sweeps(structure.points))
    last_sweeps = jnp.minimum(starts[1:] - 1, sweeps)
    curves = jnp.where(record.peaks >= 0, record.peaks, jnp.nan)
    rises = jnp.where(state.retracing, record.rises.astype(float), jnp.nan)
    mdp, v_star = structure.mdp, hypers.true_values
    results = tabular.results(mdp, ~mdp.terminal, q.max(1), q, v_star)
    # Where any of many solutions can hold a run, only V* counts as convergence.
    tolerance = ERROR_TOLERANCE * (abs(v_star).max() + mdp.reward_unit)
    misses_v_star = results["rms_error"] > tolerance
    spurious = state.converged & hypers.many_solutions & misses_v_star
    return {
        "sweeps": sweeps,
        "updates": state.updates,
        "converged": state.converged & ~spurious,
        "spurious": spurious,
        "nonfinite": state.nonfinite,
        "max_q": jnp.where(state.nonfinite, jnp.inf, abs(q).max()),
        "distance_rises": rises[0],
        "largest_distance_rises": rises[1],
        "weights": weights,
        **results,
        "curve_sweeps": jnp.where(starts[:-1] <= sweeps, last_sweeps, 0),
        **{f"curve_{name}": curves[:, i] for i, name in enumerate(CURVES)},
    }
