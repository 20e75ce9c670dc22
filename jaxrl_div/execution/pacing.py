"""When to do a chore, so that it takes a small share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

SHARE = 0.0125  # a task has at most two chores


class Pacer:
    """Intervals start at `shortest` seconds, and grow with the job toward `longest`.

    `cost` is a guess at the chore's seconds, until it has been timed.
    """

    def __init__(self, shortest: float, longest: float, cost: float = 0) -> None:
        self._shortest, self._longest = shortest, longest
        self._began = time.monotonic()
        self._wait(cost)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._wait(time.monotonic() - began)

    def _wait(self, cost: float) -> None:
        now = time.monotonic()
        wanted = min(max((now - self._began) / 4, self._shortest), self._longest)
        self._next = now + max(wanted, cost / SHARE)
