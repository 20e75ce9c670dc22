"""What a task tells the engine. None of it needs JAX, so any process can pass it on."""

from pathlib import Path
from typing import NamedTuple

from jaxrl_div.store.finished import Finished


class Tick(NamedTuple):
    """How far one task has come. Each number is a sum over its runs."""

    task: int
    done: int
    fraction: float
    updates: int


class Notice(NamedTuple):
    """Something that the user should know, and that stops nothing."""

    text: str


class Ended(NamedTuple):
    """A task's last word, whether its runs finished or it was stopped."""

    tick: Tick
    spent: Path | None  # a checkpoint that can go once those runs are stored


Event = Tick | Notice | Finished | Ended
