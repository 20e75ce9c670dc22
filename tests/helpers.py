from functools import partial

import jax
import numpy as np

import jaxrl_div as jd
from jaxrl_div.execution import placement, plan, programs, xla_flags
from jaxrl_div.learners import loop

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
    rows = structure.replay_buffer.read(state.replay_buffer, np.asarray(slots))
    return jax.tree.map(np.asarray, rows)


def first_transitions(steps, **settings):
    """What a linear network's run stores in its first steps."""
    structure, hypers = jd.dqn.configure(steps=steps, **{"hidden": []} | settings)
    state, _ = walk(structure, hypers, jd.dqn.init(structure, hypers, 1), steps)
    return stored_transitions(structure, state, range(steps))


def trained(seeds=1, **settings):
    """The measurements and verdicts of DQN runs in this process."""
    out = jd.dqn.train(*jd.dqn.configure(**settings), seeds)
    return jax.device_get(out) | jd.verdicts(out, settings.get("gamma", 0.99))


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
    program = (
        jax.jit(twice).lower(copies).compile(xla_flags.worker_options(fuse_loop=True))
    )
    return jax.tree.map(lambda x: np.asarray(x[1]), program(copies)), program.as_text()


def planned(study, schedule="cpu", memory=None):
    return plan.make(study, placement.parse("cpu", schedule, memory, None, None))
