"""Measuring a DQN run between blocks of steps: checks of divergence, and probes.

The measurements themselves are in `deep/`. This module gives them DQN's samples, which
come from its replay buffer.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import randint_from_bits
from jaxrl_div.learners import episodic
from jaxrl_div.learners.deep import checks, evaluation, probes, replay, value_error
from jaxrl_div.learners.deep.networks import CustomNetwork, Params
from jaxrl_div.learners.deep.transition import Transition
from jaxrl_div.learners.dqn import dqn
from jaxrl_div.learners.dqn.dqn import State
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.episodic import Diagnostics
from jaxrl_div.learners.guard import Guard
from jaxrl_div.problems import faults
from jaxrl_div.problems.finite_mdp_env import FiniteMDPEnv

# Streams of random numbers. No step has these numbers, so training is not affected.
CHECK_STREAM, PROBE_STREAM = 2**32 - 2, 2**32 - 1
# An untrained network gives so low a value only to mask an action. Exploration would
# take that action all the same, and the allowed range would grow too wide to show
# divergence. So such a mask is a fault: it should be −∞.
FINITE_MASK_LEVEL = -1e6


def monitor(
    structure: Structure, hypers: Hypers, state: State, block: Diagnostics
) -> State:
    """Check the run for divergence if that is due, and look for faults in its task."""

    def sample_values() -> checks.SampleValues:
        return checks.sample_values(
            structure.network,
            state.model.params,
            state.checks.initial_params,
            read=partial(structure.replay_buffer.read, state.replay_buffer),
            indices=check_slots(structure, hypers, state),
        )

    checked = checks.update(
        hypers.measurement.checks,
        hypers.episodic,
        state.checks,
        block,
        sample_values,
        gamma=hypers.gamma,
        steps=state.steps,
        budget_used=episodic.budget_used(hypers.episodic, state.actor),
        done=dqn.status(structure, hypers, state).done,
    )
    state = state._replace(checks=checked)
    if (guard := state.actor.guard) is None:
        return state
    guard = _note_faults(structure, state, guard, block)
    return state._replace(actor=state.actor._replace(guard=guard))


def check_slots(structure: Structure, hypers: Hypers, state: State) -> Array:
    """Return the rows of the replay buffer that a check reads, shape [SAMPLE_SIZE].

    The sample is stratified: it has one transition from each of that many equal
    stretches of the buffer. With no replay, it is the latest SAMPLE_SIZE transitions.
    """
    size, size_bits = checks.SAMPLE_SIZE, checks.SAMPLE_BITS
    key = jax.random.fold_in(dqn.stream(state, jnp.uint32(CHECK_STREAM)), state.steps)
    bits = jax.random.key_data(jax.random.split(key, size // 2)).ravel()
    stretch = jnp.arange(size, dtype=jnp.uint32) << (32 - size_bits)
    stored = _num_recent(hypers, state, without_replay=size)
    ages = randint_from_bits(stored, stretch | (bits >> size_bits))
    return structure.replay_buffer.slots_of(state.steps - 1, ages)


def probe(structure: Structure, hypers: Hypers, state: State) -> dict[str, Array]:
    """Measure the diagnostics that the run's settings ask for."""
    wanted, buffer = structure.probes, structure.replay_buffer
    assert wanted is not None

    def sample(key: Array, count: int) -> Transition:
        stored = _num_recent(hypers, state, without_replay=wanted.interval)
        ages = buffer.uniform_ages(stored, jax.random.bits(key, (count,), jnp.uint32))
        return buffer.read(state.replay_buffer, buffer.slots_of(state.steps - 1, ages))

    def gradient(key: Array) -> Params:
        batch = replay.Batch(sample(key, structure.batch_size))
        return dqn.loss_gradient(structure, hypers, state.model, batch)[0]

    def true_errors() -> dict[str, Array]:
        assert isinstance(structure.env, FiniteMDPEnv)
        assert hypers.measurement.q_star is not None
        q = value_error.q_table(structure.env, q_values)
        return value_error.errors(structure.env.mdp, q, hypers.measurement.q_star)

    q_values = partial(structure.network.q_values, state.model.params)
    return probes.measure(
        wanted,
        structure.network,
        state.model.params,
        jax.random.fold_in(dqn.stream(state, jnp.uint32(PROBE_STREAM)), state.steps),
        percentile=hypers.measurement.percentile,
        sample=sample,
        gradient=gradient,
        evaluate=partial(
            evaluation.evaluate,
            structure.env,
            hypers.episodic,
            q_values,
            gamma=hypers.gamma,
            transform_reward=partial(dqn.clip_reward, hypers),
            episodes=wanted.episodes,
            past_time_limit="overestimation" in wanted.names,
        ),
        true_errors=true_errors,
    )


def _num_recent(hypers: Hypers, state: State, *, without_replay: int) -> Array:
    """Return how many of the latest transitions a measurement samples from."""
    reach = jnp.where(hypers.replay.enabled, hypers.replay.capacity, without_replay)
    return replay.num_stored(state.steps - 1, reach, hypers.replay.n_step)


def _note_faults(
    structure: Structure, state: State, guard: Guard, block: Diagnostics
) -> Guard:
    """Note a block's first non-finite observation, and a finite mask of an action."""
    if structure.env.is_checked:
        # They are read from the buffer, since a test within the step would change how
        # XLA fuses it, and so its rounding.
        buffer = structure.replay_buffer
        stored = buffer.read(state.replay_buffer, lax.rem(block.step, buffer.size))
        seen = jnp.concatenate([stored.obs, stored.next_obs], 1)
        first = (block.active & ~jnp.isfinite(seen).all(1)).argmax()
        fault = faults.check_observations(seen[first])
        guard = guard.note(fault, block.step[first] + 1, block.active[first])
    if isinstance(structure.network, CustomNetwork):
        lowest = state.checks.latest.initial.low
        fault = faults.where(
            lowest < FINITE_MASK_LEVEL, faults.Kind.FINITE_MASK, lowest
        )
        guard = guard.note(fault, state.steps, active=jnp.array(True))
    return guard
