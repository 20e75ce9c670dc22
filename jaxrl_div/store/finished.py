"""Finished runs, in the form in which every source hands them to the store."""

from typing import NamedTuple

import numpy as np

# The times that results record, and the index of each.
SECONDS = "wall_seconds", "compile_seconds", "training_seconds"
WALL, COMPILING, TRAINING = range(len(SECONDS))


class Finished(NamedTuple):
    """Some runs that have ended, with their results."""

    runs: np.ndarray  # their indices in the study
    outcome: dict[str, np.ndarray]  # each result, with a leading entry for each run
    origin: str  # what made them: see `provenance`
    seconds: np.ndarray  # the time that they took, for each of SECONDS
