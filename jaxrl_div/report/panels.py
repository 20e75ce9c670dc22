"""How a study's axes become panels and series, and the style that figures share."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure

from jaxrl_div.analysis.cells import split
from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.errors import unknown_name
from jaxrl_div.store.dimensions import axis_name
from jaxrl_div.store.labelling import axes
from jaxrl_div.study_spec.axes import label_text

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#D55E00", "#0072B2", "#CC79A7", "#009E73", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvP<>"
MAX_LEGEND = 24
# Three panels across a page keep their type at about eight points.
COLUMNS, WIDTH, HEIGHT = 3, 2.9, 2.5  # inches
LINE_LENGTH = 26  # the number of characters that fit across a panel
NEGLIGIBLE = 1e-4  # A log axis treats a value under this as 0.
EVERY_AXIS = ("",)  # As `by`, it colours by all axes. No axis has that name.


class Series(NamedTuple):
    """The runs of a panel that share a colour, a marker and an entry in the legend."""

    label: str
    results: xr.Dataset
    colour: Any
    marker: str


class Panel(NamedTuple):
    """The runs that one Axes shows."""

    title: str
    series: list[Series]

    @property
    def results(self) -> xr.Dataset:
        """The first series' results, whose variables and attributes all share."""
        return self.series[0].results


def arrange(
    results: xr.Dataset, by: str | Sequence[str] | None, within: Sequence[str] = ()
) -> list[Panel]:
    """Split results into panels, and each panel into series.

    There is a series for each combination of labels on `by`, and a panel for each
    combination on the other axes.

    By default `by` is the last axis that varies, except that each environment keeps a
    panel of its own. Each panel of a study has the same series, in the same colours.
    The axes `within` stay inside each series.
    """
    names = [name for name in axes(results) if name not in within]
    if by is EVERY_AXIS:
        by = names
    if by is None:
        by = [name for name in names if results.sizes[name] > 1 and name != "env"][-1:]
        by = by or [name for name in names if name != "env"][-1:]
    by = [by] if isinstance(by, str) else list(by)
    for name in by:
        if name not in names:
            raise unknown_name("axis", name, names)

    count = math.prod(results.sizes[name] for name in by)
    colours: Any = COLOURS
    if count > len(COLOURS):
        colours = mpl.colormaps["viridis"](np.linspace(0, 0.9, count))
    return [
        Panel(
            describe(labels, results),
            [
                Series(
                    describe(own, results), part, colours[i], MARKERS[i % len(MARKERS)]
                )
                for i, (own, part) in enumerate(split(cell, by))
            ],
        )
        for labels, cell in split(results, [name for name in names if name not in by])
    ]


def describe(labels: Mapping[str, Any], results: xr.Dataset | None = None) -> str:
    """Return the text for some labels, which are keyed by dimensions of `results`.

    A name speaks for itself. A number, switch or list is given with its axis's name.
    """
    if results is None:
        results = xr.Dataset(coords=dict.fromkeys(labels, 0))
    return ", ".join(
        label
        if isinstance(label, str) and label[0] not in "[{"
        else f"{axis_name(results, axis)}={label_text(label)}"
        for axis, label in labels.items()
    )


