"""Train on this machine's cores, in worker processes with XLA flags of their own.

Importing this module does not load JAX. So the workers can start while their parent is
still loading it, and a Dask worker can use them without loading it at all.
"""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from functools import cache
from multiprocessing import Pipe
from typing import TYPE_CHECKING, Any, Self

import loky

from jaxrl_div.execution import memory, xla_flags
from jaxrl_div.execution.events import Event
from jaxrl_div.execution.executors import worker
from jaxrl_div.execution.executors.pools import PoolExecutor, run_in_chunks
from jaxrl_div.execution.executors.worker import Pipes

if TYPE_CHECKING:
    from jaxrl_div.execution.tasks import Task
    from jaxrl_div.study_spec.study import Study

# Idle workers live this long, so a notebook's next study finds its programs compiled.
IDLE_SECONDS = 300
ENVIRONMENT = {
    "XLA_FLAGS": xla_flags.FLAGS,
    "JAX_PLATFORMS": "cpu",
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",
    # Each worker has one thread, so the number of cores cannot change a sum's order.
    "PJRT_NPROC": "1",
    "NPROC": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # loky restarts a worker that grows by this much. Compiled programs are no leak.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e9",
}


class ProcessExecutor(PoolExecutor):
    """An executor with a worker process for each core, or as many as fit in memory."""

    def __init__(self, requested_workers: int | None, memory_limit: int | None) -> None:
        self._requested_workers = requested_workers
        self._memory_limit = memory_limit

    def free_bytes(self) -> int:
        """Return the memory that is left once one worker has started."""
        return memory.free_in_a_worker()

    def can_resume(self, saved_width: int, max_width: int) -> bool:
        """Return whether the saved batch is no wider than the learner's fixed width."""
        return saved_width <= max_width

    def num_workers(self, num_tasks: int, batch_bytes: int, results_bytes: int) -> int:
        """Return as many workers as have a core, a task and enough memory.

        Any task gets one worker, even if the memory limit leaves no room for JAX.
        """
        if not num_tasks:
            return 0
        available = memory.free_for_all_workers(self._memory_limit) - results_bytes
        fitting = available // (memory.worker_overhead() + batch_bytes)
        return max(min(_max_workers(self._requested_workers), num_tasks, fitting), 1)

    def peak_bytes(self, num_workers: int, batch_bytes: int) -> int:
        """Return the memory of all the workers, each holding the largest batch."""
        return num_workers * (memory.worker_overhead() + batch_bytes)

    def describe(self, num_tasks: int, num_workers: int) -> str:
        """Return the number of workers."""
        return f"{num_workers} worker processes"

    def run(
        self,
        tasks: Iterator["Task"],
        num_tasks: int,
        num_workers: int,
        should_stop: Callable[[], bool],
    ) -> Generator[Event | None, None, None]:
        """Train the tasks in a pool of local workers."""
        with Workers(num_workers) as pool:
            yield from run_in_chunks(pool, tasks, num_tasks, should_stop)


class Workers:
    """A `pools.Pool` of processes on this machine.

    The workers stay alive for the next study, unless the `with` block ends in an error
    or after `stop`. With `fresh`, any workers of an earlier study are replaced.
    """

    def __init__(self, count: int, *, fresh: bool = False) -> None:
        self._count = count
        self._stopped = False
        self._pipes, self._worker_pipes = _open_pipes(threading.get_ident())
        with warnings.catch_warnings():
            # loky warns that it waits for the workers that are still warming up.
            warnings.filterwarnings("ignore", "Trying to resize an executor")
            self._processes = loky.get_reusable_executor(
                count,
                timeout=IDLE_SECONDS,
                reuse=False if fresh else "auto",
                initializer=worker.initialize,
                initargs=(self._worker_pipes, tuple(ENVIRONMENT)),
                env=ENVIRONMENT,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if error_type or self._stopped:
            self._processes.shutdown(kill_workers=True)
            # The next workers get the same pipes, and must find them empty.
            for pipe in (self._pipes.events, self._worker_pipes.stop):
                while pipe.poll():
                    pipe.recv()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Call any function in a worker."""
        return self._processes.submit(function, *arguments)

    def submit(self, chunk: list["Task"]) -> Future[list[Event]]:
        """Train a chunk of tasks in a worker."""
        return self.call(worker.execute_chunk, chunk)

    def capacity(self) -> int:
        """Return the number of workers."""
        return self._count

    def poll_events(self) -> Iterator[Event]:
        """Yield the ticks and notices that are waiting in the pipe."""
        while self._pipes.events.poll():
            yield self._pipes.events.recv()

    def stop(self) -> None:
        """Ask every worker to save its checkpoint and return."""
        self._stopped = True
        self._pipes.stop.send(None)


def warm_up(
    study: "Study", memory_limit: int | None, requested_workers: int | None = None
) -> None:
    """Have the first workers load their libraries while this process plans a study.

    How many workers it can use is not known yet, so at most two are started. A study
    with plug-ins gets new workers, since old ones may hold modules that have been
    edited since.
    """
    has_had_workers = _open_pipes.cache_info().currsize > 0
    if study.has_plugins or not has_had_workers:
        fitting = memory.free_for_all_workers(memory_limit) // memory.WORKER_BYTES - 1
        count = max(min(study.num_runs, _max_workers(requested_workers), fitting, 2), 1)
        pool = Workers(count, fresh=True)
        for _ in range(count):
            pool.call(worker.preload, study.spec.load)


def _max_workers(requested: int | None) -> int:
    """Return the number of workers that the user chose, or else one for each core.

    SLURM does not always bind a job to its cores, so its allowance is counted too.
    """
    if requested is not None:
        return requested
    allowance = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if allowance.isdecimal():
        return min(int(allowance), loky.cpu_count())
    return loky.cpu_count()


@cache
def _open_pipes(thread_id: int) -> tuple[Pipes, Pipes]:
    """Return the parent's ends and the workers'. loky keeps a pool for each thread."""
    read_events, write_events = Pipe(duplex=False)
    read_stop, write_stop = Pipe(duplex=False)
    read_alive, write_alive = Pipe(duplex=False)
    return (
        Pipes(events=read_events, stop=write_stop, parent_alive=write_alive),
        Pipes(events=write_events, stop=read_stop, parent_alive=read_alive),
    )
