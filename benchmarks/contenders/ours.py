"""jaxrl_div, through `jd.run` or the pure functions. Each is timed from the outside."""

import time

from protocol import serve


def through_run(study):
    import jax.numpy as jnp

    import jaxrl_div as jd

    jnp.ones(3).sum()  # as in a notebook, JAX has started, with no flags of ours
    first = jd.run(study, progress=False)

    def train():
        return int(jd.run(study, progress=False).updates.sum())

    return train, first.compile_seconds / max(first.workers, 1)


def through_train(study, schedule):
    import jaxrl_div as jd

    structure, hypers = jd.dqn.configure(**study.settings)

    def train():
        found = jd.dqn.train(structure, hypers, study.seed_list, schedule=schedule)
        return int(found["updates"].sum())

    return train, first_call_extra(train)


def through_loop(study, schedule):
    """The linear learners have no public pure function. This is the one they run."""
    import jax
    import numpy as np

    from jaxrl_div.execution import groups
    from jaxrl_div.learners import loop, schedules

    learner, seeds = study.spec.load(), np.uint32(study.seed_list)
    side_by_side = schedules.side_by_side(schedule, jax.default_backend())
    pure = jax.jit(loop.train, static_argnums=(0, 1), static_argnames="vectorized")
    with loop.numerics(learner):
        found = list(groups.group_cells(learner, study.cells))

    def train_group(cells, structure, hypers):
        hypers = jax.tree.map(lambda leaf: leaf.repeat(len(seeds), 0), hypers)
        runs = hypers, np.tile(seeds, len(cells))
        with loop.numerics(learner):
            _, outcome = pure(learner, structure, *runs, vectorized=side_by_side)
            return int(outcome["updates"].sum())

    def train():
        return sum(train_group(*group) for group in found)

    return train, first_call_extra(train)


def first_call_extra(function):
    clock = [time.perf_counter()]
    for _ in range(2):
        function()
        clock.append(time.perf_counter())
    return (clock[1] - clock[0]) - (clock[2] - clock[1])


def prepare(study, pure=False, schedule=None):
    import jaxrl_div as jd

    study = jd.Study(**study)
    if not pure:
        return through_run(study)
    return (through_train if study.kind == "dqn" else through_loop)(study, schedule)


serve(prepare)