def lay_out(figure: Figure, count: int, height: float) -> list[Axes]:
    """Size the figure for `count` panels of this height, and return their Axes."""
    width = max(height, WIDTH)
    columns = min(count, COLUMNS if count != 4 and width == WIDTH else 2)
    rows = math.ceil(count / columns)
    figure.set_size_inches(
        max(width * columns, 4.2), height * rows + 0.3 * (count == 1)
    )
    figure.set_layout_engine("constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def label_axes(ax: Axes, title: str, x: str, y: str) -> None:
    """Give a panel its title and the labels of its axes, in the shared style."""
    # Here and below, parse_math=False keeps a user's `$` as a dollar sign.
    ax.set_title(textwrap.fill(title, LINE_LENGTH), parse_math=False, fontsize="medium")
    ax.set(xlabel=x, ylabel=textwrap.fill(y, LINE_LENGTH + 2))
    ax.tick_params(labelsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)


def legend(
    all_axes: list[Axes], handles: Mapping[str, Artist], *, shared: bool
) -> None:
    """Add a legend below all panels if it is `shared`, and otherwise in the first."""
    handles = {
        textwrap.fill(label, 40): handle for label, handle in handles.items() if label
    }
    if not 0 < len(handles) <= MAX_LEGEND:
        return
    entries = list(handles.values()), list(handles)
    if shared:
        figure: Any = all_axes[0].figure
        width, height = figure.get_size_inches()
        inches = sorted(0.078 * min(len(label), 40) + 0.45 for label in handles)
        columns = max(int((np.cumsum(inches[::-1]) < width).sum()), 1)
        rows = math.ceil(len(handles) / columns)
        figure.set_size_inches(width, height + 0.15 + 0.21 * rows)
        box = figure.legend(
            *entries,
            loc="outside lower center",
            ncols=math.ceil(len(handles) / rows),
            frameon=False,
            handlelength=1.4,
            handletextpad=0.5,
            columnspacing=1.2,
        )
    else:
        box = all_axes[0].legend(*entries, fontsize="small")
    for text in box.get_texts():
        text.set_parse_math(False)


def plain_log_ticks(axis: Axis) -> None:
    """Label a log axis with plain numbers, however few decades it spans."""
    low, high = np.log10(axis.get_view_interval())
    if high - low < 1e-3:  # There is only one value.
        axis.set_view_interval(10 ** (low - 0.05), 10 ** (high + 0.05))
    if high - low < 1:
        axis.set_major_locator(ticker.MaxNLocator(5))
    elif high - low < (3 if isinstance(axis, XAxis) else 4):
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    elif isinstance(axis, XAxis):  # Long numbers would run into each other there.
        axis.set_major_locator(ticker.LogLocator(numticks=4))
    axis.set_major_formatter(_format_tick)
    axis.set_minor_locator(ticker.NullLocator())


def name_ticks(ax: Axes, names: Sequence[str]) -> None:
    """Label the positions 0, 1, ... along x with these names."""
    labels = [textwrap.fill(name, 28) for name in names]
    every = ceil_div(len(labels), MAX_LEGEND)
    ax.set_xticks(range(0, len(labels), every), labels[::every], parse_math=False)
    slant_ticks(ax)
    ax.set_xlim(-0.6, len(labels) - 0.4)


def slant_ticks(ax: Axes, room: int = LINE_LENGTH) -> None:
    """Slant the labels along x, if they need more than `room` characters."""
    ticks = ax.get_xticklabels()
    if len(ticks) * max(len(tick.get_text()) for tick in ticks) > room:
        for tick in ticks:
            tick.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")


def log_from_zero(ax: Axes) -> None:
    """Make the y axis logarithmic, but linear near 0 if some values are negligible."""
    values = np.concatenate([np.ravel(line.get_ydata()) for line in ax.lines])
    values = values[np.isfinite(values)]
    visible = values[values > NEGLIGIBLE]
    if len(visible) == len(values) and len(values):
        ax.set_yscale("log")
    elif len(visible):
        linear_below = 10 ** math.floor(math.log10(visible.min()))
        ax.set_yscale("symlog", linthresh=linear_below)
        ax.yaxis.set_major_formatter(_format_tick)
        # The axis ends at a labelled tick, so that the highest values can be read.
        top = 10 ** math.ceil(math.log10(visible.max()))
        ax.autoscale_view()
        ax.set_ylim(-0.3 * linear_below, max(ax.get_ylim()[1], 1.1 * top))


def _format_tick(number: float, position: float) -> str:
    """Format a tick as 1e6, and not as 1e+06."""
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{number:.5g}")
