"""Space out a periodic job, such as saving, so that it takes little of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_TIME_SHARE = 0.0125  # This is for one job. A task has at most two.


class Pacer:
    """A timer that says when a periodic job is due.

    The interval is a quarter of the time since the timer was made, kept between
    `shortest` and `longest`. It is longer still if the job would otherwise take more
    than MAX_TIME_SHARE of the time.

    Args:
        shortest: The first interval, in seconds.
        longest: The interval that it grows to, in seconds.
        cost: A guess at the job's duration, which serves until it has been timed.
    """

    def __init__(self, shortest: float, longest: float, cost: float = 0) -> None:
        self._shortest, self._longest = shortest, longest
        self._created_at = time.monotonic()
        self._schedule_next(cost)

    @property
    def is_due(self) -> bool:
        """Whether it is time to do the job."""
        return time.monotonic() >= self._due_at

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Time the job in the `with` block, and then start the next interval."""
        started_at = time.monotonic()
        yield
        self._schedule_next(cost=time.monotonic() - started_at)

    def _schedule_next(self, cost: float) -> None:
        now = time.monotonic()
        interval = min(max((now - self._created_at) / 4, self._shortest), self._longest)
        self._due_at = now + max(interval, cost / MAX_TIME_SHARE)
