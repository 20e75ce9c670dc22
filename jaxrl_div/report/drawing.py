"""What goes inside one panel of each kind of figure."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.stats import gaussian_kde, iqr

from jaxrl_div.analysis import curves as curve_bands
from jaxrl_div.analysis.cells import by_run
from jaxrl_div.analysis.summaries import RETURNS
from jaxrl_div.report import measures, panels
from jaxrl_div.report.measures import MEASURES
from jaxrl_div.report.panels import Panel

BOUND, NONFINITE, BELOW = "bound r/(1−γ)", "non-finite run", "run below the axis"
POSSIBLE, LARGEST = "possible range", "largest possible |Q|"
SMOOTH = 0.02
UNEVEN = 20  # times as long as another series, at which time gets a log axis
QUANTILES = np.linspace(0, 1, 21)

LegendEntries = dict[str, Artist]  # of the legend


def scatter(ax: Axes, panel: Panel, y: str) -> LegendEntries:
    measure = measures.scalar(panel.series[0].results, y)
    if measure.log:
        ax.set_yscale("log")
    keys: LegendEntries = {}
    extra = _bounds(ax, "x", panel)
    floor = _floor(panel)
    for series in panel.series:
        max_q, returns = by_run(series.results, "max_q"), by_run(series.results, y)
        shown = np.isfinite(max_q) & (max_q > floor)
        keys[series.label] = ax.scatter(
            max_q[shown],
            returns[shown],
            s=14,
            color=series.colour,
            marker=series.marker,
            alpha=0.75,
            linewidths=0,
        )
        extra |= off_axis(ax, "x", max_q, floor, returns, series.colour)
    ax.set_xscale("log")
    panels.label_axes(ax, panel.title, MEASURES["max_q"].label, measure.label)
    for axis in (ax.xaxis, ax.yaxis)[: 1 + measure.log]:
        panels.plain_log_ticks(axis)
    return keys | extra


def violin(ax: Axes, panel: Panel) -> LegendEntries:
    keys = _bounds(ax, "y", panel)
    floor = _floor(panel)
    for x, series in enumerate(panel.series):
        max_q = by_run(series.results, "max_q").astype(float)
        values = max_q[np.isfinite(max_q) & (max_q > floor)]
        if len(np.unique(values)) > 2:
            y, half = _outline(values)
            ax.fill_betweenx(
                y, x - half, x + half, color=series.colour, alpha=0.3, linewidth=0
            )
        ax.scatter(x + fan(len(values)), values, s=6, color=series.colour, linewidths=0)
        if len(values):
            ax.hlines(np.nanmedian(max_q), x - 0.3, x + 0.3, color=series.colour)
        keys |= off_axis(ax, "y", max_q, floor, x + fan(len(max_q)), series.colour)

    ax.set_yscale("log")
    panels.name_ticks(ax, [series.label for series in panel.series])
    panels.label_axes(ax, panel.title, "", MEASURES["max_q"].label)
    panels.plain_log_ticks(ax.yaxis)
    return keys


def curves(
    ax: Axes, panel: Panel, y: str, smooth: float | None = None
) -> LegendEntries:
    if smooth is None:
        smooth = SMOOTH if y in RETURNS else 0
    unit, measure = curve_bands.unit_of([s.results for s in panel.series]), MEASURES[y]
    keys: LegendEntries = {}
    marks: LegendEntries = {}
    ends, is_dqn = [], "soft_diverged" in panel.series[0].results
    if measure.log:
        ax.set_yscale("log")
    for series in panel.series:
        time, low, median, high = curve_bands.quartiles(series.results, y, unit, smooth)
        stopped = by_run(series.results, "nonfinite")
        if not stopped.all():
            ends.append(time.max(initial=1))
        if measure.log and not is_dqn:
            at, sizes = by_run(series.results, unit), np.where(stopped, np.inf, 1)
            marks |= off_axis(ax, "y", sizes, 0, at, series.colour)
        if measure.log:
            low, median, high = (
                np.where(v > 0, v, np.nan) for v in (low, median, high)
            )
        ax.fill_between(time, low, high, color=series.colour, alpha=0.2, linewidth=0)
        marker = series.marker if np.isfinite(median).sum() == 1 else ""
        [keys[series.label]] = ax.plot(
            time, median, color=series.colour, linewidth=1.2, marker=marker
        )
    panels.label_axes(ax, panel.title, unit, measure.label)
    if ends and max(ends) > UNEVEN * min(ends) and not is_dqn:
        ax.set_xscale("log", nonpositive="mask")
    else:
        ax.locator_params(axis="x", nbins=4, integer=True)
    if y in ("max_q", "q_percentile") and is_dqn:
        keys |= _bounds(ax, "y", panel)
    if measure.log:
        if not is_dqn:
            frame_survivors(ax, panel, f"curve_{y}")
        panels.plain_log_ticks(ax.yaxis)
    return keys | marks


def frame_survivors(ax: Axes, panel: Panel, name: str) -> None:
    """Let runs that overflowed leave the top of a log axis, not flatten the others."""
    runs = [
        (by_run(series.results, name), by_run(series.results, "nonfinite"))
        for series in panel.series
    ]
    kept = np.concatenate([values[~stopped].ravel() for values, stopped in runs])
    kept = kept[np.isfinite(kept) & (kept > 0)]
    if len(kept) and any(stopped.any() for _, stopped in runs):
        bottom = kept.min() / 3 if ax.get_yscale() == "log" else None
        ax.set_ylim(bottom, 1000 * kept.max())


def _outline(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A violin's heights and half-widths. The density is of the logarithm, as drawn."""
    logs = np.log10(values)
    grid = np.union1d(
        np.linspace(logs.min(), logs.max(), 200), np.quantile(logs, QUANTILES)
    )
    # Silverman's rule, which one far run cannot widen.
    narrowing = min(iqr(logs) / 1.34 / logs.std(), 1) or 1
    density = gaussian_kde(logs, 0.9 * narrowing * len(logs) ** -0.2)(grid)
    return 10**grid, 0.4 * density / density.max()


