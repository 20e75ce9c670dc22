from functools import partial

import jax
import numpy as np

import jaxrl_div as jd
from jaxrl_div.learners.dqn import replay

AGENTS = {
    "vanilla": {"replay": False, "target_network": False},
    "memory": {"replay": True, "target_network": False},
    "target": {"replay": False, "target_network": True},
    "both": {"replay": True, "target_network": True},
}


@partial(jax.jit, static_argnums=(0, 3))
def walk(structure, hypers, state, steps):
    """A loop of one's own: the last state, and every step's diagnostics."""
    return jax.lax.scan(
        lambda state, _: jd.dqn.step(structure, hypers, state), state, length=steps
    )


def stored_transitions(structure, state, slots):
    rows = replay.read(state.memory, np.asarray(slots), structure.env.obs_size)
    return jax.tree.map(np.asarray, rows)
