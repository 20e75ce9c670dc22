"""Several machines, on Dask. It schedules and retries; our own workers train.

Each thread of a Dask worker passes its parcels to a process of ours, which has our XLA
flags. They stay sealed on the way, so that neither the scheduler nor that worker loads
JAX.
"""

import multiprocessing
import pickle
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

import cloudpickle

from jaxrl_div.errors import StudyError
from jaxrl_div.execution import memory
from jaxrl_div.execution.events import Event, Notice
from jaxrl_div.execution.executors import processes

if TYPE_CHECKING:
    from jaxrl_div.execution.tasks import Task

CONNECT_SECONDS = 10
RECOUNT_SECONDS = 2
RETRIES = 3
FEWEST_SLOTS = 4  # a cluster that grows on demand must see some

_thread = threading.local()  # of a Dask worker


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A client as it is, or one for an address. Its workers have our version."""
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
        held = (
            Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
            if isinstance(client, str)
            else nullcontext(client)
        )
    except (OSError, ValueError) as error:
        raise StudyError(f"no Dask scheduler answers at {client}: {error}") from None
    with held as opened:
        for name, found in opened.run(version, "jaxrl-div", on_error="return").items():
            _check_version(name, found, version("jaxrl-div"))
        yield opened


def for_one_run(client: Any) -> int:
    """The least memory that a thread of any worker has. Later ones are not known."""
    threads = client.nthreads()
    left = client.run(memory.for_one_run)
    return min((n // threads.get(name, 1) for name, n in left.items()), default=2**62)


class Cluster:
    """A `parcels.Pool`. Whatever is unfinished when it is left is cancelled."""

    def __init__(self, client: Any, *, fresh: bool) -> None:
        self._client = client
        self._executor = client.get_executor(pure=False, retries=RETRIES)
        self._expected = version("jaxrl-div"), uuid.uuid4().hex if fresh else None
        self._threads, self._counted = -1, -float("inf")
        self._news: list[Event] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        from distributed import KilledWorker

        if self._client.status == "running":
            self._executor.shutdown(wait=False)
        if isinstance(error, CancelledError):
            raise ConnectionError("the Dask scheduler is gone.") from error
        if isinstance(error, KilledWorker):
            raise ConnectionError(
                "Dask gave up on a run, after losing several workers that held it."
            ) from error

    def submit(self, parcel: list["Task"]) -> Future[list[Event]]:
        sealed = cloudpickle.dumps(parcel)
        return self._executor.submit(_relay, sealed, *self._expected)

    def slots(self) -> int:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            threads = sum(self._client.nthreads().values())
            if self._threads and not threads:
                self._news.append(Notice("waiting: the Dask cluster has no workers."))
            self._threads, self._counted = threads, time.monotonic()
        return max(self._threads, FEWEST_SLOTS)

    def heard(self) -> list[Event]:
        news, self._news = self._news, []
        return news

    def stop(self) -> None:
        """There is no shared disk to save runs on."""


def _check_version(worker: str, found: Any, expected: str) -> None:
    if found != expected:
        has = f"jaxrl-div {found}" if isinstance(found, str) else "no jaxrl-div"
        raise StudyError(
            f"the Dask worker {worker} has {has}, and this machine has {expected}. "
            "Install the same version on both."
        )


def _relay(sealed: bytes, expected: str, plugins: str | None) -> list[Event]:
    """On a Dask worker. `plugins` is new for each study that has some."""
    from distributed import get_worker

    worker = get_worker()
    _check_version(worker.address, version("jaxrl-div"), expected)
    state = worker.state.tasks[worker.get_current_task()]
    # A daemon may have no children, lest they outlive it. Ours die with their parent.
    multiprocessing.current_process().daemon = False
    fresh = plugins not in (None, getattr(_thread, "plugins", None))
    _thread.plugins = plugins
    with processes.Workers(1, fresh=fresh) as pool:
        future = pool.call(_unseal, sealed)
        while wait([future], timeout=1).not_done:
            list(pool.heard())  # or the pipe would fill
            if state.state == "cancelled":  # Dask cannot interrupt a thread
                raise CancelledError
        list(pool.heard())
        return future.result()


def _unseal(sealed: bytes) -> list[Event]:
    return processes.execute(pickle.loads(sealed))
