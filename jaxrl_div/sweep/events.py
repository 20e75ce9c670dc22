"""What a task tells the engine. None of it needs JAX, so any process can pass it on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

SECONDS = "wall_seconds", "compile_seconds", "training_seconds"
WALL, COMPILING, TRAINING = range(len(SECONDS))


class Tick(NamedTuple):
    """How far one task has come. Each number is a sum over its runs."""

    task: int
    done: int
    fraction: float
    updates: int


class Notice(NamedTuple):
    """Something that the user should know, and that stops nothing."""

    text: str


class Finished(NamedTuple):
    runs: np.ndarray  # positions in the study
    outcome: dict[str, np.ndarray]  # a leading entry for each run
    origin: str  # see `origins`
    seconds: np.ndarray  # for each of SECONDS


class Ended(NamedTuple):
    """A task's last word, whether its runs finished or it was stopped."""

    tick: Tick
    spent: Path | None  # a checkpoint that can go once those runs are stored


Event = Tick | Notice | Finished | Ended
