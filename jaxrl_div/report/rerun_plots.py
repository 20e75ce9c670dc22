"""Figures of one run that `jd.rerun` has trained again."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.errors import StudyError
from jaxrl_div.report import panels
from jaxrl_div.report.charts import Chart
from jaxrl_div.report.drawing import POSSIBLE_RANGE, LegendEntries
from jaxrl_div.report.panels import COLOURS, MARKERS, Panel

if TYPE_CHECKING:
    from jaxrl_div.analysis.snapshot import Snapshot

VALUES, ERRORS, ACTIONS = "Q of each batch", "TD error of each batch", "greedy action"
MAX_POINTS = 5000
MAX_BINS = 2000  # along a trace. Each bin keeps the extremes of its updates.
LOG_AXIS_RATIO = 30  # Q gets a log axis past this many times the range's edge.


def trace(run: "Snapshot") -> Chart:
    """Return a chart of Q and of the TD error, update by update."""
    if not run.trace.sizes["update"]:
        raise StudyError("this rerun stops before its first update.")
    return Chart([Panel(VALUES, []), Panel(ERRORS, [])], partial(_draw_trace, run=run))


def policy(run: "Snapshot", x: int, y: int) -> Chart:
    """Return a chart of max Q and the greedy action, over the features `x` and `y`."""
    obs = positions = run.observations
    if mdp := getattr(run.structure.env, "mdp", None):
        obs, positions = obs[~mdp.terminal], mdp.coordinates[~mdp.terminal]
    if not len(obs):
        raise StudyError("this rerun stops before it stores a transition.")
    count = positions.shape[1]
    if count == 1:
        positions = np.pad(positions, ((0, 0), (0, 1)))
    if not {x, y} <= set(range(positions.shape[1])):
        raise StudyError(f"x and y must be from 0 to {count - 1}, not {x} and {y}.")
    every = ceil_div(len(obs), MAX_POINTS)
    what = "coordinate" if mdp else "observation"
    draw = partial(
        _draw_policy,
        q=run.q_values(obs[::every]),
        positions=positions[::every, [x, y]],
        labels=(f"{what} {x}", f"{what} {y}"),
        downward=bool(mdp and mdp.layout),
    )
    return Chart([Panel("max Q", []), Panel(ACTIONS, [])], draw, height=3.2)


def _draw_trace(ax: Axes, panel: Panel, run: "Snapshot") -> LegendEntries:
    finite = run.trace.astype(float).where(np.isfinite(run.trace["td_error"]))
    width = ceil_div(finite.sizes["update"], MAX_BINS)
    bins = finite.coarsen(update=width, boundary="pad")
    low, centre, high = bins.min(), bins.mean(), bins.max()
    legend: LegendEntries = {}
    if panel.title == ERRORS:
        ax.set_yscale("log")
        ax.plot(centre["step"], high["td_error"], color=COLOURS[0], linewidth=0.8)
        panels.plain_log_ticks(ax.yaxis)
    else:
        legend["least to greatest"] = ax.fill_between(
            centre["step"],
            low["q_min"],
            high["q_max"],
            color=COLOURS[1],
            alpha=0.3,
            lw=0,
        )
        [legend["mean"]] = ax.plot(centre["step"], centre["mean_q"], color=COLOURS[1])
        ends = [end for end in run.value_range if np.isfinite(end)]
        edge = max(map(abs, ends), default=0) or 1e3
        if high["max_q"].max() > LOG_AXIS_RATIO * edge:
            ax.set_yscale("symlog", linthresh=edge)
        for end in ends:
            legend[POSSIBLE_RANGE] = ax.axhline(end, color="0.25", ls="--", lw=1)
    label = "mean |TD error|" if panel.title == ERRORS else "Q"
    panels.label_axes(ax, panel.title, "steps", label)
    ax.locator_params(axis="x", nbins=5, integer=True)
    return legend


def _draw_policy(
    ax: Axes,
    panel: Panel,
    q: np.ndarray,
    positions: np.ndarray,
    labels: tuple[str, str],
    downward: bool,
) -> LegendEntries:
    style: dict[str, Any] = {"s": np.clip(7000 / len(q), 4, 70), "linewidths": 0}
    legend: LegendEntries = {}
    if panel.title == ACTIONS:
        for action in np.unique(greedy := q.argmax(1)):
            legend[f"action {action}"] = ax.scatter(
                *positions[greedy == action].T,
                color=COLOURS[action % len(COLOURS)],
                marker=MARKERS[action % len(MARKERS)],
                **style,
            )
    else:
        points = ax.scatter(positions[:, 0], positions[:, 1], c=q.max(1), **style)
        ax.figure.colorbar(points, ax=ax)
    ax.yaxis.set_inverted(downward)  # A maze's first row is at the top.
    panels.label_axes(ax, panel.title, *labels)
    return legend
