"""Train one batch of runs, in whichever process its executor has sent it to."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxrl_div.execution.batch import Batch
from jaxrl_div.execution.events import Event, Notice, TaskEnded
from jaxrl_div.execution.pacing import Pacer
from jaxrl_div.execution.policy import BatchPolicy
from jaxrl_div.execution.programs import Program
from jaxrl_div.learners import loop
from jaxrl_div.store import checkpoints, disk
from jaxrl_div.store.checkpoints import Checkpoint

TICK_SECONDS = 0.2  # The least time between two reports of progress.
# Each pair is the first interval, and the longest that it grows to.
CHECKPOINT_SECONDS = 2, 300
COLLECT_SECONDS = 1, 30
DISK_BYTES_PER_SECOND = 200e6  # This guess serves until a checkpoint has been timed.


class Task(NamedTuple):
    """Everything that is needed to train one batch of W rows.

    Attributes:
        program: What to compile.
        policy: What to do between blocks.
        hypers: The traced settings of each row, with leaves of shape [W, ...].
        seeds: The seed of each row, shape [W].
        runs: The index in the study of each row's run, or PADDING, shape [W].
        checkpoint: The file to continue from if it exists, and to save to.
    """

    program: Program
    policy: BatchPolicy
    hypers: Any
    seeds: np.ndarray
    runs: np.ndarray
    checkpoint: Checkpoint | None = None


def execute(task: Task, should_stop: Callable[[], bool]) -> Iterator[Event]:
    """Train a batch block by block and yield its events, until it ends or must stop."""
    policy, checkpoint = task.policy, task.checkpoint
    with loop.numerics(task.program.learner):
        batch = Batch(task.program, policy, task.hypers, task.seeds, task.runs)
        if checkpoint and checkpoint.path.exists():
            yield from _restore(batch, checkpoint)
        if checkpoint and policy.record_members and batch.next_step == 0:
            yield from _save(batch, checkpoint)
        batch.begin()

        saving = Pacer(*CHECKPOINT_SECONDS, cost=batch.nbytes / DISK_BYTES_PER_SECOND)
        collecting = Pacer(*COLLECT_SECONDS)
        ticked_at = time.monotonic()
        while batch.advance():
            if batch.should_compact:
                yield from batch.collect_finished()
                batch.compact()
            if time.monotonic() - ticked_at < TICK_SECONDS:
                continue
            yield batch.tick()
            is_stopping = should_stop()
            if policy.collect_early and (is_stopping or collecting.is_due):
                with collecting.timed():
                    yield from batch.collect_finished()
            if checkpoint and (is_stopping or saving.is_due):
                with saving.timed():
                    yield from _save(batch, checkpoint)
            if is_stopping:
                yield TaskEnded(batch.tick(), obsolete_checkpoint=None)
                return
            ticked_at = time.monotonic()
        yield from batch.collect_finished()
    obsolete = checkpoint.path if checkpoint and checkpoint.path.exists() else None
    yield TaskEnded(batch.tick(), obsolete_checkpoint=obsolete)


def _restore(batch: Batch, checkpoint: Checkpoint) -> Iterator[Notice]:
    """Load a checkpoint into the batch, or yield a notice of why it cannot be used."""
    try:
        batch.restore(checkpoint.path)
    except disk.DamagedArchive:
        reason = "is damaged"
    except checkpoints.IncompatibleCheckpoint:
        reason = "was made with other versions, or for arrays of other sizes"
    else:
        return
    yield Notice(f"the checkpoint {checkpoint.path} {reason}. Its runs start again.")


def _save(batch: Batch, checkpoint: Checkpoint) -> Iterator[Notice]:
    """Write a checkpoint, or yield a notice of why it could not be written."""
    try:
        batch.save(checkpoint)
    except OSError as error:
        yield Notice(f"{error} Training goes on without that checkpoint.")
