"""Figures of any study's results.

Where a function takes `by`, those axes become colours; the others become panels. With
`ax`, a sequence of Axes takes the panels, and one Axes takes every series at once.
Each returns the Axes it drew in: one, or an array of them.

The limit of max|Q| is the largest possible |Q|, or the published bound in a study whose
claims are about that.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_div.errors import StudyError
from jaxrl_div.report import charts, panels, rerun_plots
from jaxrl_div.report.charts import By, Chart

if TYPE_CHECKING:
    from jaxrl_div.analysis.snapshot import Snapshot


def scatter(
    results: xr.Dataset, y: str = "discounted_return", *, by: By = None, ax: Any = None
) -> Axes | np.ndarray:
    """Each run's return, or another result `y`, against its max|Q|, and the limit."""
    return _plot(charts.scatter(results, y, _colours(by, ax)), ax)


def violin(results: xr.Dataset, *, by: By = None, ax: Any = None) -> Axes | np.ndarray:
    """The spread of max|Q| over seeds, on a log axis, and the limit."""
    return _plot(charts.violin(results, _colours(by, ax)), ax)


def curves(
    results: xr.Dataset,
    y: str | None = None,
    *,
    smooth: float | None = None,
    by: By = None,
    ax: Any = None,
) -> Axes | np.ndarray:
    """The median of `y` over seeds through training, with a band for the middle half.

    `y` is "max_q" by default, or "value_error" for planning. Time is in the budget's
    unit. Each run is first averaged over the trailing share `smooth` of its length: by
    default 0.02 for returns, and otherwise 0.
    """
    y = y or ("max_q" if "curve_max_q" in results else "value_error")
    return _plot(charts.curves(results, y, _colours(by, ax), smooth), ax)


def sensitivity(
    results: xr.Dataset,
    y: str,
    x: str | None = None,
    *,
    estimate: str = "median",
    by: By = None,
    ax: Any = None,
) -> Axes | np.ndarray:
    """The result `y` against the axis `x`, by default the longest of numbers.

    The "median" has bars for the middle half of the runs, and the "iqm", the
    interquartile mean, for its 95% interval. A verdict is drawn as its rate, with
    Wilson's interval.
    """
    return _plot(charts.sensitivity(results, y, x, _colours(by, ax), estimate), ax)


def heatmap(
    results: xr.Dataset,
    z: str = "diverged",
    x: str | None = None,
    y: str | None = None,
    *,
    ax: Any = None,
) -> Axes | np.ndarray:
    """The mean of the result `z` over seeds, over two axes: by default the longest."""
    return _plot(charts.heatmap(results, z, x, y), ax)


def maze(
    results: xr.Dataset, show: str = "error", *, ax: Any = None
) -> Axes | np.ndarray:
    """The first seed's "error", "values" or greedy "policy", drawn on its maze."""
    return _plot(charts.maze(results, show), ax)


def trace(run: "Snapshot", *, ax: Any = None) -> Axes | np.ndarray:
    """Q and the TD error of a rerun, update by update."""
    return _plot(rerun_plots.trace(run), ax)


def policy(
    run: "Snapshot", x: int = 0, y: int = 1, *, ax: Any = None
) -> Axes | np.ndarray:
    """A rerun's max Q and greedy action, in two panels.

    Each point is a remembered observation, or a state of a finite problem, placed by
    its numbers `x` and `y`.
    """
    return _plot(rerun_plots.policy(run, x, y), ax)


def _colours(by: By, ax: Any) -> By:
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
