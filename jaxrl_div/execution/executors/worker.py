"""The code that runs inside a CPU worker process.

A worker imports this module before it has set up its environment, so importing it must
not load JAX.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, NamedTuple

from jaxrl_div.execution import cache, process
from jaxrl_div.execution.events import Event, Notice, Tick
from jaxrl_div.execution.executors.pools import CHUNK_SECONDS

if TYPE_CHECKING:
    from jaxrl_div.execution.tasks import Task


class Pipes(NamedTuple):
    """The parent's or the workers' ends of the three pipes that all workers share.

    Attributes:
        events: Carries ticks and notices to the parent. Each is far smaller than a
            pipe's atomic write, so the workers need no lock.
        stop: Asks the workers to stop. They only look whether a message is waiting, so
            one message reaches them all.
        parent_alive: Carries nothing. It closes when the parent dies.
    """

    events: Connection
    stop: Connection
    parent_alive: Connection


_pipes: Pipes


def initialize(pipes: Pipes, kept_variables: Collection[str]) -> None:
    """Set up a new worker, and drop all its `JAX_*` variables but `kept_variables`."""
    global _pipes
    _pipes = pipes
    process.reduce_garbage_collection()
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent handles these.
        signal.signal(number, signal.SIG_IGN)
    for name in list(os.environ):
        if name.startswith("JAX_") and name not in kept_variables:
            del os.environ[name]
    cache.enable()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def preload(load_learner: Callable[[], object]) -> None:
    """Import a learner's libraries, so that the first task need not wait for them."""
    with cache.clearing_on_error():
        load_learner()


def execute_chunk(chunk: list["Task"]) -> list[Event]:
    """Train a chunk's tasks, and return the events that were not sent on the way.

    If the tasks are slower than the parent expected, the later ones are not started,
    and the parent sends them out again.
    """
    from jaxrl_div.execution import tasks

    events: list[Event] = []
    deadline = time.monotonic() + 4 * CHUNK_SECONDS
    with cache.clearing_on_error():
        for task in chunk:
            if _pipes.stop.poll() or time.monotonic() > deadline:
                break
            for event in tasks.execute(task, should_stop=_pipes.stop.poll):
                if isinstance(event, Tick | Notice):
                    _pipes.events.send(event)
                else:
                    events.append(event)
    return events


def _exit_with_parent() -> None:
    with suppress(EOFError):
        _pipes.parent_alive.recv()
    os._exit(1)
