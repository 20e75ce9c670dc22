"""For verdicts.py. It is a module so that workers can import it by name."""

import jax.numpy as jnp

from jaxrl_div.learners.deep import checks, replay
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.problems import packing


def with_true_error(structure, hypers, state, record):
    """A run's outcome, with its last sample against Q*. Budgets end with a block."""
    slots = checks.sample_slots(structure, hypers, state)
    batch = replay.read(state.memory, slots, structure.env)
    truth = hypers.q_star[packing.from_word(state.memory[slots, 0]), batch.action]
    q = structure.network.q_taken(state.model.params, batch.obs, batch.action)
    return DQN.outcome(structure, hypers, state, record) | {
        "sample_error": jnp.sqrt(jnp.square(q - truth).mean()),
        "sample_mean": q.mean(),
        "true_max": hypers.q_star.max(),
        "true_size": abs(hypers.q_star).max(),
        "initial_max": state.checks.latest.initial.high,
    }
