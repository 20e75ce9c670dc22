"""What a DQN run records, and its results."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.learners import records
from jaxrl_div.learners.dqn import checks, probes, truth
from jaxrl_div.learners.dqn.agent import State, status
from jaxrl_div.learners.dqn.config import NEVER
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.records import Diagnostics
from jaxrl_div.operators.spelling import most_of_any_run

MEANS = "mean_q", "td_error"


class Record(NamedTuple):
    steps: records.Record
    crossing: Array  # [], the first step whose update passed the bound
    probed: dict[str, Array]  # curves, NaN where nothing was measured
    probed_at: Array  # [], the steps taken by then


def blank(structure: Structure, hypers: Hypers) -> Record:
    room = structure.room
    steps = records.blank(room.points, room.window, jnp.float32, means=len(MEANS))
    curves = {
        name: jnp.full(room.points, jnp.nan, jnp.float32)
        for name in probes.results(structure)
    }
    return Record(steps, jnp.int32(NEVER), curves, jnp.int32(0))


def record(
    structure: Structure, hypers: Hypers, old: Record, block: Diagnostics
) -> Record:
    point = records.point_of(block, hypers)
    means = [getattr(block, name) for name in MEANS]

    # The bound of each step follows the rewards up to that step.
    before = jnp.maximum(-old.steps.reward_min, old.steps.reward_max)
    scale = jnp.maximum(lax.cummax(jnp.abs(block.reward)), jnp.maximum(before, 1))
    outside = jnp.maximum(-block.q_min, block.q_max) > scale * hypers.horizon
    crossed = block.active & (outside | ~jnp.isfinite(block.td_error))
    return old._replace(
        steps=records.record(old.steps, block, point, means),
        crossing=jnp.where(crossed, block.step, old.crossing).min(initial=old.crossing),
    )


def probe(structure: Structure, hypers: Hypers, state: State, old: Record) -> Record:
    """Measure at each multiple of the interval, and at the run's end."""
    if not old.probed:
        return old
    assert structure.probes
    timely = lax.rem(state.steps, structure.probes.interval) == 0
    due = (timely | status(structure, hypers, state).done) & (
        state.steps > old.probed_at
    )
    here = jnp.arange(structure.room.points) == _last_point(old)

    def measured() -> dict[str, Array]:
        found = probes.measure(structure, hypers, state)
        return jax.tree.map(partial(jnp.where, due & here), found, old.probed)

    probed = lax.cond(most_of_any_run(due), measured, lambda: old.probed)
    return old._replace(probed=probed, probed_at=state.steps)


def outcome(
    structure: Structure, hypers: Hypers, state: State, record: Record
) -> dict[str, Array]:
    """A run's results, as docs/results.md lists them."""
    updates, params = status(structure, hypers, state).updates, state.model.params
    # A step sees what the update before it broke, so the last update is checked here.
    weights = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)]
    nonfinite = state.nonfinite | ~jnp.stack(weights).all()
    results = {
        "steps": state.steps,
        "updates": updates,
        "episodes": state.episodes,
        "target_syncs": hypers.target_network * -(-updates // hypers.target_period),
        "nonfinite": nonfinite,
        "in_episodes": hypers.in_episodes,
        "steps_in_bound": jnp.minimum(record.crossing, state.steps - nonfinite),
        **records.results(record.steps, hypers.window, nonfinite, MEANS),
        **checks.results(state.checks, nonfinite, state.steps),
    }
    for name, curve in record.probed.items():
        results |= {name: curve[_last_point(record)], f"curve_{name}": curve}
    if hypers.q_star is not None:
        results |= truth.tables(structure, hypers, params)
    return results


def _last_point(record: Record) -> Array:
    return (record.steps.curve.steps > 0).sum(dtype=jnp.int32) - 1
