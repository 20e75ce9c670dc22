"""Runs under way, side by side in lanes."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_div.execution import groups, programs
from jaxrl_div.execution.events import Tick
from jaxrl_div.execution.programs import LANES, Program
from jaxrl_div.problems import faults
from jaxrl_div.store import checkpoints, provenance
from jaxrl_div.store.checkpoints import PADDING, Checkpoint, CheckpointHeader
from jaxrl_div.store.finished import COMPILING, SECONDS, TRAINING, Finished

# A narrower batch must be compiled anew. That is done once finished runs have wasted
# about as long, counted in blocks of one run on a CPU. A count, unlike a clock, is the
# same on every attempt.
PATIENCE_ON_A_CPU, PATIENCE = 2**8, 2**13


def of_lanes(inputs: Any, lanes: Any) -> Any:
    """A lone run gets no axis of lanes."""
    return jax.tree.map(lambda leaf: leaf[lanes if len(lanes) > 1 else 0], inputs)


class Batch:
    """Each of the task's lanes keeps its number, as others are dropped."""

    def __init__(
        self, program: Program, hypers: Any, seeds: np.ndarray, runs: np.ndarray
    ) -> None:
        self._program, self._inputs, self._runs = program, (hypers, seeds), runs
        self._lanes = np.arange(len(runs))  # those on the devices
        self._unclaimed = runs != PADDING  # whose outcomes are still to be collected
        self._done = ~self._unclaimed
        self._updates, self._earlier = np.zeros((2, len(runs)), np.int64)
        self._carry: Any = None
        self._status: Any = None
        self._functions: Any = None
        self.start = self._idle = 0

        kinds = {d.device_kind for d in program.devices if d.platform != "cpu"}
        self._origin = provenance.current(program.schedule, ", ".join(sorted(kinds)))
        self._seconds, self._clock = np.zeros(len(SECONDS)), time.perf_counter()
        self._compile()

    @property
    def nbytes(self) -> int:
        return groups.nbytes(self._carry)

    def begin(self) -> None:
        """Unless it has been restored."""
        if self._carry is None:
            self._carry = self._functions.begin(self._hypers, self._seeds)

    def advance(self) -> bool:
        """Take a block of steps, and say whether any run goes on."""
        self._carry, self._status = self._functions.advance(
            self._hypers, self._carry, np.int32(self.start)
        )
        if self._status.fault is not None:
            faults.raise_any(self._status.fault, self._seeds)
        self.start += self._program.block
        self._done[self._lanes] |= np.asarray(self._status.done)
        self._idle += self._program.block * int(self._done[self._lanes].sum())
        return not self._done.all()

    def tick(self) -> Tick:
        real, fraction = self._runs != PADDING, self._done.astype(float)
        self._note_updates()
        if self._status is not None:
            fraction[self._lanes] = self._status.fraction
        sums = self._done, fraction, self._updates - self._earlier
        return Tick(int(self._runs.max()), *(x[real].sum().item() for x in sums))

    def collect(self) -> Iterator[Finished]:
        """The runs that have finished since it was last asked, if there are any."""
        new = (self._done & self._unclaimed)[self._lanes]
        if new.any():
            outcome = self._functions.finish(self._hypers, self._carry)
            picked = new if self._seeds.ndim else None
            outcome = {name: np.asarray(x)[picked] for name, x in outcome.items()}
            self._unclaimed[self._lanes[new]] = False
            self._account(TRAINING)
            seconds, self._seconds = self._seconds, np.zeros(len(SECONDS))
            yield Finished(self._runs[self._lanes[new]], outcome, self._origin, seconds)

    @property
    def is_sparse(self) -> bool:
        """Whether half the lanes of every device could go, and it is time they did."""
        learner, structure, _, devices = self._program
        if not devices:
            return False
        patience = PATIENCE_ON_A_CPU if devices[0].platform == "cpu" else PATIENCE
        enough = patience * len(devices) * learner.tuning(structure).cpu_block
        return self._idle >= enough and 2 * self._kept().size <= len(self._lanes)

    def compact(self) -> None:
        """Drop finished lanes, once collected. No run moves to another device."""
        kept, program = self._kept(), self._program
        self._note_updates()

        def narrowed(carry: Any, index: Any) -> Any:
            return jax.tree.map(lambda leaf: leaf[index], carry)

        narrow = program.spread(narrowed, LANES, LANES)
        self._carry = jax.jit(narrow, out_shardings=program.sharding)(
            self._carry, kept.ravel()
        )
        by_device = self._lanes.reshape(len(kept), -1)
        self._lanes, self._idle = np.take_along_axis(by_device, kept, 1).ravel(), 0
        self._compile()

    def save(self, checkpoint: Checkpoint) -> None:
        self._note_updates()
        self._account(TRAINING)
        updates, seconds = self._updates[self._lanes].tolist(), self._seconds.tolist()
        checkpoints.write(
            checkpoint._replace(runs=checkpoint.runs[self._lanes]),
            CheckpointHeader(self._origin, self.start, self._idle, updates, seconds),
            self._carry,
        )

    def restore(self, path: Path) -> None:
        """From a checkpoint of these lanes, to which padding may have been added."""
        _, saved = checkpoints.read_header(path)
        if not saved.start:
            return
        origin = provenance.resumed(saved.origin, self._origin)
        if origin is None:
            raise checkpoints.IncompatibleCheckpoint
        lanes = np.minimum(self._lanes, len(saved.updates) - 1)
        self._carry = checkpoints.read(
            path,
            self._functions.begin.out_info,
            lanes if len(lanes) > len(saved.updates) else None,
            self._program.sharding,
        )
        self._origin, self.start, self._idle = origin, saved.start, saved.idle
        self._updates[:] = self._earlier[:] = np.take(saved.updates, lanes)
        self._seconds += saved.seconds

    def _note_updates(self) -> None:
        """Only when they are needed, since each look at a device takes time."""
        if self._status is not None:
            self._updates[self._lanes] = self._status.updates

    def _kept(self) -> np.ndarray:
        """For each device, where its unfinished lanes are, padded to a power of two."""
        done = self._done[self._lanes].reshape(len(self._program.devices), -1)
        width = max(1 << int((~done).sum(1).max() - 1).bit_length(), 2)
        return np.argsort(done, axis=1, kind="stable")[:, :width]

    def _compile(self) -> None:
        inputs = of_lanes(self._inputs, self._lanes)
        self._hypers, self._seeds = jax.device_put(inputs, self._program.sharding)
        self._status = None
        self._account(TRAINING)
        self._functions = programs.compiled(self._program, self._hypers, self._seeds)
        self._account(COMPILING)

    def _account(self, index: int) -> None:
        """Put the time since the last call down to one of `events.SECONDS`."""
        now = time.perf_counter()
        self._seconds[index] += now - self._clock
        self._clock = now
