"""Ctrl-C and SIGTERM, put off until unfinished runs have been saved."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

ECHO_SECONDS = 1  # a launcher may pass on a signal that the whole group already had


@contextmanager
def handling(handler: Any, *numbers: int) -> Iterator[None]:
    """Only the main thread gets signals, and one that is ignored stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, handler)
        for number in numbers
        if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Yields whether to stop. The signal takes its course when the block is left.

    A second Ctrl-C interrupts at once.
    """
    caught: list[tuple[int, float]] = []

    def note(number: int, frame: object) -> None:
        caught.append((number, time.monotonic()))
        if number == signal.SIGINT and caught[-1][1] - caught[0][1] > ECHO_SECONDS:
            raise KeyboardInterrupt

    with handling(note, signal.SIGINT, signal.SIGTERM):
        yield lambda: bool(caught)
    if caught:
        signal.raise_signal(caught[0][0])
        raise KeyboardInterrupt  # the caller's handler returned, and runs are missing


def never() -> bool:
    return False
