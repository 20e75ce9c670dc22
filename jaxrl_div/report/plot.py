"""Figures of any study's results.

Where a function takes `by`, those axes of the study become colours, and the others
become panels. Its `ax` may be a sequence with an Axes for each panel, or one Axes,
which then takes every series at once. Each function returns the Axes that it drew in:
one, or an array of them.

Figures of max|Q| draw its limit as a dashed line. That is the largest possible |Q|, or
the published bound in a study whose claims are about that bound.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_div.analysis.declared import curve_metrics
from jaxrl_div.errors import StudyError
from jaxrl_div.report import charts, panels, rerun_plots
from jaxrl_div.report.charts import By, Chart

if TYPE_CHECKING:
    from jaxrl_div.analysis.snapshot import Snapshot


def scatter(
    results: xr.Dataset, y: str = "discounted_return", *, by: By = None, ax: Any = None
) -> Axes | np.ndarray:
    """Plot each run's return, or another result `y`, against its max|Q|."""
    return _plot(charts.scatter(results, y, _colour_axes(by, ax)), ax)


def violin(results: xr.Dataset, *, by: By = None, ax: Any = None) -> Axes | np.ndarray:
    """Plot the spread of max|Q| over seeds, on a log axis."""
    return _plot(charts.violin(results, _colour_axes(by, ax)), ax)


def curves(
    results: xr.Dataset,
    y: str | None = None,
    *,
    smooth: float | None = None,
    by: By = None,
    ax: Any = None,
) -> Axes | np.ndarray:
    """Plot the median of `y` through training, with a band for the middle half of runs.

    By default `y` is the learner's first curve, which is "max_q", or "value_error" for
    planning. Time is in the budget's unit. Each run is first averaged over the trailing
    share `smooth` of its length, which by default is 0.02 for returns and otherwise 0.
    """
    if y is None:
        if not (metrics := curve_metrics(results)):
            raise StudyError("these results have no curves.")
        y = metrics[0].name
    return _plot(charts.curves(results, y, _colour_axes(by, ax), smooth), ax)


def sensitivity(
    results: xr.Dataset,
    y: str,
    x: str | None = None,
    *,
    estimate: str = "median",
    by: By = None,
    ax: Any = None,
) -> Axes | np.ndarray:
    """Plot the result `y` against the axis `x`, by default the longest of numbers.

    The "median" has bars for the middle half of the runs, and the "iqm", the
    interquartile mean, for its 95% interval. A verdict is drawn as its rate, with
    Wilson's interval.
    """
    return _plot(charts.sensitivity(results, y, x, _colour_axes(by, ax), estimate), ax)


def heatmap(
    results: xr.Dataset,
    z: str = "diverged",
    x: str | None = None,
    y: str | None = None,
    *,
    ax: Any = None,
) -> Axes | np.ndarray:
    """Plot the mean of `z` over seeds on a grid of two axes, by default the longest."""
    return _plot(charts.heatmap(results, z, x, y), ax)


def maze(
    results: xr.Dataset, show: str = "error", *, ax: Any = None
) -> Axes | np.ndarray:
    """Plot the first seed's "error", "values" or greedy "policy" on its maze."""
    return _plot(charts.maze(results, show), ax)


def trace(run: "Snapshot", *, ax: Any = None) -> Axes | np.ndarray:
    """Plot Q and the TD error of a rerun, update by update."""
    return _plot(rerun_plots.trace(run), ax)


def policy(
    run: "Snapshot", x: int = 0, y: int = 1, *, ax: Any = None
) -> Axes | np.ndarray:
    """Plot a rerun's max Q and greedy action, in two panels.

    Each point is an observation in the replay buffer, or a state of a finite problem.
    `x` and `y` are the indices of the two features or coordinates that place it.
    """
    return _plot(rerun_plots.policy(run, x, y), ax)


def _colour_axes(by: By, ax: Any) -> By:
    return panels.EVERY_AXIS if isinstance(ax, Axes) else by


def _plot(chart: Chart, ax: Any) -> Axes | np.ndarray:
    count = len(chart.panels)
    if ax is None:
        from matplotlib import pyplot

        axes = panels.lay_out(pyplot.figure(), count, chart.height)
    elif len(axes := list(np.ravel(ax))) != count:
        raise StudyError(
            f"ax must have an Axes for each of the {count} panels, not {len(axes)}."
        )
    chart.fill(axes, own_figure=ax is None)
    return axes[0] if len(axes) == 1 else np.array(axes)
