"""An outcome for verdicts.py. It is a module so that workers can import it by name."""

import jax.numpy as jnp

from jaxrl_div.learners.dqn import monitoring
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.problems import packing


def with_true_error(structure, hypers, state, record):
    """Return a run's outcome, and the error of its last check's sample against Q*.

    The sample is the check's only if the run's budget ends with a block.
    """
    slots = monitoring.check_slots(structure, hypers, state)
    batch = structure.replay_buffer.read(state.replay_buffer, slots)
    states = packing.from_word(state.replay_buffer.rows[slots, 0])
    q_star = hypers.measurement.q_star
    q = structure.network.q_taken(state.model.params, batch.obs, batch.action)
    return DQN.outcome(structure, hypers, state, record) | {
        "sample_error": jnp.sqrt(jnp.square(q - q_star[states, batch.action]).mean()),
        "sample_mean": q.mean(),
        "true_max": q_star.max(),
        "true_size": abs(q_star).max(),
        "initial_max": state.checks.latest.initial.high,
    }
