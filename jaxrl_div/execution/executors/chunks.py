"""Hand tasks to any executor, a few at a time, and pass on what comes of them."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import chain, islice
from typing import TYPE_CHECKING, Protocol

from jaxrl_div.execution.events import Ended, Event, Tick
from jaxrl_div.store.finished import TRAINING, Finished

if TYPE_CHECKING:
    from jaxrl_div.execution.tasks import Task

PARCEL_SECONDS = 0.5
GRACE_SECONDS = 0.5  # after a stop, for tasks that have not been heard from


class Pool(Protocol):
    def submit(self, parcel: list["Task"]) -> Future[list[Event]]:
        """Execute the parcel's first tasks, and at least one unless it is stopped."""

    def slots(self) -> int:
        """How many parcels it can work on at once."""

    def heard(self) -> Iterable[Event]:
        """What tasks have said on their way, which is all before they return."""

    def stop(self) -> None:
        """Ask the tasks to save themselves and return."""


def run(
    pool: Pool, tasks: Iterator["Task"], total: int, stopping: Callable[[], bool]
) -> Iterator[Event | None]:
    """The events of `total` tasks, and None several times a second."""
    pending: dict[Future[list[Event]], list[Task]] = {}
    returned: list[Task] = []
    going: set[int] = set()
    longest = 0.0  # of the tasks so far, in seconds
    deadline = None
    while total or pending:
        if deadline is None and stopping():
            pool.stop()
            deadline = time.monotonic() + GRACE_SECONDS
        if deadline is None:
            while total and len(pending) < 3 * (slots := pool.slots()):
                # Short tasks travel together, but never so many that a worker idles.
                fitting = int(PARCEL_SECONDS / longest) if longest else 1
                size = max(min(fitting, total // (6 * slots)), 1)
                parcel = list(islice(chain(returned, tasks), size))
                del returned[:size]
                pending[pool.submit(parcel)] = parcel
                total -= size
        elif not pending or (time.monotonic() > deadline and not going):
            return

        done, _ = wait(pending, timeout=0.25, return_when=FIRST_COMPLETED)
        for event in pool.heard():
            if isinstance(event, Tick):
                going.add(event.task)
            yield event
        # Failures last, so that they cost no run that has finished.
        for future in sorted(done, key=lambda f: f.cancelled() or bool(f.exception())):
            parcel = pending.pop(future)
            try:
                events = future.result()
            except BrokenExecutor:
                if stopping():  # the signal reached a worker that was still starting
                    return
                raise
            yield from events
            ended = [event.tick.task for event in events if isinstance(event, Ended)]
            going.difference_update(ended)
            returned += parcel[len(ended) :]
            total += len(parcel) - len(ended)
            for event in events:
                if isinstance(event, Finished):
                    longest = max(longest, event.seconds[TRAINING])
        yield None
