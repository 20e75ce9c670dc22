"""Drawing one panel of runs: a scatter plot, violins, single seeds or curves."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.stats import gaussian_kde, iqr

from jaxrl_div.analysis.cells import by_run, nonfinite_runs
from jaxrl_div.analysis.curves import quartiles, time_unit
from jaxrl_div.analysis.declared import finished_runs, learner_spec, scalar_metric
from jaxrl_div.report import panels
from jaxrl_div.report.panels import Panel

POSSIBLE_RANGE = "possible range"  # its label in a legend
LOG_TIME_RATIO = 20  # Time gets a log axis if one series is this many times as long.
VIOLIN_QUANTILES = np.linspace(0, 1, 21)

LegendEntries = dict[str, Artist]  # by their labels


def scatter(ax: Axes, panel: Panel, y: str) -> LegendEntries:
    """Draw each run's result `y` against its max|Q|."""
    metric = scalar_metric(panel.results, y)
    if metric.is_log:
        ax.set_yscale("log")
    legend: LegendEntries = {}
    marks = _draw_q_limit(ax, "x", panel)
    floor = _floor(panel)
    for series in panel.series:
        max_q, y_values = by_run(series.results, "max_q"), by_run(series.results, y)
        shown = np.isfinite(max_q) & (max_q > floor)
        legend[series.label] = ax.scatter(
            max_q[shown],
            y_values[shown],
            s=14,
            color=series.colour,
            marker=series.marker,
            alpha=0.75,
            linewidths=0,
        )
        marks |= mark_off_axis(ax, "x", max_q, floor, y_values, series.colour)
    ax.set_xscale("log")
    panels.label_axes(
        ax, panel.title, scalar_metric(panel.results, "max_q").label, metric.label
    )
    panels.plain_log_ticks(ax.xaxis)
    if metric.is_log:
        panels.plain_log_ticks(ax.yaxis)
    return legend | marks


def violin(ax: Axes, panel: Panel) -> LegendEntries:
    """Draw each series' max|Q| as a violin, with a point for each run."""
    legend = _draw_q_limit(ax, "y", panel)
    floor = _floor(panel)
    for x, series in enumerate(panel.series):
        max_q = by_run(series.results, "max_q").astype(float)
        values = max_q[np.isfinite(max_q) & (max_q > floor)]
        if len(np.unique(values)) > 2:
            y, half = _violin_outline(values)
            ax.fill_betweenx(
                y, x - half, x + half, color=series.colour, alpha=0.3, linewidth=0
            )
        ax.scatter(
            x + jitter(len(values)), values, s=6, color=series.colour, linewidths=0
        )
        if len(values):
            ax.hlines(np.nanmedian(max_q), x - 0.3, x + 0.3, color=series.colour)
        legend |= mark_off_axis(
            ax, "y", max_q, floor, x + jitter(len(max_q)), series.colour
        )

    ax.set_yscale("log")
    panels.name_ticks(ax, [series.label for series in panel.series])
    panels.label_axes(ax, panel.title, "", scalar_metric(panel.results, "max_q").label)
    panels.plain_log_ticks(ax.yaxis)
    return legend


def seeds(ax: Axes, panel: Panel, y: str) -> LegendEntries:
    """Draw the result `y` of each run against its seed."""
    metric = scalar_metric(panel.results, y)
    legend: LegendEntries = {}
    for series in panel.series:
        runs = series.results
        seed_of_run = runs["seed"].broadcast_like(runs["finished"])
        [legend[series.label]] = ax.plot(
            by_run(runs.assign(seed_of_run=seed_of_run), "seed_of_run"),
            by_run(runs, y).astype(float),
            series.marker,
            color=series.colour,
            markersize=4,
        )
    if metric.is_log:
        panels.log_from_zero(ax)
    if panel.results[y].dtype == bool:
        ax.set_yticks([0, 1], ["no", "yes"])
    ax.locator_params(axis="x", nbins=5, integer=True)
    panels.label_axes(ax, panel.title, "seed", metric.label)
    return legend


def curves(
    ax: Axes, panel: Panel, y: str, smooth: float | None = None
) -> LegendEntries:
    """Draw the median curve of `y` for each series, in a band for the middle half."""
    spec = learner_spec(panel.results)
    metric, wide_ranging = spec.metric(y), spec.curves.wide_ranging
    if smooth is None:
        smooth = metric.smooth
    unit = time_unit([series.results for series in panel.series])
    legend: LegendEntries = {}
    edge_marks: LegendEntries = {}
    lengths = []
    if metric.is_log:
        ax.set_yscale("log")
    for series in panel.series:
        time, low, median, high = quartiles(series.results, y, unit, smooth)
        stopped = nonfinite_runs(series.results)
        if not stopped.all():
            lengths.append(time.max(initial=1))
        if metric.is_log and wide_ranging and unit in series.results:
            edge_marks |= mark_off_axis(
                ax,
                "y",
                sizes=np.where(stopped, np.inf, 1),
                floor=0,
                along=by_run(series.results, unit),
                colour=series.colour,
            )
        if metric.is_log:
            low, median, high = (
                np.where(v > 0, v, np.nan) for v in (low, median, high)
            )
        ax.fill_between(time, low, high, color=series.colour, alpha=0.2, linewidth=0)
        marker = series.marker if np.isfinite(median).sum() == 1 else ""
        [legend[series.label]] = ax.plot(
            time, median, color=series.colour, linewidth=1.2, marker=marker
        )
    panels.label_axes(ax, panel.title, unit, metric.label)
    if wide_ranging and lengths and max(lengths) > LOG_TIME_RATIO * min(lengths):
        ax.set_xscale("log", nonpositive="mask")
    else:
        ax.locator_params(axis="x", nbins=4, integer=True)
    if metric.q_limit:
        legend |= _draw_q_limit(ax, "y", panel)
    if metric.is_log:
        if wide_ranging:
            frame_survivors(ax, panel, f"curve_{y}")
        panels.plain_log_ticks(ax.yaxis)
    return legend | edge_marks


