"""What a DQN run keeps of its steps, and the results that are made from that."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import max_over_runs
from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.learners import recording
from jaxrl_div.learners.deep import checks, value_error
from jaxrl_div.learners.dqn import monitoring
from jaxrl_div.learners.dqn.config import NEVER
from jaxrl_div.learners.dqn.dqn import State, status
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.episodic import Diagnostics
from jaxrl_div.learners.finite import tabular
from jaxrl_div.problems.finite_mdp_env import FiniteMDPEnv

MEANS = "mean_q", "td_error"  # the diagnostics that are averaged over updates


class Record(NamedTuple):
    """What one run has recorded so far."""

    steps: recording.Record  # the curves and last episodes that all learners keep
    first_crossing: Array  # [], the first step whose batch passed the published bound
    probed: dict[str, Array]  # a curve for each probe, with NaN where it did not run
    probed_at: Array  # [], the number of steps taken by the last probe


def init_record(structure: Structure, hypers: Hypers) -> Record:
    """Return the record of a run that has taken no step."""
    sizes, names = structure.sizes, structure.probes.results if structure.probes else []
    return Record(
        steps=recording.empty_record(
            sizes.points, sizes.window, jnp.float32, means=len(MEANS)
        ),
        first_crossing=jnp.int32(NEVER),
        probed={name: jnp.full(sizes.points, jnp.nan, jnp.float32) for name in names},
        probed_at=jnp.int32(0),
    )


def record(
    structure: Structure, hypers: Hypers, old: Record, block: Diagnostics
) -> Record:
    """Return the record with a block of steps added."""
    point = recording.bin_index(hypers.episodic, block.step, block.episode)
    means = [getattr(block, name) for name in MEANS]
    # The published bound is r/(1 − γ). At each step, r is the size of the largest
    # reward up to that step, and at least 1.
    before = jnp.maximum(-old.steps.reward_min, old.steps.reward_max)
    scale = jnp.maximum(lax.cummax(jnp.abs(block.reward)), jnp.maximum(before, 1))
    bound = scale * hypers.measurement.horizon
    outside = jnp.maximum(-block.q_min, block.q_max) > bound
    crossed = block.active & (outside | ~jnp.isfinite(block.td_error))
    crossings = jnp.where(crossed, block.step, old.first_crossing)
    return old._replace(
        steps=recording.record(old.steps, block, point, means),
        first_crossing=crossings.min(initial=old.first_crossing),
    )


def probe(structure: Structure, hypers: Hypers, state: State, old: Record) -> Record:
    """Record the probes at each multiple of their interval, and at the run's end."""
    if structure.probes is None:
        return old
    timely = lax.rem(state.steps, structure.probes.interval) == 0
    done = status(structure, hypers, state).done
    due = (timely | done) & (state.steps > old.probed_at)
    here = jnp.arange(structure.sizes.points) == _last_point(old)

    def measure() -> dict[str, Array]:
        found = monitoring.probe(structure, hypers, state)
        return jax.tree.map(partial(jnp.where, due & here), found, old.probed)

    probed = lax.cond(max_over_runs(due), measure, lambda: old.probed)
    return old._replace(probed=probed, probed_at=state.steps)


def outcome(
    structure: Structure, hypers: Hypers, state: State, record: Record
) -> dict[str, Array]:
    """Return a finished run's results, as docs/results.md lists them."""
    updates, params = status(structure, hypers, state).updates, state.model.params
    # A step notices what the update before it broke, so the last one is checked here.
    finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)]
    nonfinite = state.nonfinite | ~jnp.stack(finite).all()
    target_updates = ceil_div(updates, hypers.target.period)
    results = {
        "steps": state.steps,
        "updates": updates,
        "episodes": state.episodes,
        "target_syncs": jnp.where(hypers.target.has_network, target_updates, 0),
        "nonfinite": nonfinite,
        "in_episodes": hypers.episodic.in_episodes,
        "steps_in_bound": jnp.minimum(record.first_crossing, state.steps - nonfinite),
        **recording.results(record.steps, hypers.episodic.window, nonfinite, MEANS),
        **checks.results(state.checks, nonfinite, state.steps),
    }
    for name, curve in record.probed.items():
        results |= {name: curve[_last_point(record)], f"curve_{name}": curve}
    if (q_star := hypers.measurement.q_star) is not None:
        env = structure.env
        assert isinstance(env, FiniteMDPEnv)
        q = value_error.q_table(env, partial(structure.network.q_values, params))
        results |= tabular.results_by_state(env.mdp, q.max(1), q, q_star.max(1))
    return results


def _last_point(record: Record) -> Array:
    return (record.steps.curve.steps > 0).sum(dtype=jnp.int32) - 1
