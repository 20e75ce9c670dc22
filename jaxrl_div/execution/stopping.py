"""Defer Ctrl-C and SIGTERM until the unfinished runs have been saved."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Signals this close together count as one, since a launcher may forward a signal that
# its whole process group has already received.
DUPLICATE_SECONDS = 1


@contextmanager
def handling(handler: Any, *signals: int) -> Iterator[None]:
    """Install a handler for these signals during the `with` block.

    A signal that is ignored stays ignored. Outside the main thread, which alone gets
    signals, this does nothing.
    """
    is_main = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, handler)
        for number in signals
        if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, previous in previous_handlers.items():
            signal.signal(number, previous)


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Hold back SIGINT and SIGTERM, and yield a function that says if one has come.

    The signal is raised again when the `with` block ends. A second Ctrl-C interrupts
    at once.
    """
    received: list[tuple[int, float]] = []  # Each signal's number and time.

    def record(number: int, frame: object) -> None:
        now = time.monotonic()
        received.append((number, now))
        if number == signal.SIGINT and now - received[0][1] > DUPLICATE_SECONDS:
            raise KeyboardInterrupt

    with handling(record, signal.SIGINT, signal.SIGTERM):
        yield lambda: bool(received)
    if received:
        signal.raise_signal(received[0][0])
        raise KeyboardInterrupt  # The caller's handler returned, but runs are missing.


def never() -> bool:
    """Return False. This is the `should_stop` of a study that nothing stops."""
    return False
