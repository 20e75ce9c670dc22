"""The figure of a deep learner's verdict: each run's Q beside its possible range."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_div.analysis.cells import by_run
from jaxrl_div.report import drawing, panels
from jaxrl_div.report.drawing import POSSIBLE_RANGE, LegendEntries
from jaxrl_div.report.panels import COLOURS, Panel

LOG_AXIS_RATIO = 10  # Q gets a log axis past this many times the range's edge.
VERDICT_STYLES = {  # a colour and a marker for each verdict
    "diverged": (COLOURS[0], "x"),
    "still growing": (COLOURS[4], "^"),
    "not diverged, not growing": (COLOURS[1], "o"),
    "not judged": ("0.4", "s"),
}


def draw(ax: Axes, panel: Panel) -> LegendEntries:
    """Draw each run's sample of Q as a bar, over a band for the possible range."""
    legend: LegendEntries = {}
    bands, plotted = {}, [np.zeros(1)]
    for x, series in enumerate(panel.series):
        runs = series.results
        low, high = by_run(runs, "sample_low"), by_run(runs, "sample_high")
        if not len(low):
            continue
        at, finite = x + 2.2 * drawing.jitter(len(low)), np.isfinite(high - low)
        verdicts = _verdicts(runs)
        for label, (colour, marker) in VERDICT_STYLES.items():
            if (chosen := finite & (verdicts == label)).any():
                ax.vlines(at[chosen], low[chosen], high[chosen], colour, linewidth=1)
                [legend[label]] = ax.plot(
                    at[chosen], high[chosen], marker, color=colour, markersize=3
                )
        sizes = np.where(finite, 1, np.inf)
        legend |= drawing.mark_off_axis(
            ax, "y", sizes, floor=0, along=at, colour=COLOURS[0]
        )
        bands[x] = [np.median(by_run(runs, end)) for end in ("value_low", "value_high")]
        plotted += [low[finite], high[finite]]

    ends = np.ravel(list(bands.values()))
    ends = ends[np.isfinite(ends)]
    shown, edge = np.concatenate([*plotted, ends]), abs(ends).max(initial=0)
    if 0 < LOG_AXIS_RATIO * edge < abs(shown).max():
        ax.set_yscale("symlog", linthresh=edge)
    for x, band in bands.items():  # An infinite end reaches as far as any value.
        least, greatest = np.clip(band, shown.min(), shown.max())
        legend[POSSIBLE_RANGE] = ax.fill_between(
            [x - 0.45, x + 0.45], least, greatest, color="0.85", zorder=0.6
        )
    panels.name_ticks(ax, [series.label for series in panel.series])
    panels.label_axes(ax, panel.title, "", "Q at the end")
    return legend


def _verdicts(runs: xr.Dataset) -> np.ndarray:
    """Return each run's key in VERDICT_STYLES."""
    tests = [by_run(runs, name) for name in ("diverged", "still_growing", "judged")]
    *labels, otherwise = VERDICT_STYLES
    return np.select(tests, labels, otherwise)
