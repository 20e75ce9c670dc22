"""The CPU schedule: a worker process for each core, with XLA flags of its own.

A worker imports this module to set those flags, so it must not import JAX.
"""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import loky

from jaxrl_div.execution import cache as compilation_cache
from jaxrl_div.execution import memory, process, xla_flags
from jaxrl_div.execution.events import Event, Notice, Tick
from jaxrl_div.execution.executors.chunks import PARCEL_SECONDS

if TYPE_CHECKING:
    from jaxrl_div.execution.tasks import Task
    from jaxrl_div.study_spec.study import Study

IDLE_SECONDS = 300  # a notebook's next study finds workers ready, and programs compiled
ENVIRONMENT = {
    "XLA_FLAGS": xla_flags.FLAGS,
    "JAX_PLATFORMS": "cpu",
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",
    # One thread each, so that the number of cores cannot change a sum's order.
    "PJRT_NPROC": "1",
    "NPROC": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # loky restarts a worker that grows by this much. Compiled programs are no leak.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e9",
}


class Lines(NamedTuple):
    """One side's ends of the pipes that all workers share."""

    news: Connection  # far smaller than a pipe's atomic write, so it needs no lock
    stop: Connection  # workers only look whether something is waiting there
    life: Connection  # nothing is ever sent: it closes when the parent dies


_lines: Lines  # in a worker


class Workers:
    """A `parcels.Pool` on this machine. They are killed unless their work ends well."""

    def __init__(self, count: int, *, fresh: bool = False) -> None:
        self._count, self._stopped = count, False
        self._ours, theirs = _pipes(threading.get_ident())
        with warnings.catch_warnings():  # it waits for those that are warming up
            warnings.filterwarnings("ignore", "Trying to resize an executor")
            self._executor = loky.get_reusable_executor(
                count,
                timeout=IDLE_SECONDS,
                reuse=not fresh and "auto",
                initializer=_start,
                initargs=(theirs,),
                env=ENVIRONMENT,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        if error or self._stopped:
            self._executor.shutdown(kill_workers=True)
            _, theirs = _pipes(threading.get_ident())
            for line in (self._ours.news, theirs.stop):
                while line.poll():
                    line.recv()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(function, *arguments)

    def submit(self, parcel: list["Task"]) -> Future[list[Event]]:
        return self.call(execute, parcel)

    def slots(self) -> int:
        return self._count

    def heard(self) -> Iterator[Event]:
        while self._ours.news.poll():
            yield self._ours.news.recv()

    def stop(self) -> None:
        self._stopped = True
        self._ours.stop.send(None)


def most(chosen: int | None) -> int:
    """Return the number of workers that the user chose, or else one for each core.

    SLURM does not always bind a job to its cores, so its allowance is counted too.
    """
    if chosen is not None:
        return chosen
    allowance = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if allowance.isdecimal():
        return min(int(allowance), loky.cpu_count())
    return loky.cpu_count()


def warm_up(study: "Study", limit: int | None, chosen: int | None = None) -> None:
    """Have the first workers load their libraries while this process plans a study.

    How many it can use is not known yet, so only two are started. Plug-ins get new
    workers, since old ones may hold modules that have been edited since.
    """
    if study.has_plugins or not _pipes.cache_info().currsize:
        fitting = memory.for_workers(limit) // memory.WORKER_BYTES - 1
        count = max(min(study.num_runs, most(chosen), fitting, 2), 1)
        pool = Workers(count, fresh=True)
        for _ in range(count):
            pool.call(_load, study.spec.load)


def execute(parcel: list["Task"]) -> list[Event]:
    """In a worker. If tasks are slower than was thought, the rest go back undone."""
    from jaxrl_div.execution import tasks

    events: list[Event] = []
    deadline = time.monotonic() + 4 * PARCEL_SECONDS
    with compilation_cache.healing():
        for task in parcel:
            if _lines.stop.poll() or time.monotonic() > deadline:
                break
            for event in tasks.execute(task, _lines.stop.poll):
                is_news = isinstance(event, Tick | Notice)
                (_lines.news.send if is_news else events.append)(event)
    return events


@cache
def _pipes(thread: int) -> tuple[Lines, Lines]:
    """The parent's ends and the workers'. loky keeps a pool for each thread."""
    news, stop, life = (Pipe(duplex=False) for _ in Lines._fields)
    return Lines(news[0], stop[1], life[1]), Lines(news[1], stop[0], life[0])


def _start(lines: Lines) -> None:
    global _lines
    _lines = lines
    process.collect_rarely()
    process.defer_import("seaborn")  # gymnax only draws with it, and it takes a second
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides what they do
        signal.signal(number, signal.SIG_IGN)
    for name in list(os.environ):
        if name.startswith("JAX_") and name not in ENVIRONMENT:
            del os.environ[name]
    compilation_cache.turn_on()
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    with suppress(EOFError):
        _lines.life.recv()
    os._exit(1)


def _load(load: Callable[[], object]) -> None:
    with compilation_cache.healing():
        load()
