"""This project, through `jd.run` or the pure functions. Whole calls are timed."""

import time

from protocol import serve


def prepare_run(study):
    """Prepare to time `jd.run`. A first call starts the workers and compiles."""
    import jax.numpy as jnp

    import jaxrl_div as jd

    jnp.ones(3).sum()  # This starts JAX without our flags, as a notebook would.
    first = jd.run(study, progress=False)

    def train():
        return int(jd.run(study, progress=False).updates.sum())

    return train, first.compile_seconds / max(first.workers, 1)


def prepare_pure_dqn(study, schedule):
    """Prepare to time `jd.dqn.train`."""
    import jaxrl_div as jd

    structure, hypers = jd.dqn.configure(**study.settings)

    def train():
        results = jd.dqn.train(structure, hypers, study.seed_list, schedule=schedule)
        return int(results["updates"].sum())

    return train, compile_seconds_of(train)


def prepare_pure_loop(study, schedule):
    """Prepare to time the loop of a linear learner, which has no public function."""
    import jax
    import numpy as np

    from jaxrl_div.execution import groups
    from jaxrl_div.learners import loop, schedules

    learner, seeds = study.spec.load(), np.uint32(study.seed_list)
    vectorized = schedules.is_vectorized(schedule, jax.default_backend())
    pure = jax.jit(loop.train, static_argnums=(0, 1), static_argnames="vectorized")
    with loop.numerics(learner):
        all_groups = list(groups.group_cells(learner, study.cells))

    def train_group(cells, structure, hypers):
        hypers = jax.tree.map(lambda leaf: leaf.repeat(len(seeds), 0), hypers)
        runs = hypers, np.tile(seeds, len(cells))
        with loop.numerics(learner):
            _, outcome = pure(learner, structure, *runs, vectorized=vectorized)
            return int(outcome["updates"].sum())

    def train():
        return sum(train_group(*group) for group in all_groups)

    return train, compile_seconds_of(train)


def compile_seconds_of(function):
    """Return how much longer a function's first call takes than its second."""
    times = [time.perf_counter()]
    for _ in range(2):
        function()
        times.append(time.perf_counter())
    return (times[1] - times[0]) - (times[2] - times[1])


def prepare(study, pure=False, schedule=None):
    """Prepare a study, given as the keyword arguments of `jd.Study`."""
    import jaxrl_div as jd

    study = jd.Study(**study)
    if not pure:
        return prepare_run(study)
    if study.kind == "dqn":
        return prepare_pure_dqn(study, schedule)
    return prepare_pure_loop(study, schedule)


serve(prepare)
