"""What a planning run keeps of its sweeps, and its results."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.planning import model
from jaxrl_div.learners.planning.agent import Diagnostics, State
from jaxrl_div.learners.planning.config import Hypers, Structure, first_sweeps

CURVES = "max_value", "change", "value_error", "distance", "largest_distance"
NEAR = 1e-4  # an RMS error, as a share of the scale of the values, that counts as none


class Record(NamedTuple):
    peaks: Array  # [points, CURVES]; −inf where nothing was measured
    distances: Array  # [2], summed and largest, at the last step
    rises: Array  # [2], of each


def init_record(structure: Structure, hypers: Hypers) -> Record:
    peaks = jnp.full((structure.points, len(CURVES)), -jnp.inf, float)
    return Record(peaks, jnp.zeros(2), jnp.zeros(2, jnp.int32))


def record(
    structure: Structure, hypers: Hypers, old: Record, block: Diagnostics
) -> Record:
    first, second = block.active & ~block.retracing, block.active & block.retracing
    begun = block.sweeps > 0
    measured = jnp.column_stack(
        [block.max_value, block.change, block.distances[:, 0], block.distances]
    )
    counts = jnp.stack([first, first & begun, first, second, second], 1)
    peaks = old.peaks.at[block.point].max(
        jnp.where(counts & jnp.isfinite(measured), measured, -jnp.inf)
    )
    distances = jnp.vstack([old.distances, block.distances])
    rose = (distances[1:] > distances[:-1]) & (second & begun)[:, None]
    return Record(peaks, distances[-1], old.rises + rose.sum(0, dtype=jnp.int32))


def outcome(
    structure: Structure, hypers: Hypers, state: State, record: Record
) -> dict[str, Array]:
    """A run's results, as docs/planning.md lists them."""
    weights, sweeps = state.weights, state.sweeps
    q = model.build(structure).q_values(weights)
    starts = jnp.asarray(first_sweeps(structure.points))
    curves = jnp.where(record.peaks >= 0, record.peaks, jnp.nan)
    rises = jnp.where(state.retracing, record.rises.astype(float), jnp.nan)
    mdp, truth = structure.mdp, hypers.true_values
    found = tabular.results(mdp, ~mdp.terminal, q.max(1), q, truth)
    # Where any of many solutions can hold a run, only V* counts as convergence.
    allowed = NEAR * (abs(truth).max() + mdp.reward_unit)
    spurious = state.converged & hypers.many_solutions & (found["rms_error"] > allowed)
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
        **found,
        "curve_sweeps": (starts[:-1] <= sweeps) * jnp.minimum(starts[1:] - 1, sweeps),
        **{f"curve_{name}": curves[:, i] for i, name in enumerate(CURVES)},
    }
