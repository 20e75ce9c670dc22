"""The figures that any study of each kind gets."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from jaxrl_div.analysis.cells import split
from jaxrl_div.analysis.summaries import DIAGNOSED, RETURNS
from jaxrl_div.report import charts, drawing, mazes
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.measures import MEASURES
from jaxrl_div.report.panels import MAX_LEGEND
from jaxrl_div.store.labelling import axes

BANDS = "through training: the median over seeds, and a band for the middle half."
BARS = "the median over seeds, with a bar for the middle half."
MAX_MAZES = 6


def default_figures(results: xr.Dataset) -> list[Captioned]:
    if not results["finished"].any():
        return []
    return list(KINDS[results.attrs["kind"]](results))


def curves(
    results: xr.Dataset, *names: str, by: charts.By = None
) -> Iterator[Captioned]:
    """Those of the curves that were measured."""
    for name in names:
        always = results.attrs["kind"] == "dqn" and name not in DIAGNOSED
        cells = split(charts.drawn(results)[[f"curve_{name}"]], axes(results))
        if always or any(np.isfinite(c[f"curve_{name}"]).any() for _, c in cells):
            caption = f"{MEASURES[name].label} {BANDS}"
            if results.sizes["seed"] > charts.MOST_SEEDS:
                caption += f" These are the first {charts.MOST_SEEDS:,} seeds."
            if name in RETURNS:
                caption = f"The {caption} Smoothed over {drawing.SMOOTH:.0%} of a run."
            yield Captioned(f"curves_{name}", charts.curves(results, name, by), caption)


def heatmap(results: xr.Dataset, z: str, *spanned: str) -> Captioned:
    chart = charts.heatmap(results, z, *spanned)
    return Captioned(f"heatmap_{z}", chart, f"The {MEASURES[z].label}, of all seeds.")


def sensitivity(
    results: xr.Dataset, y: str, x: str | None = None, by: charts.By = None
) -> Captioned:
    what = "The" if results[y].dtype == bool else "The interquartile mean of the"
    caption = f"{what} {MEASURES[y].label}. Bars are 95% intervals."
    return Captioned(
        f"sensitivity_{y}", charts.sensitivity(results, y, x, by, "iqm"), caption
    )


def values(results: xr.Dataset, by: charts.By = None) -> Iterator[Captioned]:
    """The figure of the verdict, unless the results are from before its rule."""
    if "sample_low" in results:
        yield Captioned(
            "values",
            charts.values(results, by),
            "Q against its possible range. Each bar is a run: the 1st to the 99th "
            "percentile of Q over a sample of its replay buffer, at the end.",
        )


def _dqn(results: xr.Dataset) -> Iterator[Captioned]:
    yield from values(results)
    yield Captioned(
        "scatter",
        charts.scatter(results, "discounted_return"),
        "Return against max|Q| in the last episodes. Each point is a run.",
    )
    yield Captioned(
        "violin",
        charts.violin(results),
        "The spread of max|Q| over seeds, on a log axis. A bar marks the median.",
    )
    varied = [axis for axis in axes(results) if results.sizes[axis] > 1]
    if len(varied) > 1:
        yield heatmap(results, "diverged")
    if any(results[axis].dtype.kind in "iuf" for axis in varied):
        yield sensitivity(results, "diverged")
        yield sensitivity(results, "episode_return")
    diagnosed = [name for name in DIAGNOSED if f"curve_{name}" in results]
    yield from curves(results, "max_q", *RETURNS, *diagnosed)
    yield from _mazes(results)


def _planning(results: xr.Dataset) -> Iterator[Captioned]:
    yield from _by_setting(results, "value_error", "greedy_steps")
    yield from curves(results, "value_error", "change", "distance", by=_widest(results))
    yield from _mazes(results)


def _linear(results: xr.Dataset) -> Iterator[Captioned]:
    yield from _by_setting(results, "growth", "rms_error", "episode_return")
    yield from curves(
        results, "max_q", "rms_error", "episode_return", by=_widest(results)
    )
    yield from _mazes(results)


def _widest(results: xr.Dataset) -> list[str]:
    """The longest axis that a legend has room for. It leaves the fewest panels."""
    fitting = [name for name in axes(results) if results.sizes[name] <= MAX_LEGEND]
    return sorted(fitting, key=lambda name: results.sizes[name])[-1:]


def _by_setting(results: xr.Dataset, *names: str) -> Iterator[Captioned]:
    if any(results.sizes[axis] > 1 for axis in axes(results)):
        for name in names:
            if np.isfinite(results[name]).any():
                caption = f"At the end, {MEASURES[name].label}: {BARS}"
                yield Captioned(name, charts.sensitivity(results, name), caption)


def _mazes(results: xr.Dataset) -> Iterator[Captioned]:
    if mazes.has_mazes(results):
        for show, what in (("error", "error of V"), ("policy", "greedy policy")):
            chart = charts.maze(results, show)
            ran = [p for p in chart.panels if p.series[0].results["finished"].any()]
            chart = chart._replace(panels=ran)
            caption = f"The {what} at the end, for the first seed."
            if (count := len(chart.panels)) > MAX_MAZES:
                caption += f" These are {MAX_MAZES} of {count}; jd.plot.maze draws any."
                spread = np.linspace(0, count - 1, MAX_MAZES).round().astype(int)
                chart = chart._replace(panels=[chart.panels[i] for i in spread])
            yield Captioned(f"maze_{show}", chart, caption)


KINDS = {"dqn": _dqn, "planning": _planning, "linear": _linear}
