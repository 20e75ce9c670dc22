"""The state of a batch of runs while it trains.

Each run is one *row* of the batch, which is one index along the leading axis of all
its arrays. Rows of padding fill a batch up to the width that its executor needs.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_div.execution import groups, programs
from jaxrl_div.execution.events import Tick
from jaxrl_div.execution.policy import BatchPolicy
from jaxrl_div.execution.programs import SHARDED, Program
from jaxrl_div.problems import faults
from jaxrl_div.store import checkpoints, provenance
from jaxrl_div.store.checkpoints import PADDING, Checkpoint, CheckpointHeader
from jaxrl_div.store.finished import COMPILING, SECONDS, TRAINING, FinishedBatch


def pad(runs: np.ndarray, width: int) -> np.ndarray:
    """Return the indices of some runs, followed by PADDING up to `width`."""
    return np.append(runs, [PADDING] * (width - len(runs))).astype(int)


def take_rows(tree: Any, rows: Any) -> Any:
    """Return these rows of every leaf. A batch of one row loses its leading axis."""
    return jax.tree.map(lambda leaf: leaf[rows if len(rows) > 1 else 0], tree)


class Batch:
    """The runs of one task, on their devices.

    Finished rows may be dropped from the devices. The arrays on the host keep an entry
    for every row of the task, so a row's number never changes.

    Attributes:
        next_step: The number of the first step of the next block.
    """

    def __init__(
        self,
        program: Program,
        policy: BatchPolicy,
        hypers: Any,
        seeds: np.ndarray,
        runs: np.ndarray,
    ) -> None:
        self._program, self._policy = program, policy
        self._inputs, self._runs = (hypers, seeds), runs
        self._rows = np.arange(len(runs))  # These rows are still on the devices.
        self._uncollected = runs != PADDING
        self._done = runs == PADDING
        self._updates = np.zeros(len(runs), np.int64)
        self._restored_updates = np.zeros(len(runs), np.int64)
        self._wasted_steps = 0  # Rows have taken this many steps after their end.
        self._carry: Any = None
        self._status: Any = None
        self._functions: Any = None
        self.next_step = 0

        kinds = {d.device_kind for d in program.devices if d.platform != "cpu"}
        self._origin = provenance.current(policy.schedule, ", ".join(sorted(kinds)))
        self._seconds, self._clock = np.zeros(len(SECONDS)), time.perf_counter()
        self._compile()

    @property
    def nbytes(self) -> int:
        """The size of the arrays that a checkpoint would hold."""
        return groups.nbytes(self._carry)

    def begin(self) -> None:
        """Initialise the runs, unless they have been restored from a checkpoint."""
        if self._carry is None:
            self._carry = self._functions.begin(self._hypers, self._seeds)

    def advance(self) -> bool:
        """Take one block of steps, and return whether any run is still unfinished."""
        self._carry, self._status = self._functions.advance(
            self._hypers, self._carry, np.int32(self.next_step)
        )
        if self._status.fault is not None:
            faults.raise_any(self._status.fault, self._seeds)
        block_length = self._program.block_length
        self.next_step += block_length
        self._done[self._rows] |= np.asarray(self._status.done)
        self._wasted_steps += block_length * int(self._done[self._rows].sum())
        return not self._done.all()

    def tick(self) -> Tick:
        """Return a report of the batch's progress, which leaves out the padding."""
        self._fetch_updates()
        progress = self._done.astype(float)
        if self._status is not None:
            progress[self._rows] = self._status.fraction
        is_run = self._runs != PADDING
        return Tick(
            task_id=int(self._runs.max()),  # No run is in two tasks, so this is unique.
            runs_done=int(self._done[is_run].sum()),
            progress=float(progress[is_run].sum()),
            updates=int((self._updates - self._restored_updates)[is_run].sum()),
        )

    def collect_finished(self) -> Iterator[FinishedBatch]:
        """Yield the results of the runs that have ended since the last call, if any."""
        is_new = (self._done & self._uncollected)[self._rows]
        if not is_new.any():
            return
        outcome = self._functions.finish(self._hypers, self._carry)
        # A lone run has no batch axis, so its results are given one.
        index = is_new if self._seeds.ndim else np.newaxis
        outcome = {name: np.asarray(values)[index] for name, values in outcome.items()}
        rows = self._rows[is_new]
        self._uncollected[rows] = False
        self._charge_time(TRAINING)
        seconds, self._seconds = self._seconds, np.zeros(len(SECONDS))
        yield FinishedBatch(self._runs[rows], outcome, self._origin, seconds)

    @property
    def should_compact(self) -> bool:
        """Whether every device could drop half its rows, and the policy says to."""
        if self._policy.compact_after is None:
            return False
        if self._wasted_steps < self._policy.compact_after * len(self._program.devices):
            return False
        return 2 * self._positions_to_keep().size <= len(self._rows)

    def compact(self) -> None:
        """Drop finished rows, which must have been collected. No run changes device."""
        positions, program = self._positions_to_keep(), self._program
        self._fetch_updates()

        def take(carry: Any, index: Any) -> Any:
            return jax.tree.map(lambda leaf: leaf[index], carry)

        take_on_each_device = program.shard_map(take, SHARDED, SHARDED)
        self._carry = jax.jit(take_on_each_device, out_shardings=program.sharding)(
            self._carry, positions.ravel()
        )
        rows_by_device = self._rows.reshape(len(positions), -1)
        self._rows = np.take_along_axis(rows_by_device, positions, axis=1).ravel()
        self._wasted_steps = 0
        self._compile()

    def save(self, checkpoint: Checkpoint) -> None:
        """Write the rows that are still on the devices to a checkpoint."""
        self._fetch_updates()
        self._charge_time(TRAINING)
        header = CheckpointHeader(
            origin=self._origin,
            start=self.next_step,
            idle=self._wasted_steps,
            updates=self._updates[self._rows].tolist(),
            seconds=self._seconds.tolist(),
        )
        runs = checkpoint.runs[self._rows]
        checkpoints.write(checkpoint._replace(runs=runs), header, self._carry)

    def restore(self, path: Path) -> None:
        """Load a checkpoint of these runs. The batch may have gained padding since.

        Raises:
            DamagedArchive: If the file is damaged.
            IncompatibleCheckpoint: If it was made with other versions or shapes.
        """
        _, header = checkpoints.read_header(path)
        if header.start == 0:
            # It was written before the first step, only to record which runs share the
            # batch: see `BatchPolicy.record_members`.
            return
        origin = provenance.resumed(header.origin, self._origin)
        if origin is None:
            raise checkpoints.IncompatibleCheckpoint
        saved_width = len(header.updates)
        saved_rows = np.minimum(self._rows, saved_width - 1)  # Padding repeats a row.
        self._carry = checkpoints.read(
            path,
            self._functions.begin.out_info,
            saved_rows if len(saved_rows) > saved_width else None,
            self._program.sharding,
        )
        self._origin = origin
        self.next_step, self._wasted_steps = header.start, header.idle
        self._restored_updates[:] = np.take(header.updates, saved_rows)
        self._updates[:] = self._restored_updates
        self._seconds += header.seconds

    def _fetch_updates(self) -> None:
        """Copy the counts of updates to the host. Doing so every block is too slow."""
        if self._status is not None:
            self._updates[self._rows] = self._status.updates

    def _positions_to_keep(self) -> np.ndarray:
        """Return the positions of each device's unfinished rows, shape [devices, K].

        K is a power of two, and finished rows make up the number. It is at least 2,
        because a batch of one row would lose its batch axis.
        """
        done = self._done[self._rows].reshape(len(self._program.devices), -1)
        most_unfinished = int((~done).sum(axis=1).max())
        width = max(1 << (most_unfinished - 1).bit_length(), 2)
        return np.argsort(done, axis=1, kind="stable")[:, :width]

    def _compile(self) -> None:
        """Put the current rows' inputs on the devices, and compile for their width."""
        inputs = take_rows(self._inputs, self._rows)
        self._hypers, self._seeds = jax.device_put(inputs, self._program.sharding)
        self._status = None
        self._charge_time(TRAINING)
        self._functions = programs.compiled(self._program, self._hypers, self._seeds)
        self._charge_time(COMPILING)

    def _charge_time(self, activity: int) -> None:
        """Add the time since the last call to the total for TRAINING or COMPILING."""
        now = time.perf_counter()
        self._seconds[activity] += now - self._clock
        self._clock = now
