"""A chart is panels and a way to draw them. The page and `jd.plot` both use these."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_div.analysis.cells import counts_toward
from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.report import drawing, grids, mazes, measures, panels, value_plots
from jaxrl_div.report.panels import HEIGHT, Panel
from jaxrl_div.store.labelling import axes

By = str | Sequence[str] | None
MOST_SEEDS = 5000


class Chart(NamedTuple):
    panels: list[Panel]
    draw: Callable[[Axes, Panel], drawing.LegendEntries]
    colour_bar: str = ""  # the label of one that all panels share
    height: float = HEIGHT  # of a panel, in inches

    def fill(self, all_axes: list[Axes], *, own_figure: bool) -> None:
        keys: drawing.LegendEntries = {}
        for ax, panel in zip(all_axes, self.panels, strict=True):
            keys |= self.draw(ax, panel)
        if self.colour_bar:
            grids.colour_bar(all_axes, self.colour_bar, own_figure=own_figure)
        panels.legend(all_axes, keys, shared=own_figure)


class Captioned(NamedTuple):
    stem: str  # of its file. No name holds a label
    chart: Chart
    caption: str


def scatter(
    results: xr.Dataset, y: str, by: By = None, within: Sequence[str] = ()
) -> Chart:
    _check_bound(results)
    measures.scalar(results, y)
    return Chart(panels.arrange(results, by, within), partial(drawing.scatter, y=y))


def values(results: xr.Dataset, by: By = None) -> Chart:
    return Chart(panels.arrange(drawn(results), by), value_plots.draw)


def violin(results: xr.Dataset, by: By = None) -> Chart:
    _check_bound(results)
    return Chart(panels.arrange(results, by), drawing.violin)


def curves(
    results: xr.Dataset, y: str, by: By = None, smooth: float | None = None
) -> Chart:
    measures.curve(results, y)
    return Chart(
        panels.arrange(drawn(results), by), partial(drawing.curves, y=y, smooth=smooth)
    )


def drawn(results: xr.Dataset) -> xr.Dataset:
    """The seeds whose curves are drawn. More would only take memory."""
    return results.isel(seed=slice(MOST_SEEDS)) if "seed" in results.dims else results


def sensitivity(
    results: xr.Dataset,
    y: str,
    x: str | None = None,
    by: By = None,
    estimate: str = "median",
) -> Chart:
    measures.scalar(results, y)
    if estimate not in ("median", "iqm"):
        raise unknown_name("estimate", estimate, ("median", "iqm"))
    [x] = _spanned(results, x)
    draw = partial(grids.sensitivity, y=y, x=x, estimate=estimate)
    return Chart(panels.arrange(results, by, within=[x]), draw)


def factors(results: xr.Dataset, y: str, by: str) -> Chart:
    """A panel for each axis but `by`: each seed's mean of `y` over the others."""
    names = [name for name in axes(results) if name != by]
    kept = results[[y]].astype(float).where(counts_toward(results, y))
    pooled_panels = []
    for name in names:
        pooled = kept.mean([other for other in names if other != name])
        pooled["finished"] = pooled[y].notnull()
        [panel] = panels.arrange(pooled, by, within=[name])
        pooled_panels.append(panel._replace(title=name))

    def draw(ax: Axes, panel: Panel) -> drawing.LegendEntries:
        keys = grids.sensitivity(ax, panel._replace(title=""), y, panel.title, "mean")
        if results[y].dtype == bool:
            ax.set_ylim(grids.SHARES)
        return keys

    return Chart(pooled_panels, draw)


def heatmap(
    results: xr.Dataset, z: str, x: str | None = None, y: str | None = None
) -> Chart:
    label = measures.scalar(results, z).label
    x, y = _spanned(results, x, y)
    draw = partial(grids.heatmap, z=z, x=x, y=y, norm=grids.shared_norm(results, z))
    return Chart(panels.arrange(results, [], within=[x, y]), draw, label)


def maze(results: xr.Dataset, show: str) -> Chart:
    mazes.check(results, show)
    height = 4.2 if show == "policy" else HEIGHT
    return Chart(
        panels.arrange(results, []), partial(mazes.draw, show=show), "", height
    )


def _spanned(results: xr.Dataset, *given: str | None) -> list[str]:
    """The axes that a panel spans. By default the longest, those of numbers first."""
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


def _check_bound(results: xr.Dataset) -> None:
    if "bound" not in results:
        raise StudyError(
            "this figure is for dqn and linear results. For planning, use "
            "jd.plot.sensitivity, curves, heatmap or maze."
        )
