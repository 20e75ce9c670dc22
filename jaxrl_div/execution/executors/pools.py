"""What the executors with CPU workers share: fixed widths, and chunks of tasks.

A *chunk* is a list of tasks that is sent to a worker as one message, so that short
tasks do not spend most of their time in transit.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Protocol

from jaxrl_div.execution import xla_flags
from jaxrl_div.execution.events import Event, TaskEnded, Tick
from jaxrl_div.execution.executors.base import Executor
from jaxrl_div.execution.policy import BatchPolicy
from jaxrl_div.store.finished import TRAINING, FinishedBatch

if TYPE_CHECKING:
    from jaxrl_div.execution.tasks import Task
    from jaxrl_div.learners.protocol import Tuning

CHUNK_SECONDS = 0.5  # The time that a chunk of short tasks should take.
GRACE_SECONDS = 0.5  # The wait after a stop for tasks that have sent no tick yet.


class PoolExecutor(Executor):
    """An executor whose workers each train one narrow batch on one core.

    This is the "cpu" schedule. The learner fixes the width of a batch, so a run gives
    the same bits whatever the number of workers and whichever runs share its batch.
    """

    platform = "cpu"
    stores_at_once = False

    def block_length(self, tuning: "Tuning") -> int:
        """Return the learner's block length for a CPU."""
        return tuning.cpu_block

    def compiler_options(self, tuning: "Tuning") -> dict[str, Any]:
        """Return the options that go with the workers' XLA flags."""
        return xla_flags.worker_options(fuse_loop=tuning.fuse_loop)

    def min_width(self, tuning: "Tuning") -> int:
        """Return the learner's fixed width."""
        return tuning.cpu_width

    def max_width(self, tuning: "Tuning", run_bytes: int, available_bytes: int) -> int:
        """Return the learner's fixed width, however much memory there is."""
        return tuning.cpu_width

    def padded_width(self, num_runs: int, max_width: int) -> int:
        """Return the fixed width, to which every batch is padded."""
        return max_width

    def batch_devices(self, num_runs: int) -> tuple[()]:
        """Return no devices, since each worker uses its own."""
        return ()

    def batch_policy(self, tuning: "Tuning") -> BatchPolicy:
        """Return a policy under which a batch stays whole until its last run ends."""
        return BatchPolicy(schedule="cpu")


class Pool(Protocol):
    """A set of workers that train chunks of tasks."""

    def submit(self, chunk: list["Task"]) -> Future[list[Event]]:
        """Train the chunk's first tasks: at least one, unless the pool is stopped."""

    def capacity(self) -> int:
        """Return the number of chunks that the pool can work on at once."""

    def poll_events(self) -> Iterable[Event]:
        """Return the new ticks and notices. A task sends them all before it returns."""

    def stop(self) -> None:
        """Ask the tasks to save their checkpoints and return."""


def run_in_chunks(
    pool: Pool, tasks: Iterator["Task"], num_tasks: int, should_stop: Callable[[], bool]
) -> Iterator[Event | None]:
    """Train the tasks in a pool. Yield their events, and None a few times a second."""
    pending: dict[Future[list[Event]], list[Task]] = {}
    returned: list[Task] = []  # Workers sent these back without starting them.
    training: set[int] = set()  # These tasks have sent a tick, and have not ended.
    num_unsent = num_tasks
    longest_seconds = 0.0  # The training time of the slowest task so far.
    stop_deadline = None
    while num_unsent or pending:
        if stop_deadline is None and should_stop():
            pool.stop()
            stop_deadline = time.monotonic() + GRACE_SECONDS
        if stop_deadline is None:
            while num_unsent and len(pending) < 3 * (capacity := pool.capacity()):
                size = _chunk_size(longest_seconds, num_unsent, capacity)
                chunk = list(islice(chain(returned, tasks), size))
                del returned[:size]
                pending[pool.submit(chunk)] = chunk
                num_unsent -= size
        elif not pending or (time.monotonic() > stop_deadline and not training):
            return

        done, _ = wait(pending, timeout=0.25, return_when=FIRST_COMPLETED)
        for event in pool.poll_events():
            if isinstance(event, Tick):
                training.add(event.task_id)
            yield event
        # Failures come last, so that they lose no run that has finished.
        for future in sorted(done, key=_has_failed):
            chunk = pending.pop(future)
            try:
                events = future.result()
            except BrokenExecutor:
                if should_stop():  # The signal killed a worker that was still starting.
                    return
                raise
            yield from events
            ended = [e.tick.task_id for e in events if isinstance(e, TaskEnded)]
            training.difference_update(ended)
            returned += chunk[len(ended) :]
            num_unsent += len(chunk) - len(ended)
            for event in events:
                if isinstance(event, FinishedBatch):
                    longest_seconds = max(longest_seconds, event.seconds[TRAINING])
        yield None


def _chunk_size(task_seconds: float, num_unsent: int, capacity: int) -> int:
    """Return as many tasks as fill a chunk, but so few that no worker is left idle."""
    fitting = int(CHUNK_SECONDS / task_seconds) if task_seconds else 1
    return max(min(fitting, num_unsent // (6 * capacity)), 1)


def _has_failed(future: Future[Any]) -> bool:
    return future.cancelled() or future.exception() is not None
