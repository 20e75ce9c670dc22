"""Drawing a result across the study's axes: against one axis, or over two."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from jaxrl_div.analysis import statistics
from jaxrl_div.analysis.declared import counts_toward, scalar_metric
from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.report import panels
from jaxrl_div.report.drawing import LegendEntries, frame_survivors
from jaxrl_div.report.panels import Panel
from jaxrl_div.store import labelling
from jaxrl_div.store.dimensions import axis_name
from jaxrl_div.study_spec.axes import label_text

MAX_TICKS = 12
SHARE_LIMITS = -0.04, 1.04  # the limits of an axis that shows shares
DODGE = 0.04  # the share of a numeric axis over which coinciding series are spread
MAX_ANNOTATED = 6, 10  # the most columns and rows of a heat map that shows its numbers

# Each takes the runs' values at one position, and returns a point and its bar's ends.
ESTIMATES: dict[str, Callable[[np.ndarray], Any]] = {
    "median": lambda values: np.quantile(values, [0.5, 0.25, 0.75], method="nearest"),
    "iqm": statistics.iqm_estimate,
    "mean": statistics.mean,
    "rate": statistics.share,
}


def sensitivity(ax: Axes, panel: Panel, y: str, x: str, estimate: str) -> LegendEntries:
    """Draw an estimate of the result `y` over seeds against the axis `x`, with bars."""
    metric = scalar_metric(panel.results, y)
    legend: LegendEntries = {}
    labels = panel.results[x].values
    is_number = labels.dtype.kind in "iuf"
    positions = labels if is_number else np.arange(len(labels))
    order = np.argsort(positions)
    is_log = is_number and 0 < 20 * positions.min() <= positions.max()
    is_sparse = _has_room_for_ticks(np.log(positions) if is_log else positions)
    is_rate = panel.results[y].dtype == bool
    for index, series in enumerate(panel.series):
        estimator = ESTIMATES["rate" if is_rate else estimate]
        centre, low, high = np.transpose(
            [
                estimator(row.compressed()) if row.count() else [np.nan] * 3
                for row in _over_seeds(series.results, y, x)[order]
            ]
        )
        # The series are set side by side, so that their bars do not hide each other.
        offset = (index + 0.5) / len(panel.series) - 0.5
        if not is_number:
            at = positions[order] + 0.5 * offset
        elif not is_sparse:
            at = positions[order]
        elif is_log:
            at = positions[order] * (positions.max() / positions.min()) ** (
                DODGE * offset
            )
        else:
            at = positions[order] + DODGE * offset * np.ptp(positions)
        [legend[series.label]] = ax.plot(
            at,
            centre,
            color=series.colour,
            marker=series.marker,
            markersize=4,
            linewidth=1.2 * is_number,
        )
        ax.vlines(at, low, high, color=series.colour, linewidth=1)
    if metric.is_log:
        panels.log_from_zero(ax)
        frame_survivors(ax, panel, y)
        if ax.get_yscale() == "log":
            panels.plain_log_ticks(ax.yaxis)
    if not is_number:
        panels.name_ticks(ax, [*map(label_text, labels.tolist())])
    elif is_log:
        ax.set_xscale("log")
    if is_number and is_sparse:
        ax.set_xticks(positions, [f"{position:g}" for position in positions])
        ax.set_xticks([], minor=True)
        panels.slant_ticks(ax)
    if is_rate:
        ax.set_ylim(SHARE_LIMITS)
    panels.label_axes(ax, panel.title, axis_name(panel.results, x), metric.axis_label)
    return legend


def heatmap(ax: Axes, panel: Panel, z: str, x: str, y: str, norm: Any) -> LegendEntries:
    """Draw the mean of the result `z` over seeds, in evenly spaced cells."""
    [series] = panel.series
    means = _means(series.results, z, y, x)
    signed = isinstance(norm, colors.SymLogNorm)
    image = ax.imshow(
        means, "RdBu_r" if signed else "viridis", norm, aspect="auto", origin="lower"
    )
    if all(np.less_equal(means.T.shape, MAX_ANNOTATED)):
        _annotate(ax, image, means, ".0%" if series.results[z].dtype == bool else ".3g")
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        labels = [*map(label_text, series.results[name].values.tolist())]
        every = ceil_div(len(labels), MAX_TICKS if name == y else MAX_TICKS // 2)
        axis.set_ticks(range(0, len(labels), every), labels[::every], parse_math=False)
    panels.slant_ticks(ax, panels.LINE_LENGTH - 6)  # The colour bar takes some room.
    panels.label_axes(
        ax, panel.title, axis_name(series.results, x), axis_name(series.results, y)
    )
    ax.grid(False)
    return {}


def shared_norm(results: xr.Dataset, z: str) -> colors.Normalize:
    """Return one colour scale for all panels. A signed metric's is centred on zero."""
    means = _means(results, z, *labelling.axes(results))
    means = means[np.isfinite(means)]
    if results[z].dtype == bool or not len(means):
        return colors.Normalize(0, 1)
    metric = scalar_metric(results, z)
    if metric.scale == "signed":
        largest = float(abs(means).max()) or 1
        return colors.SymLogNorm(largest / 100, vmin=-largest, vmax=largest)
    is_log = metric.is_log and 0 < 100 * means.min() < means.max()
    return (colors.LogNorm if is_log else colors.Normalize)(means.min(), means.max())


def colour_bar(axes: list[Axes], label: str, *, own_figure: bool) -> None:
    """Add one colour bar for all the panels of a heat map."""
    for ax in axes if own_figure else ():  # Its panels all have the same rows.
        if (place := ax.get_subplotspec()) and not place.is_first_col():
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
    axes[0].figure.colorbar(axes[0].images[0], ax=axes, label=label, aspect=30)


def _has_room_for_ticks(positions: np.ndarray) -> bool:
    """Return whether each position can have a tick of its own."""
    gaps = np.diff(np.sort(positions))
    return len(positions) <= MAX_TICKS // 2 and bool((gaps >= 0.1 * gaps.sum()).all())


def _annotate(ax: Axes, image: AxesImage, means: np.ndarray, form: str) -> None:
    """Write each cell's number, so that nothing rests on colour alone."""
    is_light = image.to_rgba(means)[..., :3] @ [0.3, 0.59, 0.11] > 0.5
    size = "small" if means.shape[1] <= 4 else "x-small"
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": size}
    for (row, column), mean in np.ndenumerate(means):
        if np.isfinite(mean):
            ink = "black" if is_light[row, column] else "white"
            ax.text(column, row, format(mean, form), color=ink, **style)


def _over_seeds(results: xr.Dataset, name: str, *axes: str) -> np.ma.MaskedArray:
    """Return a result with shape [*axes, runs], masking the runs that do not count."""
    values, counted = (
        each.transpose(*axes, ...).values
        for each in (results[name], counts_toward(results, name))
    )
    masked: np.ma.MaskedArray = np.ma.array(values, float, mask=counted == 0)
    return masked.reshape(*values.shape[: len(axes)], -1)


def _means(results: xr.Dataset, name: str, *axes: str) -> np.ndarray:
    values = _over_seeds(results, name, *axes)
    with np.errstate(invalid="ignore"):  # A cell with no run gives NaN.
        return np.asarray(values.filled(0).sum(-1) / values.count(-1))
