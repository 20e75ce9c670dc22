"""Train each group as one `vmap` in this process, spread over its local devices.

This is the "accelerator" schedule. A group that does not fit in the devices' memory
is trained in several batches, one after another.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import Any

import jax
import numpy as np

from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.execution import batch, memory, programs, xla_flags
from jaxrl_div.execution.events import Event
from jaxrl_div.execution.executors.base import Executor
from jaxrl_div.execution.policy import BatchPolicy
from jaxrl_div.execution.tasks import Task, execute
from jaxrl_div.learners.protocol import Tuning

COMPILE_AHEAD = 3  # The number of later tasks that compile while one trains.

# A narrower batch needs a new compilation, so finished runs are dropped only once they
# have wasted about as much time as that takes. The waste is counted in blocks of one
# run on a CPU, since a count, unlike a clock, is the same on every attempt.
CPU_COMPACTION_BLOCKS = 2**8
ACCELERATOR_COMPACTION_BLOCKS = 2**13


class VmapExecutor(Executor):
    """An executor that gives each of its devices an equal part of every batch."""

    stores_at_once = True

    def __init__(self, devices: tuple[jax.Device, ...]) -> None:
        self.devices = devices
        self.platform = devices[0].platform

    def block_length(self, tuning: Tuning) -> int:
        """Return the learner's block length for accelerators."""
        return tuning.accelerator_block

    def compiler_options(self, tuning: Tuning) -> dict[str, Any]:
        """Return the options that suit the platform."""
        return xla_flags.ACCELERATOR_OPTIONS.get(self.platform, {})

    def free_bytes(self) -> int:
        """Return the free memory of the fullest device, or its share of the host's."""
        stats = [device.memory_stats() or {} for device in self.devices]
        if self.platform == "cpu" or not all("bytes_limit" in each for each in stats):
            return memory.free_in_this_process() // len(self.devices)
        return min(each["bytes_limit"] - each["bytes_in_use"] for each in stats)

    def min_width(self, tuning: Tuning) -> int:
        """Return 1, since a batch may have any width."""
        return 1

    def max_width(self, tuning: Tuning, run_bytes: int, available_bytes: int) -> int:
        """Return the number of runs that fill half of every device.

        The other half is for XLA's own arrays, and for the narrower copy that dropping
        finished runs makes. A checkpoint passes through the host, so the batch must
        fit there too.
        """
        num_devices = len(self.devices)
        fit_on_device = available_bytes // 2 // run_bytes
        fit_on_host = memory.free_in_this_process() // 2 // run_bytes // num_devices
        return num_devices * max(min(fit_on_device, fit_on_host), 1)

    def padded_width(self, num_runs: int, max_width: int) -> int:
        """Return the least width that divides evenly among the batch's devices."""
        num_devices = len(self.batch_devices(num_runs))
        return ceil_div(num_runs, num_devices) * num_devices

    def arrange(self, runs: np.ndarray) -> np.ndarray:
        """Deal the runs to the devices in turn, so that each has part of every cell."""
        num_devices = len(self.batch_devices(len(runs)))
        padded = batch.pad(runs, self.padded_width(len(runs), len(runs)))
        return padded.reshape(-1, num_devices).T.ravel()

    def batch_devices(self, num_runs: int) -> tuple[jax.Device, ...]:
        """Return all the devices, or one for each run if there are fewer runs."""
        return self.devices[:num_runs]

    def batch_policy(self, tuning: Tuning) -> BatchPolicy:
        """Return a policy for wide batches, whose runs may end at different times."""
        is_cpu = self.platform == "cpu"
        blocks = CPU_COMPACTION_BLOCKS if is_cpu else ACCELERATOR_COMPACTION_BLOCKS
        return BatchPolicy(
            schedule="accelerator",
            compact_after=blocks * tuning.cpu_block,
            collect_early=True,
            record_members=True,
        )

    def can_resume(self, saved_width: int, max_width: int) -> bool:
        """Return whether the saved batch is at most a little wider than a new one.

        Free memory varies between commands, and `max_width` leaves room for that.
        """
        return saved_width <= 1.25 * max_width

    def peak_bytes(self, num_workers: int, batch_bytes: int) -> int:
        """Return the memory of one batch, plus half a worker's for compiling here."""
        return batch_bytes + memory.worker_overhead() // 2

    def describe(self, num_tasks: int, num_workers: int) -> str:
        """Return the numbers of batches and of devices."""
        count = len(self.devices)
        devices = "1 device" if count == 1 else f"{count} devices"
        return f"{num_tasks:,} batches, each one vmap on {devices}"

    def run(
        self,
        tasks: Iterator[Task],
        num_tasks: int,
        num_workers: int,
        should_stop: Callable[[], bool],
    ) -> Generator[Event | None, None, None]:
        """Train the tasks one after another, while the next ones compile."""
        with (
            jax.default_device(self.devices[0]),
            closing(_compile_ahead(tasks)) as ready,
        ):
            for task in ready:
                if should_stop():
                    break
                yield from execute(task, should_stop)


def _compile_ahead(tasks: Iterator[Task]) -> Generator[Task, None, None]:
    """Yield the same tasks, and compile the next few in background threads.

    If a task cannot be compiled, the error is raised when its turn comes.
    """
    waiting, threads = deque(islice(tasks, 1)), ThreadPoolExecutor(COMPILE_AHEAD)
    try:
        while waiting:
            for task in islice(tasks, 1 + COMPILE_AHEAD - len(waiting)):
                waiting.append(task)
                rows = range(len(task.runs))
                inputs = batch.take_rows((task.hypers, task.seeds), rows)
                threads.submit(programs.precompile, task.program, *inputs)
            yield waiting.popleft()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
