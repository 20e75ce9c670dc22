from functools import partial

import jax
import numpy as np

import jaxrl_div as jd
from jaxrl_div.learners import loop
from jaxrl_div.learners.dqn import replay
from jaxrl_div.sweep import placement, plan, programs, xla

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
    rows = replay.read(state.memory, np.asarray(slots), structure.env)
    return jax.tree.map(np.asarray, rows)


def compiled_block(task):
    """The text of a task's `advance`, for a width of 1. Call it in a worker."""
    with loop.numerics(task.program.learner):
        one = jax.tree.map(lambda leaf: leaf[0], (task.hypers, task.seeds))
        return programs.compiled(task.program, *one).advance.as_text()


def in_a_fused_loop(function, arguments):
    """Its result there, and the compiled text. Call it in a worker."""

    def twice(copies):
        return jax.lax.map(lambda each: function(*each), copies)

    copies = jax.tree.map(lambda x: np.stack([x, x]), arguments)
    program = jax.jit(twice).lower(copies).compile(xla.worker_options(fuse_loop=True))
    return jax.tree.map(lambda x: np.asarray(x[1]), program(copies)), program.as_text()


def planned(study, schedule="cpu", memory=None):
    return plan.make(study, placement.parse("cpu", schedule, memory, None, None))
