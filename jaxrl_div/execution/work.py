"""The runs that are left to train in each group, and how they are cut into tasks."""

import heapq
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.execution.batch import pad
from jaxrl_div.execution.executors.base import Executor
from jaxrl_div.execution.groups import Group
from jaxrl_div.execution.policy import BatchPolicy
from jaxrl_div.execution.programs import PROGRAMS_KEPT, Program
from jaxrl_div.execution.tasks import Task
from jaxrl_div.store.checkpoints import PADDING, Checkpoint
from jaxrl_div.store.journal import CHECKPOINT, ResumableBatch


class Work(NamedTuple):
    """The runs of one group that are left to train, and the executor that trains them.

    A run is known by its index in the study, which is `cell * num_seeds + seed`.

    Attributes:
        group: The group's cells and settings.
        executor: The executor that trains them.
        program: What is compiled for them. Each task adds its own devices.
        policy: The executor's instructions for their batches.
        max_width: The most runs in one batch.
        run_bytes: The memory that one run needs.
        new_runs: The runs that start from their beginning.
        resumed: The batches that continue from a checkpoint.
    """

    group: Group
    executor: Executor
    program: Program
    policy: BatchPolicy
    max_width: int
    run_bytes: int
    new_runs: np.ndarray
    resumed: list[ResumableBatch]

    @property
    def num_runs(self) -> int:
        """The number of runs, both new and resumed."""
        resumed = sum(int((batch.runs != PADDING).sum()) for batch in self.resumed)
        return len(self.new_runs) + resumed

    @property
    def num_tasks(self) -> int:
        """The number of batches, both new and resumed."""
        return ceil_div(len(self.new_runs), self.max_width) + len(self.resumed)

    @property
    def batch_bytes(self) -> int:
        """The memory that the widest batch needs."""
        sizes = [len(self.new_runs), *(len(batch.runs) for batch in self.resumed)]
        num_runs = min(max(sizes), self.max_width)
        return self.run_bytes * self.executor.padded_width(num_runs, self.max_width)

    def tasks(
        self, seeds: np.ndarray, checkpoint_folder: Path | None
    ) -> Iterator[tuple[float, Task]]:
        """Yield each task, with the fraction of the new batches that come before it."""
        for batch in self.resumed:
            yield 0, self._task(batch.runs, seeds, batch.checkpoint)

        # A batch holds seeds of one cell, which last about as long. Cells take turns,
        # from the last: axes tend to rise in cost, and a long batch should start early.
        starts = np.arange(0, len(self.new_runs), self.max_width)[::-1]
        starts = starts[np.argsort(self.new_runs[starts] % len(seeds), kind="stable")]
        attempt = uuid.uuid4().hex[:8]
        for position, start in enumerate(starts.tolist()):
            runs = self.executor.arrange(self.new_runs[start : start + self.max_width])
            checkpoint = None
            if checkpoint_folder is not None:
                name = CHECKPOINT.replace("*", f"{runs[0]}-{attempt}")
                checkpoint = Checkpoint(checkpoint_folder / name, runs)
            yield position / len(starts), self._task(runs, seeds, checkpoint)

    def _task(
        self, runs: np.ndarray, seeds: np.ndarray, checkpoint: Checkpoint | None
    ) -> Task:
        """Pad a batch to its executor's width, and gather each row's settings."""
        devices = self.executor.batch_devices(len(runs))
        width = self.executor.padded_width(len(runs), self.max_width)
        runs = pad(runs, width)
        if checkpoint is not None:
            checkpoint = checkpoint._replace(runs=pad(checkpoint.runs, width))
        # A row of padding repeats a real run, so that its numbers are ordinary.
        cell, seed = np.divmod(np.where(runs == PADDING, runs.max(), runs), len(seeds))
        take = partial(np.take, indices=np.searchsorted(self.group.cells, cell), axis=0)
        return Task(
            program=self.program._replace(devices=devices),
            policy=self.policy,
            hypers=jax.tree.map(take, self.group.hypers),
            seeds=seeds[seed],
            runs=runs,
            checkpoint=checkpoint,
        )


class Assignment:
    """All the work of one executor, and the resources that it will use.

    Attributes:
        executor: The executor.
        num_tasks: The number of batches that it trains.
        num_workers: The number of worker processes that it starts on this machine.
        peak_bytes: An estimate of the memory that it takes on this machine.
    """

    def __init__(self, executor: Executor, work: list[Work], results_bytes: int):
        batch_bytes = max((each.batch_bytes for each in work), default=0)
        self._work = work
        self.executor = executor
        self.num_tasks = sum(each.num_tasks for each in work)
        self.num_workers = executor.num_workers(
            self.num_tasks, batch_bytes, results_bytes
        )
        self.peak_bytes = executor.peak_bytes(self.num_workers, batch_bytes)

    def describe(self) -> str:
        """Return the platform and how it is used, as `--dry-run` prints them."""
        usage = self.executor.describe(self.num_tasks, self.num_workers)
        return f"{self.executor.platform}, {usage}"

    def tasks(
        self, seeds: Sequence[int], checkpoint_folder: Path | None
    ) -> Iterator[Task]:
        """Yield tasks that cover every run once.

        The groups take turns, so that the estimate of the time left reflects them all.
        Only as many take turns as a process keeps compiled programs for.
        """
        seed_array = np.array(seeds, np.uint32)
        for first in range(0, len(self._work), PROGRAMS_KEPT):
            queues = (
                work.tasks(seed_array, checkpoint_folder)
                for work in self._work[first : first + PROGRAMS_KEPT]
            )
            for _, task in heapq.merge(*queues, key=lambda entry: entry[0]):
                yield task
