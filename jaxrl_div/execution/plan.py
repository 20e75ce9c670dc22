"""The runs that a command has to do, in batches that fit the machine."""

import heapq
import json
import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxrl_div.execution import groups, hardware, memory
from jaxrl_div.execution.executors import processes
from jaxrl_div.execution.groups import Group
from jaxrl_div.execution.placement import Placement
from jaxrl_div.execution.programs import PROGRAMS_KEPT, Program
from jaxrl_div.execution.tasks import Task
from jaxrl_div.learners import loop
from jaxrl_div.learners.protocol import Learner
from jaxrl_div.store import columns
from jaxrl_div.store.checkpoints import PADDING, Checkpoint
from jaxrl_div.store.journal import CHECKPOINT, Unfinished
from jaxrl_div.study_spec.study import Study


class Work(NamedTuple):
    """What is left to do of a group."""

    group: Group
    program: Program
    width: int  # the most runs in a batch
    run_bytes: int
    runs: np.ndarray  # positions in the study, to start from their beginning
    resumed: list[Unfinished]

    @property
    def num_tasks(self) -> int:
        return len(self.resumed) + math.ceil(len(self.runs) / self.width)

    @property
    def batch_bytes(self) -> int:
        widest = max([len(self.runs), *(len(each.runs) for each in self.resumed)])
        lanes = min(widest, self.width) if self.program.devices else self.width
        return lanes * self.run_bytes


@dataclass(frozen=True)
class Plan:
    study: Study
    placement: Placement
    learner: Learner
    devices: tuple[jax.Device, ...]
    side_by_side: bool  # the accelerator schedule, which runs in this process
    groups: list[Group]  # all of the study's, so that no shape depends on what is left
    layout: columns.Layout  # of one run's outcome, with room for any group's
    work: list[Work]

    @cached_property
    def fingerprints(self) -> list[str]:
        with loop.numerics(self.learner):
            return groups.fingerprints(self.learner, self.groups)

    @property
    def num_runs(self) -> int:
        resumed = (each.runs for work in self.work for each in work.resumed)
        fresh = sum(len(work.runs) for work in self.work)
        return fresh + sum(int((runs != PADDING).sum()) for runs in resumed)

    @property
    def num_tasks(self) -> int:
        return sum(work.num_tasks for work in self.work)

    @cached_property
    def workers(self) -> int:
        """On this machine. There is one, even if the limit leaves no room for JAX."""
        if self.side_by_side or self.placement.client or not self.work:
            return 0
        room = memory.for_workers(self.placement.memory) - self._results_in_memory
        fitting = room // (memory.of_a_worker() + self._batch_bytes)
        wanted = processes.most(self.placement.workers)
        return max(min(wanted, self.num_tasks, fitting), 1)

    @property
    def memory_bytes(self) -> int:
        """An estimate of the peak, over this machine's processes and devices."""
        trainers = 1 if self.side_by_side else self.workers
        each = self._batch_bytes + memory.of_a_worker() // (1 + self.side_by_side)
        return memory.PARENT_BYTES + trainers * each + self._results_in_memory

    @property
    def is_large(self) -> bool:
        return columns.is_large(self.layout, self.study.num_runs)

    @property
    def disk_bytes(self) -> int:
        """An estimate of the peak, without checkpoints."""
        pieces = self.num_runs * columns.row_bytes(self.layout)
        if self.is_large and self.placement.shard != (1, 1):
            return pieces
        return pieces + columns.bytes_on_disk(self.layout, self.study.num_runs)

    def tasks(self, checkpoints: Path | None = None) -> Iterator[Task]:
        """Every run once. Groups take turns, so that time left is judged fairly."""
        for first in range(0, len(self.work), PROGRAMS_KEPT):
            some = self.work[first : first + PROGRAMS_KEPT]
            queues = (self._tasks_of(work, checkpoints) for work in some)
            for _, task in heapq.merge(*queues, key=lambda entry: entry[0]):
                yield task

    @property
    def _batch_bytes(self) -> int:
        return max((work.batch_bytes for work in self.work), default=0)

    @property
    def _results_in_memory(self) -> int:
        return columns.bytes_in_memory(self.layout, self.study.num_runs)

    def _tasks_of(self, work: Work, home: Path | None) -> Iterator[tuple[float, Task]]:
        """The group's batches, each after the share of the group that precedes it."""
        seeds = np.array(self.study.seed_list, np.uint32)
        cells = np.array(work.group.cells)

        def task(runs: np.ndarray, path: Path | None, filed: np.ndarray) -> Task:
            devices = work.program.devices[: len(runs)]
            lanes = _padded(len(runs), len(devices) or work.width)
            runs, filed = (_pad(each, lanes) for each in (runs, filed))
            # A padding lane repeats some run, so that its numbers are ordinary.
            cell, seed = np.divmod(np.where(runs < 0, runs.max(), runs), len(seeds))
            take = partial(np.take, indices=np.searchsorted(cells, cell), axis=0)
            return Task(
                work.program._replace(devices=devices),
                jax.tree.map(take, work.group.hypers),
                seeds[seed],
                runs,
                Checkpoint(path, filed) if path else None,
            )

        for each in work.resumed:
            yield 0, task(each.runs, *each.checkpoint)
        # A batch holds seeds of one cell, which last about as long. Cells take turns,
        # from the last: axes tend to rise in cost, and a long batch should start early.
        firsts = np.arange(0, len(work.runs), work.width)[::-1]
        firsts = firsts[np.argsort(work.runs[firsts] % len(seeds), kind="stable")]
        attempt = uuid.uuid4().hex[:8]
        for position, first in enumerate(firsts.tolist()):
            runs = work.runs[first : first + work.width]
            path = home and home / CHECKPOINT.replace("*", f"{runs[0]}-{attempt}")
            if (count := min(len(work.program.devices), len(runs))) > 1:
                # Dealt like cards, so that each device has its part of every cell.
                runs = (
                    _pad(runs, _padded(len(runs), count)).reshape(-1, count).T.ravel()
                )
            yield position / len(firsts), task(runs, path, runs)


