"""Interpreter settings for the processes that we own: the command and its workers."""

import atexit
import gc


def reduce_garbage_collection() -> None:
    """Make the garbage collector run rarely, and skip its search at exit.

    Starting and exiting otherwise search the imported modules for cycles many times.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
