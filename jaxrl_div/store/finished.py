"""Finished runs, in the form in which executors and sources hand them to the store."""

from typing import NamedTuple

import numpy as np

# The times that results record, and the index of each.
SECONDS = "wall_seconds", "compile_seconds", "training_seconds"
WALL, COMPILING, TRAINING = range(len(SECONDS))


class FinishedBatch(NamedTuple):
    """A batch of N runs that have ended, with their results.

    Attributes:
        runs: Their indices in the study, shape [N].
        outcome: Each result by name, shape [N, ...].
        origin: What computed them. See `provenance`.
        seconds: The time that they took together, for each entry of `SECONDS`.
    """

    runs: np.ndarray
    outcome: dict[str, np.ndarray]
    origin: str
    seconds: np.ndarray