def frame_survivors(ax: Axes, panel: Panel, name: str) -> None:
    """Let runs that overflowed leave the top of a log axis, not flatten the others."""
    runs = [
        (by_run(series.results, name), nonfinite_runs(series.results))
        for series in panel.series
    ]
    survivors = np.concatenate([values[~stopped].ravel() for values, stopped in runs])
    survivors = survivors[np.isfinite(survivors) & (survivors > 0)]
    if len(survivors) and any(stopped.any() for _, stopped in runs):
        bottom = survivors.min() / 3 if ax.get_yscale() == "log" else None
        ax.set_ylim(bottom, 1000 * survivors.max())


def _violin_outline(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a violin's heights and half-widths, from the density of the logarithms."""
    logs = np.log10(values)
    grid = np.union1d(
        np.linspace(logs.min(), logs.max(), 200), np.quantile(logs, VIOLIN_QUANTILES)
    )
    # The bandwidth follows Silverman's rule, which one outlying run cannot widen.
    narrowing = min(iqr(logs) / 1.34 / logs.std(), 1) or 1
    density = gaussian_kde(logs, 0.9 * narrowing * len(logs) ** -0.2)(grid)
    return 10**grid, 0.4 * density / density.max()


def _draw_q_limit(ax: Axes, axis: str, panel: Panel) -> LegendEntries:
    """Draw the limit that the learner declares for |Q|, across the `axis` "x" or "y".

    It is one dashed line if the series share it, and otherwise one in each colour.
    """
    if (q_limit := learner_spec(panel.results).q_limit) is None:
        return {}
    bounds = []
    for series in panel.series:
        label, sizes = q_limit(finished_runs(series.results))
        if len(sizes):
            bounds.append((float(np.median(sizes)), series.colour))
    if len({bound for bound, _ in bounds}) == 1:
        bounds = [(bounds[0][0], "0.25")]
    finite = [(bound, colour) for bound, colour in bounds if 0 < bound < np.inf]
    for bound, colour in finite:
        line = ax.axvline if axis == "x" else ax.axhline
        line(bound, color=colour, linestyle="--", linewidth=1)
        # The line alone would give a log axis no length, and matplotlib would warn.
        ax.update_datalim(np.outer([0.99, 1], [bound] * 2), axis == "x", axis == "y")
    handle = Line2D([], [], color="0.25", linestyle="--", linewidth=1)
    return {label: handle} if finite else {}


def _floor(panel: Panel) -> float:
    """Return the least max|Q| that is drawn at its true position.

    A run that never began to learn can sit decades below all others, and would squeeze
    them into a line. At most 3% of a panel's runs go to the edge for that reason.
    """
    max_q = np.concatenate([by_run(series.results, "max_q") for series in panel.series])
    values = np.sort(max_q[np.isfinite(max_q) & (max_q > 0)]).astype(float)
    if len(values) < 34 or values[0] == values[-1]:
        return 0
    low = values[int(0.03 * len(values))]
    return low * min(low / values[-1], 0.5)


def mark_off_axis(
    ax: Axes, axis: str, sizes: np.ndarray, floor: float, along: np.ndarray, colour: Any
) -> LegendEntries:
    """Mark the runs that a log axis has no place for, on its two edges.

    Args:
        ax: The panel's Axes.
        axis: The log axis, "x" or "y".
        sizes: Each run's value on it. An infinite one is marked at the far edge.
        floor: A run at or under this value is marked at the near edge.
        along: Each run's position on the other axis.
        colour: The colour of the marks.
    """
    legend: LegendEntries = {}
    below = "<" if axis == "x" else "v"
    for name, runs, edge, marker in (
        ("non-finite run", np.isinf(sizes), 1, "x"),
        ("run below the axis", sizes <= floor, 0, below),
    ):
        if runs.any():
            style: dict[str, Any] = {
                "marker": marker,
                "linestyle": "",
                "fillstyle": "none",
            }
            edges = np.full(runs.sum(), edge)
            if axis == "x":
                points, transform = (edges, along[runs]), ax.get_yaxis_transform()
            else:
                points, transform = (along[runs], edges), ax.get_xaxis_transform()
            ax.plot(*points, color=colour, transform=transform, clip_on=False, **style)
            legend[name] = Line2D([], [], color="0.25", **style)
    return legend


def jitter(count: int) -> np.ndarray:
    """Return sideways offsets that keep equal points apart."""
    return np.linspace(-0.15, 0.15, count + 2)[1:-1]
