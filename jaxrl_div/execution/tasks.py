"""A task is one batch of runs. Executing it is the same on every schedule."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxrl_div.execution.batch import Batch
from jaxrl_div.execution.events import Ended, Event, Notice
from jaxrl_div.execution.pacing import Pacer
from jaxrl_div.execution.programs import Program
from jaxrl_div.learners import loop
from jaxrl_div.store import checkpoints, disk
from jaxrl_div.store.checkpoints import Checkpoint

TICK_SECONDS = 0.2
CHECKPOINT_SECONDS = 2, 300  # the first interval, and the longest that it grows to
COLLECT_SECONDS = 1, 30
DISK_SPEED = 200e6  # bytes a second, until a checkpoint has been timed


class Task(NamedTuple):
    program: Program
    hypers: Any  # leaves [lanes, ...]
    seeds: np.ndarray  # [lanes]
    runs: np.ndarray  # [lanes], positions in the study, or PADDING
    checkpoint: Checkpoint | None = None  # to go on from if it exists, and to write


def execute(task: Task, stopping: Callable[[], bool]) -> Iterator[Event]:
    """Train a batch block by block, to its end or until it is told to stop."""
    program, checkpoint = task.program, task.checkpoint
    with loop.numerics(program.learner):
        batch = Batch(program, task.hypers, task.seeds, task.runs)
        if checkpoint and checkpoint.path.exists():
            yield from _restore(batch, checkpoint)
        if checkpoint and program.devices and not batch.start:
            # Its width decides its rounding, so a second attempt must have these lanes.
            yield from _save(batch, checkpoint)
        batch.begin()

        saving = Pacer(*CHECKPOINT_SECONDS, cost=batch.nbytes / DISK_SPEED)
        collecting, ticked = Pacer(*COLLECT_SECONDS), time.monotonic()
        while batch.advance():
            if batch.is_sparse:
                yield from batch.collect()
                batch.compact()
            if time.monotonic() - ticked < TICK_SECONDS:
                continue
            yield batch.tick()
            stop = stopping()
            if program.devices and (stop or collecting.due):
                with collecting.timed():
                    yield from batch.collect()
            if checkpoint and (stop or saving.due):
                with saving.timed():
                    yield from _save(batch, checkpoint)
            if stop:
                yield Ended(batch.tick(), None)
                return
            ticked = time.monotonic()
        yield from batch.collect()
    spent = checkpoint.path if checkpoint and checkpoint.path.exists() else None
    yield Ended(batch.tick(), spent)


def _restore(batch: Batch, checkpoint: Checkpoint) -> Iterator[Notice]:
    try:
        return batch.restore(checkpoint.path)
    except disk.Damaged:
        fault = "is damaged"
    except checkpoints.IncompatibleCheckpoint:
        fault = "was made with other versions, or for arrays of other sizes"
    yield Notice(f"the checkpoint {checkpoint.path} {fault}. Its runs start again.")


def _save(batch: Batch, checkpoint: Checkpoint) -> Iterator[Notice]:
    try:
        batch.save(checkpoint)
    except OSError as error:
        yield Notice(f"{error} Training goes on without that checkpoint.")
