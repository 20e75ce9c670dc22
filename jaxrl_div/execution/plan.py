"""Decide which runs a command trains, on which executors, and in what batches.

The docstring of the package says how a plan, its work and its tasks fit together.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from jaxrl_div.execution import groups, memory
from jaxrl_div.execution.executors import selection
from jaxrl_div.execution.executors.base import Executor
from jaxrl_div.execution.groups import Group
from jaxrl_div.execution.placement import Placement
from jaxrl_div.execution.programs import Program
from jaxrl_div.execution.tasks import Task
from jaxrl_div.execution.work import Assignment, Work
from jaxrl_div.learners import loop
from jaxrl_div.learners.protocol import Learner
from jaxrl_div.store import columns
from jaxrl_div.store.checkpoints import PADDING
from jaxrl_div.store.journal import ResumableBatch
from jaxrl_div.study_spec.study import Study


@dataclass(frozen=True)
class Plan:
    """The runs that one command has to train, in batches that fit the machine.

    Attributes:
        study: The study that was asked for.
        placement: Where it runs, and which shard of it.
        learner: The functions that train one run.
        executors: The executors that it may use, in order of preference.
        groups: All the study's groups, so that no shape depends on what is left to do.
        layout: The shapes and types of one run's outcome, with room for any group's.
        work: What is left to train, for each group that has any.
    """

    study: Study
    placement: Placement
    learner: Learner
    executors: list[Executor]
    groups: list[Group]
    layout: columns.Layout
    work: list[Work]

    @cached_property
    def assignments(self) -> list[Assignment]:
        """The work of each executor in use.

        A plan with no work has one empty assignment, which `--dry-run` can describe.
        """
        used = dict.fromkeys(work.executor for work in self.work) or self.executors[-1:]
        return [
            Assignment(
                executor,
                [work for work in self.work if work.executor is executor],
                self._results_bytes,
            )
            for executor in used
        ]

    @cached_property
    def fingerprints(self) -> list[str]:
        """The fingerprints of the user's code. The first use traces that code."""
        with loop.numerics(self.learner):
            return groups.fingerprints(self.learner, self.groups)

    @property
    def num_runs(self) -> int:
        """The number of runs that are left to train."""
        return sum(work.num_runs for work in self.work)

    @property
    def num_workers(self) -> int:
        """The most worker processes that run on this machine at once."""
        return max(assignment.num_workers for assignment in self.assignments)

    @property
    def stores_at_once(self) -> bool:
        """Whether finished runs must be written to disk as soon as they arrive."""
        return any(each.executor.stores_at_once for each in self.assignments)

    @property
    def memory_bytes(self) -> int:
        """An estimate of the peak memory, over this machine's processes and devices."""
        training = max(assignment.peak_bytes for assignment in self.assignments)
        return memory.PARENT_BYTES + training + self._results_bytes

    @property
    def is_large(self) -> bool:
        """Whether the study's results are too large to be held in memory."""
        return columns.is_large(self.layout, self.study.num_runs)

    @property
    def disk_bytes(self) -> int:
        """An estimate of the peak disk space, without checkpoints."""
        journal_bytes = self.num_runs * columns.row_bytes(self.layout)
        if self.is_large and self.placement.is_sharded:
            return journal_bytes  # Such a shard writes no results file.
        return journal_bytes + columns.bytes_on_disk(self.layout, self.study.num_runs)

    def tasks(self, checkpoint_folder: Path | None = None) -> Iterator[Task]:
        """Yield the tasks of all the executors, in the order in which they start."""
        for assignment in self.assignments:
            yield from assignment.tasks(self.study.seed_list, checkpoint_folder)

    @property
    def _results_bytes(self) -> int:
        return columns.bytes_in_memory(self.layout, self.study.num_runs)


def make(
    study: Study,
    placement: Placement,
    *,
    stored: np.ndarray | None = None,
    unfinished: Sequence[ResumableBatch] = (),
    learner: Learner | None = None,
) -> Plan:
    """Group a study's runs and fit them to the machine. Nothing is compiled.

    Args:
        study: The study to plan.
        placement: Where it runs, and which shard of it.
        stored: Whether each of the study's runs is stored already.
        unfinished: Checkpoints to continue from, the most advanced first.
        learner: A learner to use in place of the study's own.

    Raises:
        StudyError: If the device is missing, or a batch or the results cannot fit.
    """
    learner = learner or study.spec.load()
    executors = selection.select_executors(
        placement, x64=learner.x64, has_plugins=study.has_plugins
    )
    free_bytes = {executor: executor.free_bytes() for executor in executors}
    is_needed = placement.in_shard(study.num_runs)
    if stored is not None:
        is_needed &= ~stored

    layouts, work = [], []
    with loop.numerics(learner):
        all_groups = list(groups.group_cells(learner, study.cells))
        for group in all_groups:
            executor = next(
                e for e in executors if e.supports(learner, group.structure)
            )
            tuning = learner.tuning(group.structure)
            block_length = executor.block_length(tuning)
            run_bytes, layout = groups.measure_run(learner, group, block_length)
            layouts.append(layout)
            runs = _run_indices(group, len(study.seed_list))
            if not is_needed[runs].any():
                continue

            free, limit = free_bytes[executor], placement.memory
            _check_batch_fits(study, executor.min_width(tuning), run_bytes, free, limit)
            max_width = executor.max_width(tuning, run_bytes, min(free, limit or free))
            policy = executor.batch_policy(tuning)
            resumable = [
                batch
                for batch in unfinished
                if json.loads(batch.header.origin)["schedule"] == policy.schedule
                and executor.can_resume(len(batch.runs), max_width)
            ]
            resumed = _claim_checkpoints(resumable, runs, is_needed)
            options = tuple(executor.compiler_options(tuning).items())
            work.append(
                Work(
                    group=group,
                    executor=executor,
                    program=Program(learner, group.structure, block_length, options),
                    policy=policy,
                    max_width=max_width,
                    run_bytes=run_bytes,
                    new_runs=runs[is_needed[runs]],
                    resumed=resumed,
                )
            )

    layout = columns.merge_layouts(layouts)
    memory.check_fits(
        "the results need",
        columns.bytes_in_memory(layout, study.num_runs),
        free=memory.free_in_this_process(),
        advice="Split the study.",
    )
    return Plan(study, placement, learner, executors, all_groups, layout, work)


def _run_indices(group: Group, num_seeds: int) -> np.ndarray:
    """Return the indices in the study of all the group's runs."""
    return np.add.outer(num_seeds * np.array(group.cells), np.arange(num_seeds)).ravel()


def _check_batch_fits(
    study: Study, width: int, run_bytes: int, free: int, limit: int | None
) -> None:
    memory.check_fits(
        "one run needs" if width == 1 else f"a batch of {width} runs needs",
        width * run_bytes,
        free=free,
        limit=limit,
        advice=study.settings_type.memory_advice,
    )


def _claim_checkpoints(
    candidates: Sequence[ResumableBatch], group_runs: np.ndarray, is_needed: np.ndarray
) -> list[ResumableBatch]:
    """Return the checkpoints that lie within a group and hold a run that is needed.

    Their runs are cleared in `is_needed`, so that they do not also start again.
    """
    claimed = []
    for batch in candidates:
        runs = batch.runs[batch.runs != PADDING]
        if is_needed[runs].any() and np.isin(runs, group_runs).all():
            is_needed[runs] = False
            claimed.append(batch)
    return claimed
