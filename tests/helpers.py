"""Short ways to step, train, plan and compile, which many tests share."""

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
    """Scan `jd.dqn.step`, and return the last state and every step's diagnostics."""
    return jax.lax.scan(
        lambda state, _: jd.dqn.step(structure, hypers, state), state, length=steps
    )


def stored_transitions(structure, state, slots):
    """Return the transitions in these slots of the replay buffer."""
    rows = structure.replay_buffer.read(state.replay_buffer, np.asarray(slots))
    return jax.tree.map(np.asarray, rows)


def first_transitions(steps, **settings):
    """Return the transitions that a run with no hidden layer stores at its start."""
    structure, hypers = jd.dqn.configure(steps=steps, **{"hidden": []} | settings)
    state, _ = walk(structure, hypers, jd.dqn.init(structure, hypers, 1), steps)
    return stored_transitions(structure, state, range(steps))


def trained(seeds=1, **settings):
    """Train DQN in this process, and return its measurements and verdicts."""
    out = jd.dqn.train(*jd.dqn.configure(**settings), seeds)
    return jax.device_get(out) | jd.verdicts(out, settings.get("gamma", 0.99))


def compiled_block(task):
    """Return the compiled text of a task's block for one run. Call it in a worker."""
    with loop.numerics(task.program.learner):
        one = jax.tree.map(lambda leaf: leaf[0], (task.hypers, task.seeds))
        return programs.compiled(task.program, *one).advance.as_text()


def in_a_fused_loop(function, arguments):
    """Return a function's result inside a fused loop, and that loop's compiled text.

    Call it in a worker, which has the XLA flags that fuse loops.
    """

    def twice(copies):
        return jax.lax.map(lambda each: function(*each), copies)

    copies = jax.tree.map(lambda x: np.stack([x, x]), arguments)
    program = (
        jax.jit(twice).lower(copies).compile(xla_flags.worker_options(fuse_loop=True))
    )
    return jax.tree.map(lambda x: np.asarray(x[1]), program(copies)), program.as_text()


def planned(study, schedule="cpu", memory=None):
    """Return the plan of a study on the CPU."""
    where = placement.parse(device="cpu", schedule=schedule, memory=memory)
    return plan.make(study, where)
