"""Drawing a maze, with the values or the policy that one run learned in it."""

import json
from functools import lru_cache

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxrl_div.analysis.cells import by_run
from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems import mazes
from jaxrl_div.problems.mdp import MDP
from jaxrl_div.report import panels
from jaxrl_div.report.drawing import LegendEntries
from jaxrl_div.report.panels import Panel

# The views of a maze, each with the label of its colour bar.
VIEWS = {"error": "V − true V", "values": "V", "policy": ""}
ARRIVES, LOST, BLOCKED = "#DCEBF5", "#F6C9A8", "0.35"  # the colours of squares
MAX_ARROWS = 32 * 32


def has_mazes(results: xr.Dataset) -> bool:
    """Return whether every run can be drawn on a maze."""
    return "maze" in results and bool((results["maze"] >= 0).all())


def check(results: xr.Dataset, show: str) -> None:
    """Raise a `StudyError` unless the results can be drawn in the view `show`."""
    if show not in VIEWS:
        raise unknown_name("view", show, VIEWS)
    if not has_mazes(results):
        raise StudyError(
            "only runs on a maze can be drawn as one. Select those first. For "
            "dqn, they need the diagnostic 'true_error'."
        )


def first_maze(results: xr.Dataset) -> MDP:
    """Return the maze of the first finished run."""
    return _maze(results.attrs["mazes"], int(by_run(results, "maze")[0]))


def draw(ax: Axes, panel: Panel, show: str) -> LegendEntries:
    """Draw the first seed's errors, values or greedy policy on its maze."""
    [series] = panel.series
    if not series.results["finished"].any():
        panels.label_axes(ax, f"{panel.title}: missing", "", "")
        ax.set_axis_off()
        return {}
    mdp = first_maze(series.results)
    values, true_values, policy = (
        by_run(series.results, name)[0, : mdp.num_states]
        for name in ("state_values", "true_values", "policy")
    )
    legend: LegendEntries = {}
    if show == "policy":
        colour_map = colors.ListedColormap([LOST, ARRIVES])
        _paint(ax, mdp, _reaches_goal(mdp, policy), colour_map, colors.Normalize(0, 1))
        _draw_arrows(ax, mdp, policy)
        legend = {"arrives": Patch(color=ARRIVES), "never arrives": Patch(color=LOST)}
    else:
        if show == "error":
            # The scale reaches at least 1e-3, so that rounding shows no pattern.
            norm = colors.CenteredNorm(0, max(abs(values - true_values).max(), 1e-3))
            _paint(ax, mdp, values - true_values, "RdBu_r", norm)
        else:
            _paint(ax, mdp, values, "viridis", None)
        bar_axes = ax.inset_axes((1.04, 0, 0.05, 1))
        ax.figure.colorbar(ax.images[-1], bar_axes, label=VIEWS[show])

    ax.plot(*mdp.coordinates[mdp.terminal].T, "k*", markersize=11, clip_on=False)
    legend["goal"] = Line2D([], [], color="k", marker="*", markersize=11, linestyle="")
    if mdp.layout and mdp.layout.walls:
        cells = np.array(mdp.layout.walls)
        middle = cells.mean(1)
        half = (cells[:, 1] - cells[:, 0])[:, ::-1] / 2
        segments = np.stack([middle - half, middle + half], 1)
        ax.add_collection(LineCollection(list(segments), colors="k", linewidths=2.5))
        legend["wall"] = Line2D([], [], color="k", linewidth=2.5)
    panels.label_axes(ax, panel.title, "x", "y")
    ax.locator_params(integer=True, nbins=6)
    ax.spines[:].set_visible(True)
    ax.grid(False)
    return legend


@lru_cache(16)
def _maze(layouts_json: str, number: int) -> MDP:
    layout = json.loads(layouts_json)[number]
    return mazes.maze("\n".join(layout["rows"]), layout["walls"])


def _paint(
    ax: Axes, mdp: MDP, values: np.ndarray, colour_map: object, norm: object
) -> None:
    assert mdp.layout
    picture = np.full(mdp.layout.cells.shape, np.nan)
    picture[mdp.layout.cells != mazes.BLOCKED] = values
    ax.set_facecolor(BLOCKED)
    ax.imshow(picture, colour_map, norm, interpolation="nearest")  # type: ignore[arg-type]


def _reaches_goal(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """Return whether the policy ends from each state, by doubling its steps."""
    states = np.arange(mdp.num_states)
    successor = np.where(mdp.terminal, states, mdp.successors[states, policy, 0])
    for _ in range(mdp.num_states.bit_length()):
        successor = successor[successor]
    return mdp.terminal[successor]


def _draw_arrows(ax: Axes, mdp: MDP, policy: np.ndarray) -> None:
    every = int(np.ceil(np.sqrt(mdp.num_states / MAX_ARROWS)))
    weight = 0.8 if mdp.num_states > 400 else 0.6  # Large squares get thin arrows.
    shown = ~mdp.terminal & ~(mdp.coordinates % every).any(1)
    ax.quiver(
        *mdp.coordinates[shown].T,
        *np.array(mazes.MOVES)[policy[shown]].T,
        angles="xy",
        units="xy",
        scale_units="xy",
        scale=1.35 / (weight * every),
        width=0.11 * weight * every,
        headwidth=4.5,
        headlength=3.5,
        headaxislength=3.2,
        pivot="middle",
        color="0.2",
    )
