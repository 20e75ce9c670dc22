"""Carry out a plan: on this machine's cores, on its accelerators, or on a cluster."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

import jax

from jaxrl_div.errors import warn
from jaxrl_div.execution import batch, memory, programs, stopping, tasks
from jaxrl_div.execution.events import Ended, Event, Notice, Tick
from jaxrl_div.execution.executors import chunks
from jaxrl_div.execution.executors.dask import Cluster
from jaxrl_div.execution.executors.processes import Workers
from jaxrl_div.execution.plan import Plan
from jaxrl_div.execution.progress import Progress
from jaxrl_div.store.finished import WALL, Finished

AHEAD = 3  # tasks that compile while one trains


def run(
    plan: Plan,
    *,
    show_progress: bool,
    checkpoints: Path | None = None,
    stop: Callable[[], bool] = stopping.never,
) -> Generator[Event | None, None, None]:
    """Every event, with None whenever there has been none for a moment."""
    clock = time.perf_counter()
    with (
        memory.explaining_exhaustion(plan.study.settings_type.to_save_memory),
        Progress(plan.num_runs, show=show_progress and bool(plan.work)) as progress,
        closing(_events(plan, plan.tasks(checkpoints), stop)) as events,
    ):
        for event in events:
            if isinstance(event, Finished):
                now = time.perf_counter()
                event.seconds[WALL], clock = now - clock, now
            elif isinstance(event, Notice):
                warn(event.text)
            elif isinstance(event, Ended):
                progress.finish(event.tick)
            progress.tick(event if isinstance(event, Tick) else None)
            yield event


def _events(
    plan: Plan, queue: Iterator[tasks.Task], stop: Callable[[], bool]
) -> Generator[Event | None, None, None]:
    if not plan.work:  # A shard may have no runs.
        return
    if plan.side_by_side:
        with (
            jax.default_device(plan.devices[0]),
            closing(_compiled_early(queue)) as ready,
        ):
            for task in ready:
                if stop():
                    break
                yield from tasks.execute(task, stop)
        return
    client, fresh = plan.placement.client, plan.study.has_plugins
    with Cluster(client, fresh=fresh) if client else Workers(plan.workers) as pool:
        yield from chunks.run(pool, queue, plan.num_tasks, stop)


def _compiled_early(queue: Iterator[tasks.Task]) -> Generator[tasks.Task, None, None]:
    """The same tasks. If one cannot be compiled, that shows when its turn comes."""
    waiting, threads = deque(islice(queue, 1)), ThreadPoolExecutor(AHEAD)
    try:
        while waiting:
            for task in islice(queue, 1 + AHEAD - len(waiting)):
                waiting.append(task)
                inputs = batch.of_lanes(
                    (task.hypers, task.seeds), range(len(task.runs))
                )
                threads.submit(programs.compile_early, task.program, *inputs)
            yield waiting.popleft()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
