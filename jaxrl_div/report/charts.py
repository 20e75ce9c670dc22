"""Charts, each of which is some panels and a way to draw one.

The report and `jd.plot` both use them. In each function, the axes `by` become colours
and the other axes become panels.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_div.analysis.declared import (
    counts_toward,
    curve_metric,
    learner_spec,
    scalar_metric,
)
from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.report import drawing, grids, mazes, panels, value_plots
from jaxrl_div.report.panels import HEIGHT, Panel
from jaxrl_div.store.labelling import axes

By = str | Sequence[str] | None
MAX_SEEDS = 5000  # whose curves are drawn


class Chart(NamedTuple):
    """A figure that has not been drawn yet.

    Attributes:
        panels: The runs that each panel shows.
        draw: Draws one panel, and returns its entries for the legend.
        colour_bar: The label of a colour bar that all panels share, if they have one.
        height: The height of a panel, in inches.
    """

    panels: list[Panel]
    draw: Callable[[Axes, Panel], drawing.LegendEntries]
    colour_bar: str = ""
    height: float = HEIGHT

    def fill(self, all_axes: list[Axes], *, own_figure: bool) -> None:
        """Draw each panel in its Axes, which are the caller's unless `own_figure`."""
        legend_entries: drawing.LegendEntries = {}
        for ax, panel in zip(all_axes, self.panels, strict=True):
            legend_entries |= self.draw(ax, panel)
        if self.colour_bar:
            grids.colour_bar(all_axes, self.colour_bar, own_figure=own_figure)
        panels.legend(all_axes, legend_entries, shared=own_figure)


class Captioned(NamedTuple):
    """A chart of the report, with its file name and its caption."""

    stem: str  # the file's name without a suffix, which never holds a user's label
    chart: Chart
    caption: str


def scatter(
    results: xr.Dataset, y: str, by: By = None, within: Sequence[str] = ()
) -> Chart:
    """Return each run's result `y` against its max|Q|, pooling the axes `within`."""
    _check_q_limit(results)
    scalar_metric(results, y)
    return Chart(panels.arrange(results, by, within), partial(drawing.scatter, y=y))


def values(results: xr.Dataset, by: By = None) -> Chart:
    """Return each run's sample of Q beside its possible range."""
    return Chart(panels.arrange(first_seeds(results), by), value_plots.draw)


def violin(results: xr.Dataset, by: By = None) -> Chart:
    """Return the spread of max|Q| over seeds."""
    _check_q_limit(results)
    return Chart(panels.arrange(results, by), drawing.violin)


def curves(
    results: xr.Dataset, y: str, by: By = None, smooth: float | None = None
) -> Chart:
    """Return the quartiles of the curve of `y` through training."""
    curve_metric(results, y)
    return Chart(
        panels.arrange(first_seeds(results), by),
        partial(drawing.curves, y=y, smooth=smooth),
    )


def seeds(results: xr.Dataset, y: str) -> Chart:
    """Return the result `y` of each seed."""
    scalar_metric(results, y)
    return Chart(panels.arrange(results, by=None), partial(drawing.seeds, y=y))


def first_seeds(results: xr.Dataset) -> xr.Dataset:
    """Return the seeds whose curves are drawn. More would only take memory."""
    return results.isel(seed=slice(MAX_SEEDS)) if "seed" in results.dims else results


def sensitivity(
    results: xr.Dataset,
    y: str,
    x: str | None = None,
    by: By = None,
    estimate: str = "median",
) -> Chart:
    """Return an estimate of the result `y` over seeds, against the axis `x`."""
    scalar_metric(results, y)
    if estimate not in ("median", "iqm"):
        raise unknown_name("estimate", estimate, ("median", "iqm"))
    [x] = _choose_axes(results, x)
    draw = partial(grids.sensitivity, y=y, x=x, estimate=estimate)
    return Chart(panels.arrange(results, by, within=[x]), draw)


def factors(results: xr.Dataset, y: str, by: str) -> Chart:
    """Return a panel for each axis but `by`, with `y` averaged over the other axes."""
    names = [name for name in axes(results) if name != by]
    counted = results[[y]].astype(float).where(counts_toward(results, y))
    pooled_panels = []
    for name in names:
        pooled = counted.mean([other for other in names if other != name])
        pooled.attrs = results.attrs
        pooled["finished"] = pooled[y].notnull()
        [panel] = panels.arrange(pooled, by, within=[name])
        pooled_panels.append(panel._replace(title=name))

    def draw(ax: Axes, panel: Panel) -> drawing.LegendEntries:
        legend_entries = grids.sensitivity(
            ax, panel._replace(title=""), y, panel.title, "mean"
        )
        if results[y].dtype == bool:
            ax.set_ylim(grids.SHARE_LIMITS)
        return legend_entries

    return Chart(pooled_panels, draw)


def heatmap(
    results: xr.Dataset, z: str, x: str | None = None, y: str | None = None
) -> Chart:
    """Return the mean of the result `z` over seeds, on a grid of two axes."""
    label = scalar_metric(results, z).axis_label
    x, y = _choose_axes(results, x, y)
    draw = partial(grids.heatmap, z=z, x=x, y=y, norm=grids.shared_norm(results, z))
    return Chart(panels.arrange(results, [], within=[x, y]), draw, label)


def maze(results: xr.Dataset, show: str) -> Chart:
    """Return the first seed's "error", "values" or "policy", drawn on its maze."""
    mazes.check(results, show)
    height = 4.2 if show == "policy" else HEIGHT
    draw = partial(mazes.draw, show=show)
    return Chart(panels.arrange(results, by=[]), draw, height=height)


def _choose_axes(results: xr.Dataset, *given: str | None) -> list[str]:
    """Return the axes that a panel spans. For None, prefer a long axis of numbers."""
    names = axes(results)
    for name in filter(None, given):
        if name not in names:
            raise unknown_name("axis", name, names)

    def merit(name: str) -> tuple[Any, ...]:
        size = results.sizes[name]
        return size > 1, np.issubdtype(results[name].dtype, np.number), size

    spare = sorted((n for n in names if n not in given), key=merit, reverse=True)
    chosen = [name or (spare.pop(0) if spare else "") for name in given]
    if len(set(chosen) - {""}) < len(given):
        count = "an axis" if len(given) == 1 else "two different axes"
        raise StudyError(f"this figure needs {count}, and the results have {names}.")
    return chosen


def _check_q_limit(results: xr.Dataset) -> None:
    if learner_spec(results).q_limit is None:
        kinds = " and ".join(kind for kind, spec in LEARNERS.items() if spec.q_limit)
        raise StudyError(
            f"this figure is for {kinds} results. For {results.attrs['kind']}, use "
            "jd.plot.sensitivity, curves, heatmap or maze."
        )
