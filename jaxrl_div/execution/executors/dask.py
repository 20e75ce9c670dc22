"""Train on several machines. Dask schedules and retries, and our own workers train.

Each thread of a Dask worker relays its chunks to a process of ours, which has our XLA
flags. The chunks stay pickled on the way, so that neither the scheduler nor the Dask
worker loads JAX.
"""

import multiprocessing
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

import cloudpickle

from jaxrl_div.errors import StudyError
from jaxrl_div.execution import memory
from jaxrl_div.execution.events import Event, Notice
from jaxrl_div.execution.executors import processes
from jaxrl_div.execution.executors.pools import PoolExecutor, run_in_chunks
from jaxrl_div.execution.executors.worker import execute_chunk

if TYPE_CHECKING:
    from jaxrl_div.execution.tasks import Task

CONNECT_SECONDS = 10
RECOUNT_SECONDS = 2  # The time between two counts of the cluster's threads.
RETRIES = 3
MIN_CAPACITY = 4  # A cluster that grows on demand must see some work waiting.

_thread_state = threading.local()  # It is used on Dask workers only.


class DaskExecutor(PoolExecutor):
    """An executor with a worker process for each thread of a Dask cluster."""

    def __init__(self, client: Any, *, has_plugins: bool) -> None:
        self._client = client
        self._has_plugins = has_plugins

    def free_bytes(self) -> int:
        """Return the least memory that a thread has, among the workers there now."""
        threads = self._client.nthreads()
        free = self._client.run(memory.free_in_a_worker)
        per_thread = (size // threads.get(name, 1) for name, size in free.items())
        return min(per_thread, default=2**62)

    def can_resume(self, saved_width: int, max_width: int) -> bool:
        """Return False, since the cluster may not see this machine's checkpoints."""
        return False

    def peak_bytes(self, num_workers: int, batch_bytes: int) -> int:
        """Return 0, since the cluster's memory is not counted as this machine's."""
        return 0

    def describe(self, num_tasks: int, num_workers: int) -> str:
        """Return a phrase with no size, since a cluster may grow or shrink."""
        return "a Dask cluster"

    def run(
        self,
        tasks: Iterator["Task"],
        num_tasks: int,
        num_workers: int,
        should_stop: Callable[[], bool],
    ) -> Generator[Event | None, None, None]:
        """Train the tasks on the cluster."""
        with Cluster(self._client, fresh=self._has_plugins) as pool:
            yield from run_in_chunks(pool, tasks, num_tasks, should_stop)


@contextmanager
def connect(client: Any) -> Iterator[Any]:
    """Yield a Dask client, once its workers are known to have our version.

    Args:
        client: A client, which is left open; a scheduler's address, for which one is
            opened and closed; or None, which is yielded as it is.
    """
    if client is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise StudyError(
            "a scheduler needs Dask: install the package with its `dask` extra."
        ) from None
    if not isinstance(client, str | Client):
        raise StudyError(f"client must be a Dask Client or an address, not {client!r}.")
    try:
        connection = (
            Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
            if isinstance(client, str)
            else nullcontext(client)
        )
    except (OSError, ValueError) as error:
        raise StudyError(f"no Dask scheduler answers at {client}: {error}") from None
    with connection as connected:
        versions = connected.run(version, "jaxrl-div", on_error="return")
        for address, installed in versions.items():
            _check_version(address, installed, expected=version("jaxrl-div"))
        yield connected


class Cluster:
    """A `pools.Pool` on a Dask cluster.

    Unfinished chunks are cancelled when the `with` block ends. With `fresh`, each
    thread replaces its worker process before it trains its first chunk.
    """

    def __init__(self, client: Any, *, fresh: bool) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False, retries=RETRIES)
        self._version = version("jaxrl-div")
        self._restart_token = uuid.uuid4().hex if fresh else None
        self._num_threads = -1  # They have not been counted yet.
        self._counted_at = -float("inf")
        self._notices: list[Event] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        from distributed import KilledWorker

        if self._client.status == "running":
            self._executor.shutdown(wait=False)
        if isinstance(error, CancelledError):
            raise ConnectionError("the Dask scheduler is gone.") from error
        if isinstance(error, KilledWorker):
            raise ConnectionError(
                "Dask gave up on a run, after losing several workers that held it."
            ) from error

    def submit(self, chunk: list["Task"]) -> Future[list[Event]]:
        """Train a chunk of tasks on any thread of the cluster."""
        return self._executor.submit(
            _relay, cloudpickle.dumps(chunk), self._version, self._restart_token
        )

    def capacity(self) -> int:
        """Return the number of the cluster's threads, but at least MIN_CAPACITY."""
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            num_threads = sum(self._client.nthreads().values())
            if num_threads == 0 and self._num_threads != 0:
                self._notices.append(
                    Notice("the Dask cluster has no workers, so the study is waiting.")
                )
            self._num_threads, self._counted_at = num_threads, time.monotonic()
        return max(self._num_threads, MIN_CAPACITY)

    def poll_events(self) -> list[Event]:
        """Return the new notices about the cluster. Its tasks' ticks are not sent."""
        notices, self._notices = self._notices, []
        return notices

    def stop(self) -> None:
        """Do nothing, since there may be no shared disk to save checkpoints on."""


def _check_version(address: str, installed: Any, expected: str) -> None:
    """Refuse a worker with another version. `installed` is an error if it has none."""
    if installed != expected:
        has = f"jaxrl-div {installed}" if isinstance(installed, str) else "no jaxrl-div"
        raise StudyError(
            f"the Dask worker {address} has {has}, and this machine has {expected}. "
            "Install the same version on both."
        )


def _relay(
    pickled_chunk: bytes, expected_version: str, restart_token: str | None
) -> list[Event]:
    """Pass a chunk from a Dask worker's thread to that thread's own process.

    Each study with plug-ins has a new `restart_token`, and so gets a new process.
    """
    from distributed import get_worker

    worker = get_worker()
    _check_version(worker.address, version("jaxrl-div"), expected_version)
    dask_task = worker.state.tasks[worker.get_current_task()]
    # A daemon may not have children, which could outlive it. Ours exit when it does.
    multiprocessing.current_process().daemon = False
    fresh = restart_token not in (None, getattr(_thread_state, "restart_token", None))
    _thread_state.restart_token = restart_token
    with processes.Workers(1, fresh=fresh) as pool:
        future = pool.call(_execute_pickled, pickled_chunk)
        while wait([future], timeout=1).not_done:
            list(pool.poll_events())  # Unread ticks would fill the pipe.
            if dask_task.state == "cancelled":  # Dask cannot interrupt a thread.
                raise CancelledError
        list(pool.poll_events())
        return future.result()


def _execute_pickled(pickled_chunk: bytes) -> list[Event]:
    return execute_chunk(pickle.loads(pickled_chunk))
