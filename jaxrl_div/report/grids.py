"""Panels that show a result across the study's axes: against one, or over two."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from jaxrl_div.analysis import statistics
from jaxrl_div.analysis.cells import counts_toward
from jaxrl_div.report import measures, panels
from jaxrl_div.report.drawing import LegendEntries, frame_survivors
from jaxrl_div.report.panels import Panel
from jaxrl_div.store.labelling import axes as axes_of
from jaxrl_div.store.labelling import axis_name
from jaxrl_div.study_spec.axes import label_text

MAX_TICKS = 12
SHARES = -0.04, 1.04  # the range of an axis of them
NUDGE = 0.04  # of an axis of numbers, over which the series at one place are spread
MOST_WRITTEN = 6, 10  # columns and rows of a heat map that has room for numbers

# From the values of one place: a middle, and the ends of its bar.
ESTIMATES: dict[str, Callable[[np.ndarray], Any]] = {
    "median": lambda values: np.quantile(values, [0.5, 0.25, 0.75], method="nearest"),
    "iqm": statistics.iqm_estimate,
    "mean": statistics.mean,
    "rate": statistics.share,
}


def sensitivity(ax: Axes, panel: Panel, y: str, x: str, estimate: str) -> LegendEntries:
    """An estimate over seeds against the axis `x`, with bars."""
    measure = measures.scalar(panel.series[0].results, y)
    keys: LegendEntries = {}
    labels = panel.series[0].results[x].values
    is_number = labels.dtype.kind in "iuf"
    places = labels if is_number else np.arange(len(labels))
    order = np.argsort(places)
    is_log = is_number and 0 < 20 * places.min() <= places.max()
    is_sparse = _has_room_for_ticks(np.log(places) if is_log else places)
    is_rate = panel.series[0].results[y].dtype == bool
    for index, series in enumerate(panel.series):
        of_place = ESTIMATES["rate" if is_rate else estimate]
        middle, low, high = np.transpose(
            [
                of_place(row.compressed()) if row.count() else [np.nan] * 3
                for row in _over_seeds(series.results, y, x)[order]
            ]
        )
        # Side by side, so that one series' bars do not hide another's.
        aside = (index + 0.5) / len(panel.series) - 0.5
        if not is_number:
            at = places[order] + 0.5 * aside
        elif not is_sparse:
            at = places[order]
        elif is_log:
            at = places[order] * (places.max() / places.min()) ** (NUDGE * aside)
        else:
            at = places[order] + NUDGE * aside * np.ptp(places)
        [keys[series.label]] = ax.plot(
            at,
            middle,
            color=series.colour,
            marker=series.marker,
            markersize=4,
            linewidth=1.2 * is_number,
        )
        ax.vlines(at, low, high, color=series.colour, linewidth=1)
    if measure.log:
        panels.log_from_zero(ax)
        frame_survivors(ax, panel, y)
        if ax.get_yscale() == "log":
            panels.plain_log_ticks(ax.yaxis)
    if not is_number:
        panels.name_ticks(ax, [*map(label_text, labels.tolist())])
    elif is_log:
        ax.set_xscale("log")
    if is_number and is_sparse:
        ax.set_xticks(places, [f"{place:g}" for place in places])
        ax.set_xticks([], minor=True)
        panels.slant_ticks(ax)
    if is_rate:
        ax.set_ylim(SHARES)
    panels.label_axes(ax, panel.title, axis_name(x), measure.label)
    return keys


def heatmap(ax: Axes, panel: Panel, z: str, x: str, y: str, norm: Any) -> LegendEntries:
    """The mean over seeds in each cell. Cells are evenly spaced."""
    [series] = panel.series
    means = _means(series.results, z, y, x)
    signed = isinstance(norm, colors.SymLogNorm)
    image = ax.imshow(
        means, "RdBu_r" if signed else "viridis", norm, aspect="auto", origin="lower"
    )
    if all(np.less_equal(means.T.shape, MOST_WRITTEN)):
        _write(ax, image, means, ".0%" if series.results[z].dtype == bool else ".3g")
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        labels = [*map(label_text, series.results[name].values.tolist())]
        every = -(-len(labels) // (MAX_TICKS if name == y else MAX_TICKS // 2))
        axis.set_ticks(range(0, len(labels), every), labels[::every], parse_math=False)
    panels.slant_ticks(ax, panels.LINE - 6)  # the colour bar takes some room
    panels.label_axes(ax, panel.title, axis_name(x), axis_name(y))
    ax.grid(False)
    return {}


def shared_norm(results: xr.Dataset, z: str) -> colors.Normalize:
    """One scale for all panels. Growth is centred on zero."""
    means = _means(results, z, *axes_of(results))
    means = means[np.isfinite(means)]
    if results[z].dtype == bool or not len(means):
        return colors.Normalize(0, 1)
    if z == "growth":
        most = float(abs(means).max()) or 1
        return colors.SymLogNorm(most / 100, vmin=-most, vmax=most)
    is_log = measures.scalar(results, z).log and 0 < 100 * means.min() < means.max()
    return (colors.LogNorm if is_log else colors.Normalize)(means.min(), means.max())


def colour_bar(axes: list[Axes], label: str, *, own_figure: bool) -> None:
    for ax in axes if own_figure else ():  # its panels have the same rows
        if (place := ax.get_subplotspec()) and not place.is_first_col():
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
    axes[0].figure.colorbar(axes[0].images[0], ax=axes, label=label, aspect=30)


def _has_room_for_ticks(places: np.ndarray) -> bool:
    """Whether each place can have its own."""
    gaps = np.diff(np.sort(places))
    return len(places) <= MAX_TICKS // 2 and bool((gaps >= 0.1 * gaps.sum()).all())


def _write(ax: Axes, image: AxesImage, means: np.ndarray, form: str) -> None:
    """Each cell's number, so that nothing rests on colour alone."""
    is_light = image.to_rgba(means)[..., :3] @ [0.3, 0.59, 0.11] > 0.5
    size = "small" if means.shape[1] <= 4 else "x-small"
    look: dict[str, Any] = {"ha": "center", "va": "center", "size": size}
    for (row, column), mean in np.ndenumerate(means):
        if np.isfinite(mean):
            ink = "black" if is_light[row, column] else "white"
            ax.text(column, row, format(mean, form), color=ink, **look)


def _over_seeds(results: xr.Dataset, name: str, *axes: str) -> np.ma.MaskedArray:
    """With the seeds on a last axis, and the runs that do not count masked."""
    values, finished = (
        each.transpose(*axes, ...).values
        for each in (results[name], counts_toward(results, name))
    )
    masked: np.ma.MaskedArray = np.ma.array(values, float, mask=finished == 0)
    return masked.reshape(*values.shape[: len(axes)], -1)


def _means(results: xr.Dataset, name: str, *axes: str) -> np.ndarray:
    values = _over_seeds(results, name, *axes)
    with np.errstate(invalid="ignore"):  # NaN where a cell has no run
        return np.asarray(values.filled(0).sum(-1) / values.count(-1))