def _bounds(ax: Axes, axis: str, panel: Panel) -> LegendEntries:
    """Draw the largest possible |Q|, or the published bound in a study about that.

    It is one dashed line if the series share it, and otherwise one in each colour.
    """
    published = measures.shows_the_bound(panel.series[0].results)

    def of(runs: xr.Dataset) -> np.ndarray:
        if published:
            return by_run(runs, "bound")
        return np.maximum(-by_run(runs, "value_low"), by_run(runs, "value_high"))

    bounds = [
        (float(np.median(sizes)), series.colour)
        for series in panel.series
        if len(sizes := of(series.results))
    ]
    if len({bound for bound, _ in bounds}) == 1:
        bounds = [(bounds[0][0], "0.25")]
    finite = [(bound, colour) for bound, colour in bounds if 0 < bound < np.inf]
    for bound, colour in finite:
        line = ax.axvline if axis == "x" else ax.axhline
        line(bound, color=colour, linestyle="--", linewidth=1)
        # Alone, it would give a log axis no length, and matplotlib would warn.
        ax.update_datalim(np.outer([0.99, 1], [bound] * 2), axis == "x", axis == "y")
    key = Line2D([], [], color="0.25", linestyle="--", linewidth=1)
    return {BOUND if published else LARGEST: key} if finite else {}


def _floor(panel: Panel) -> float:
    """The least max|Q| to show in place.

    A run that never began to learn can sit decades below all others, and would squeeze
    them into a line. At most 3% of a panel's runs go to the edge for that reason.
    """
    max_q = np.concatenate([by_run(series.results, "max_q") for series in panel.series])
    values = np.sort(max_q[np.isfinite(max_q) & (max_q > 0)]).astype(float)
    if len(values) < 34 or values[0] == values[-1]:
        return 0
    low = values[int(0.03 * len(values))]
    return low * min(low / values[-1], 0.5)


def off_axis(
    ax: Axes, axis: str, max_q: np.ndarray, floor: float, along: np.ndarray, colour: Any
) -> LegendEntries:
    """Mark on its two edges the runs that the log `axis` has no place for."""
    keys: LegendEntries = {}
    below = "<" if axis == "x" else "v"
    for name, runs, edge, marker in (
        (NONFINITE, np.isinf(max_q), 1, "x"),
        (BELOW, max_q <= floor, 0, below),
    ):
        if runs.any():
            look: dict[str, Any] = {
                "marker": marker,
                "linestyle": "",
                "fillstyle": "none",
            }
            edges = np.full(runs.sum(), edge)
            if axis == "x":
                points, transform = (edges, along[runs]), ax.get_yaxis_transform()
            else:
                points, transform = (along[runs], edges), ax.get_xaxis_transform()
            ax.plot(*points, color=colour, transform=transform, clip_on=False, **look)
            keys[name] = Line2D([], [], color="0.25", **look)
    return keys


def fan(count: int) -> np.ndarray:
    """Sideways offsets that keep equal points apart."""
    return np.linspace(-0.15, 0.15, count + 2)[1:-1]