def make(
    study: Study,
    placement: Placement,
    *,
    stored: np.ndarray | None = None,
    unfinished: Sequence[Unfinished] = (),
    learner: Learner | None = None,
) -> Plan:
    """Group the runs and fit them to the machine, or refuse. Nothing is compiled.

    Args:
        stored: Whether each run is there already.
        unfinished: Checkpoints to go on from, the most advanced first.
        learner: Stands in for the study's own.
    """
    learner = learner or study.spec.load()
    devices, side_by_side = hardware.find(placement, x64=learner.x64)
    wanted = placement.share(study.num_runs) & (True if stored is None else ~stored)
    free, limit = (
        hardware.free_bytes(placement, devices, side_by_side),
        placement.memory,
    )
    seeds, layouts, work = len(study.seed_list), [], []
    with loop.numerics(learner):
        found = list(groups.group_cells(learner, study.cells))
        for group in found:
            tuning = learner.tuning(group.structure)
            block = tuning.accelerator_block if side_by_side else tuning.cpu_block
            run_bytes, layout = groups.size(learner, group, block)
            layouts.append(layout)
            runs = np.add.outer(seeds * np.array(group.cells), np.arange(seeds)).ravel()
            if not wanted[runs].any():
                continue

            width = 1 if side_by_side else tuning.cpu_width
            subject = (
                "one run needs" if width == 1 else f"a batch of {width} runs needs"
            )
            advice = study.settings_type.to_save_memory
            memory.check(subject, width * run_bytes, free, limit, advice)
            if side_by_side:
                width = hardware.wave(run_bytes, min(free, limit or free), len(devices))
            program = Program(learner, group.structure, block, devices * side_by_side)
            resumed = (
                []
                if placement.client
                else _usable(unfinished, program, width, runs, wanted)
            )
            work.append(
                Work(group, program, width, run_bytes, runs[wanted[runs]], resumed)
            )

    layout = columns.merge_layouts(layouts)
    held = columns.bytes_in_memory(layout, study.num_runs)
    memory.check("the results need", held, memory.free_here(), None, "Split the study.")
    return Plan(study, placement, learner, devices, side_by_side, found, layout, work)


def _usable(
    unfinished: Sequence[Unfinished],
    program: Program,
    width: int,
    members: np.ndarray,
    wanted: np.ndarray,
) -> list[Unfinished]:
    """The checkpoints that suit this group. Their runs are struck from `wanted`."""
    usable = []
    for each in unfinished:
        runs = each.runs[each.runs != PADDING]
        # Free memory varies a little, and a wave leaves more than that unused.
        fits = len(each.runs) <= (1.25 * width if program.devices else width)
        suits = json.loads(each.saved.origin)["schedule"] == program.schedule
        if fits and suits and wanted[runs].any() and np.isin(runs, members).all():
            wanted[runs] = False
            usable.append(each)
    return usable


def _padded(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def _pad(runs: np.ndarray, lanes: int) -> np.ndarray:
    return np.append(runs, [PADDING] * (lanes - len(runs))).astype(int)
