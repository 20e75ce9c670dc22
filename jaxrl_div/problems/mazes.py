"""Mazes, which are drawn as text and become finite MDPs."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.problems import arrays
from jaxrl_div.problems.mdp import MDP, Layout

FREE, BLOCKED, GOAL = ".#G"
MOVES = (0, -1), (1, 0), (0, 1), (-1, 0)  # north, east, south, west, as (x, y)
MAX_CELLS = 1_000_000


def maze(text: str, walls: Iterable[Any] = (), *, name: str = "") -> MDP:
    """Return the MDP of a maze. Each move costs 1, and a blocked move stays in place.

    The states are the cells that are not blocked, row by row. Their coordinates are
    (x, y): the column, and the row from the top. The actions are north, east, south and
    west. A goal is terminal, but keeps its ordinary moves, so that it can be a sample.

    Args:
        text: Rows of `.` (free), `#` (blocked) and `G` (goal).
        walls: Pairs of neighbouring cells, such as `[((5, 0), (6, 0))]`.
        name: Its label in a study.
    """
    if not isinstance(text, str):
        raise StudyError(f"a maze is text, not {text!r}. For a file, use jd.problem.")
    rows = _parse_rows(text)
    layout = Layout(rows, _parse_walls(walls, len(rows[0]), len(rows)))
    y, x = np.nonzero(layout.cells != BLOCKED)
    states = np.arange(len(x))
    # A blocked cell has −1. So has one more row and column, which the index −1 reaches
    # too, so that they close all four sides.
    state_at = np.full(np.add(layout.cells.shape, 1), -1)
    state_at[y, x] = states
    successors = np.stack([state_at[y + dy, x + dx] for dx, dy in MOVES], 1)
    for wall in layout.walls:
        for (x0, y0), (x1, y1) in (wall, wall[::-1]):
            if state_at[y0, x0] >= 0:
                successors[state_at[y0, x0], MOVES.index((x1 - x0, y1 - y0))] = -1
    successors = np.where(successors < 0, states[:, None], successors)[..., None]
    mdp = MDP(
        np.ones(successors.shape),
        np.full(successors.shape, -1),
        successors=successors,
        terminal=layout.cells[y, x] == GOAL,
        coordinates=np.stack([x, y], 1),
        name=name,
    )
    mdp.layout = layout
    return mdp


def _parse_rows(text: str) -> tuple[str, ...]:
    """Return the rows without indentation. Errors name a line of the original text."""
    lines = [line.rstrip() for line in text.removeprefix("\ufeff").splitlines()]
    rows = textwrap.dedent("\n".join(lines)).strip("\n").splitlines()
    if sum(map(len, rows)) > MAX_CELLS:
        raise StudyError(f"a maze may have at most {MAX_CELLS:,} cells.")
    first_line = next((number for number, line in enumerate(lines, 1) if line), 1)
    for number, row in enumerate(rows, first_line):
        if rest := row.lstrip(FREE + BLOCKED + GOAL):
            column = len(lines[number - 1]) - len(rest) + 1
            raise StudyError(
                f"line {number}, column {column}: unknown character {rest[0]!r}. A "
                "maze has '.' (free), '#' (blocked) and 'G' (goal)."
            )
        if len(row) != len(rows[0]):
            raise StudyError(
                f"line {number} has {len(row)} cells, and line {first_line} has "
                f"{len(rows[0])}. A maze's rows must be equally long."
            )
    if not any(GOAL in row for row in rows):
        raise StudyError("the maze has no goal. Mark a cell with 'G'.")
    if not any(FREE in row for row in rows):
        raise StudyError("the maze has no free cell. Mark one with '.'.")
    return tuple(rows)


def _parse_walls(walls: Iterable[Any], width: int, height: int) -> tuple[Any, ...]:
    """Return the distinct walls in sorted order, so that equal mazes compare equal."""
    checked = set()
    for wall in walls:
        cells = arrays.as_floats(f"the wall {wall!r}", wall)
        if (
            cells.shape != (2, 2)
            or (cells % 1).any()
            or abs(cells[0] - cells[1]).sum() != 1
        ):
            raise StudyError(
                f"the wall {wall!r} must be two neighbouring cells, such as "
                "((5, 0), (6, 0))."
            )
        if ((cells < 0) | (cells >= (width, height))).any():
            raise StudyError(
                f"the wall {wall!r} lies outside the maze, where x is below {width} "
                f"and y below {height}."
            )
        checked.add(tuple(sorted(map(tuple, cells.astype(int).tolist()))))
    return tuple(sorted(checked))
