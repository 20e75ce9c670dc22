"""Figures of one rerun."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from jaxrl_div.errors import StudyError
from jaxrl_div.report import panels
from jaxrl_div.report.charts import Chart
from jaxrl_div.report.drawing import POSSIBLE, LegendEntries
from jaxrl_div.report.measures import MEASURES
from jaxrl_div.report.panels import COLOURS, MARKERS, Panel

if TYPE_CHECKING:
    from jaxrl_div.analysis.snapshot import Snapshot

VALUES, ERRORS, ACTIONS = "Q of each batch", "TD error of each batch", "greedy action"
MOST_POINTS = 5000
MOST_SPANS = 2000  # along a trace. Each keeps the extremes of its updates
LINEAR_REACH = 30  # times the edge of the possible range, past which Q gets a log axis


def trace(run: "Snapshot") -> Chart:
    if not run.trace.sizes["update"]:
        raise StudyError("this rerun stops before its first update.")
    return Chart([Panel(VALUES, []), Panel(ERRORS, [])], partial(_trace, run=run))


def policy(run: "Snapshot", x: int, y: int) -> Chart:
    obs = places = run.observations
    if mdp := getattr(run.structure.env, "mdp", None):
        obs, places = obs[~mdp.terminal], mdp.coordinates[~mdp.terminal]
    if not len(obs):
        raise StudyError("this rerun stops before it remembers a transition.")
    count = places.shape[1]
    if count == 1:
        places = np.pad(places, ((0, 0), (0, 1)))
    if not {x, y} <= set(range(places.shape[1])):
        raise StudyError(f"x and y must be from 0 to {count - 1}, not {x} and {y}.")
    every = -(-len(obs) // MOST_POINTS)
    what = "coordinate" if mdp else "observation"
    draw = partial(
        _policy,
        q=run.q_values(obs[::every]),
        places=places[::every, [x, y]],
        labels=(f"{what} {x}", f"{what} {y}"),
        downward=bool(mdp and mdp.layout),
    )
    return Chart([Panel("max Q", []), Panel(ACTIONS, [])], draw, height=3.2)


def _trace(ax: Axes, panel: Panel, run: "Snapshot") -> LegendEntries:
    finite = run.trace.astype(float).where(np.isfinite(run.trace["td_error"]))
    width = -(-finite.sizes["update"] // MOST_SPANS)
    spans = finite.coarsen(update=width, boundary="pad")
    low, middle, high = spans.min(), spans.mean(), spans.max()
    keys: LegendEntries = {}
    if panel.title == ERRORS:
        ax.set_yscale("log")
        ax.plot(middle["step"], high["td_error"], color=COLOURS[0], linewidth=0.8)
        panels.plain_log_ticks(ax.yaxis)
    else:
        keys["least to greatest"] = ax.fill_between(
            middle["step"],
            low["q_min"],
            high["q_max"],
            color=COLOURS[1],
            alpha=0.3,
            lw=0,
        )
        [keys["mean"]] = ax.plot(middle["step"], middle["mean_q"], color=COLOURS[1])
        ends = [end for end in run.value_range if np.isfinite(end)]
        edge = max(map(abs, ends), default=0) or 1e3
        if high["max_q"].max() > LINEAR_REACH * edge:
            ax.set_yscale("symlog", linthresh=edge)
        for end in ends:
            keys[POSSIBLE] = ax.axhline(end, color="0.25", ls="--", lw=1)
    label = MEASURES["td_error"].label if panel.title == ERRORS else "Q"
    panels.label_axes(ax, panel.title, "steps", label)
    ax.locator_params(axis="x", nbins=5, integer=True)
    return keys


def _policy(
    ax: Axes,
    panel: Panel,
    q: np.ndarray,
    places: np.ndarray,
    labels: tuple[str, str],
    downward: bool,
) -> LegendEntries:
    look: dict[str, Any] = {"s": np.clip(7000 / len(q), 4, 70), "linewidths": 0}
    keys: LegendEntries = {}
    if panel.title == ACTIONS:
        for action in np.unique(greedy := q.argmax(1)):
            keys[f"action {action}"] = ax.scatter(
                *places[greedy == action].T,
                color=COLOURS[action % len(COLOURS)],
                marker=MARKERS[action % len(MARKERS)],
                **look,
            )
    else:
        points = ax.scatter(places[:, 0], places[:, 1], c=q.max(1), **look)
        ax.figure.colorbar(points, ax=ax)
    ax.yaxis.set_inverted(downward)  # a maze's first row is at the top
    panels.label_axes(ax, panel.title, *labels)
    return keys
