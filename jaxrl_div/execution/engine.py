"""Carry out a plan, and show its progress."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

from jaxrl_div.errors import warn
from jaxrl_div.execution import memory, stopping
from jaxrl_div.execution.events import Event, Notice, TaskEnded, Tick
from jaxrl_div.execution.plan import Plan
from jaxrl_div.execution.progress import Progress
from jaxrl_div.store.finished import WALL, FinishedBatch


def run(
    plan: Plan,
    *,
    show_progress: bool,
    checkpoint_folder: Path | None = None,
    should_stop: Callable[[], bool] = stopping.never,
) -> Generator[Event | None, None, None]:
    """Train a plan's runs and yield every event, or None while waiting for workers.

    Args:
        plan: The runs to train, and the executors that train them.
        show_progress: Whether to show progress on standard error.
        checkpoint_folder: Where to save unfinished batches. By default none are saved.
        should_stop: It is polled during training. Once it returns True, the batches
            that are under way save their checkpoints, and no others start.
    """
    last_finished_at = time.perf_counter()
    with (
        memory.explaining_exhaustion(plan.study.settings_type.memory_advice),
        Progress(plan.num_runs, show=show_progress and bool(plan.work)) as progress,
        closing(_run_executors(plan, checkpoint_folder, should_stop)) as events,
    ):
        for event in events:
            if isinstance(event, FinishedBatch):
                now = time.perf_counter()
                event.seconds[WALL] = now - last_finished_at
                last_finished_at = now
            elif isinstance(event, Notice):
                warn(event.text)
            elif isinstance(event, Tick):
                progress.update_task(event)
            elif isinstance(event, TaskEnded):
                progress.end_task(event.tick)
            progress.refresh()
            yield event


def _run_executors(
    plan: Plan, checkpoint_folder: Path | None, should_stop: Callable[[], bool]
) -> Generator[Event | None, None, None]:
    """Let each executor in turn train the groups that are assigned to it."""
    if not plan.work:  # A shard may have no runs.
        return
    for assignment in plan.assignments:
        yield from assignment.executor.run(
            assignment.tasks(plan.study.seed_list, checkpoint_folder),
            assignment.num_tasks,
            assignment.num_workers,
            should_stop,
        )
