"""The built-in finite problems. docs/problems.md describes each."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems.mazes import maze
from jaxrl_div.problems.mdp import MDP

RANGES = {"size": (2, 1000), "actions": (2, 1000), "termination": (0.0, 1.0)}


def empty_maze(size: int = 51) -> MDP:
    return maze(_open_square(size))


def wall_maze() -> MDP:
    walls = [((5, y), (6, y)) for y in range(31, 51)]
    return maze(_open_square(51), walls + [(a[::-1], b[::-1]) for a, b in walls])


def exploration_example(actions: int = 10) -> MDP:
    """Wiering's section 4. Only the last action leads from state 0.5 to state 1."""
    P = np.zeros((3, actions, 3))
    P[0, :-1, 0] = P[0, -1, 1] = P[1, :, 2] = 1
    R = np.zeros((3, actions))
    return MDP(P, R, terminal=[2], start=0, coordinates=[0.5, 1, 0])


def baird() -> MDP:
    """Action 0 is dashed and action 1 solid. The coordinates are Baird's features."""
    P = np.zeros((7, 2, 7))
    P[:, 0, :6], P[:, 1, 6] = 1 / 6, 1
    features = np.column_stack([2 * np.eye(7), np.ones(7)])
    features[6, 6:] = 1, 2
    return MDP(P, np.zeros((7, 2)), coordinates=features)


def tsitsiklis_van_roy(termination: float = 0.1) -> MDP:
    """A state worth w leads to one worth 2w, which stays or ends."""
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
    """A built-in problem. It ignores the parameters that belong to another."""
    if name not in EXAMPLES:
        raise unknown_name("problem", name, EXAMPLES)
    check_params(params)
    return _made(name, tuple(sorted(params.items())))


def check_params(params: Mapping[str, Any]) -> None:
    for key, value in params.items():
        if key not in RANGES:
            raise unknown_name("problem parameter", key, RANGES)
        low, high = RANGES[key]
        if type(value) not in (int, type(low)) or not low <= value <= high:
            kind = "a whole number" if isinstance(low, int) else "a number"
            raise StudyError(
                f"problem_params.{key} = {value!r}: must be {kind} from {low:g} to "
                f"{high:g}."
            )


@lru_cache(64)
def _made(name: str, params: tuple[tuple[str, Any], ...]) -> MDP:
    own = inspect.signature(EXAMPLES[name]).parameters
    return EXAMPLES[name](**{key: value for key, value in params if key in own})


def _open_square(size: int) -> str:
    return "G" + "\n".join(["." * size] * size)[1:]
