"""The built-in finite problems. docs/problems.md describes each."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems.mazes import maze
from jaxrl_div.problems.mdp import MDP

PARAMETER_RANGES = {"size": (2, 1000), "actions": (2, 1000), "termination": (0.0, 1.0)}


def empty_maze(size: int = 51) -> MDP:
    """Return a square maze with no walls, whose goal is the top left cell."""
    return maze(_open_square(size))


def wall_maze() -> MDP:
    """Return the empty 51 × 51 maze with two walls, each 20 cells long."""
    walls = [((5, y), (6, y)) for y in range(31, 51)]
    return maze(_open_square(51), walls + [(a[::-1], b[::-1]) for a, b in walls])


def exploration_example(actions: int = 10) -> MDP:
    """Return the example in section 4 of Wiering (2004).

    The states have the coordinates 0.5 and 1. Only the last action leads from the first
    to the second, from which every action ends the episode.
    """
    P = np.zeros((3, actions, 3))
    P[0, :-1, 0] = P[0, -1, 1] = P[1, :, 2] = 1
    R = np.zeros((3, actions))
    return MDP(P, R, terminal=[2], start=0, coordinates=[0.5, 1, 0])


def baird() -> MDP:
    """Return Baird's counterexample, with his features as the coordinates.

    Action 0 is the dashed action, and action 1 the solid one.
    """
    P = np.zeros((7, 2, 7))
    P[:, 0, :6], P[:, 1, 6] = 1 / 6, 1
    features = np.column_stack([2 * np.eye(7), np.ones(7)])
    features[6, 6:] = 1, 2
    return MDP(P, np.zeros((7, 2)), coordinates=features)


def tsitsiklis_van_roy(termination: float = 0.1) -> MDP:
    """Return Tsitsiklis and Van Roy's counterexample.

    With raw features, a state worth w leads to one worth 2w. That one ends the episode
    with probability `termination`, and otherwise stays in place.
    """
    P = np.zeros((3, 1, 3))
    P[0, 0, 1], P[1, 0, 1:] = 1, (1 - termination, termination)
    return MDP(P, np.zeros((3, 1)), terminal=[2], start=0, coordinates=[1, 2, 0])


EXAMPLES: dict[str, Callable[..., MDP]] = {
    "empty-maze": empty_maze,
    "wall-maze": wall_maze,
    "exploration-example": exploration_example,
    "baird": baird,
    "tsitsiklis-van-roy": tsitsiklis_van_roy,
}


def make(name: str, params: Mapping[str, Any]) -> MDP:
    """Return a built-in problem. It ignores parameters that belong to another."""
    if name not in EXAMPLES:
        raise unknown_name("problem", name, EXAMPLES)
    check_params(params)
    return _make_cached(name, tuple(sorted(params.items())))


def check_params(params: Mapping[str, Any]) -> None:
    """Check the names and ranges of `problem_params`."""
    for key, value in params.items():
        if key not in PARAMETER_RANGES:
            raise unknown_name("problem parameter", key, PARAMETER_RANGES)
        low, high = PARAMETER_RANGES[key]
        if type(value) not in (int, type(low)) or not low <= value <= high:
            kind = "a whole number" if isinstance(low, int) else "a number"
            raise StudyError(
                f"problem_params.{key} = {value!r}: must be {kind} from {low:g} to "
                f"{high:g}."
            )


@lru_cache(64)
def _make_cached(name: str, params: tuple[tuple[str, Any], ...]) -> MDP:
    accepted = inspect.signature(EXAMPLES[name]).parameters
    return EXAMPLES[name](**{key: value for key, value in params if key in accepted})


def _open_square(size: int) -> str:
    """Return the text of a square maze whose goal is the top left cell."""
    return "G" + "\n".join(["." * size] * size)[1:]
