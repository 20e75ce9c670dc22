"""The figures of a report, with their captions.

A metric names its figures, and they appear in this order:

- "values": each run's sample of Q beside its possible range, for a deep learner.
- "scatter": the metric against max|Q|, with a point for each run.
- "violin": the spread of max|Q| over seeds.
- "heatmap": its mean over two axes, if two vary.
- "sensitivity": its rate or interquartile mean against an axis of numbers, if one
  varies.
- "final": its rate or median at the end against any axis, if one varies.
- "curve": its curve through training, if that was measured.

"auto" is "curve" if the metric has one, and otherwise "final". If no axis varies
either, it is a point for each seed. Runs on a maze are drawn on it as well.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from jaxrl_div.analysis.cells import split
from jaxrl_div.analysis.declared import (
    curve_metric,
    finished_runs,
    learner_spec,
    with_derived,
)
from jaxrl_div.learners.metrics import Metric
from jaxrl_div.report import charts, mazes, notes
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.panels import MAX_LEGEND
from jaxrl_div.store.labelling import axes

# These two end a caption, after the words that name what is drawn.
BANDS = (
    "through training. Each line is the median over seeds, and its band spans the "
    "middle half of the runs."
)
BARS = (
    "each point is the median over seeds, and its bar spans the middle half of "
    "the runs."
)
INTERVAL_BARS = "Each bar is a 95% confidence interval."
MAX_MAZES = 6


def default_figures(results: xr.Dataset) -> list[Captioned]:
    """Return the figures that the learner's metrics ask for and the study allows."""
    if not results["finished"].any():
        return []
    return list(_declared_figures(with_derived(results)))


def _declared_figures(results: xr.Dataset) -> Iterator[Captioned]:
    spec = learner_spec(results)
    varied = [axis for axis in axes(results) if results.sizes[axis] > 1]

    def wanting(figure: str) -> list[str]:
        prefix = "curve_" if figure == "curve" else ""
        return [
            metric.name
            for metric in spec.metrics
            if figure in _figures_of(metric, results, has_varied_axis=bool(varied))
            and prefix + metric.name in results.data_vars
        ]

    if wanting("values"):
        yield from values(results)
    for index, name in enumerate(wanting("scatter")):
        yield _scatter(results, name, stem=f"scatter_{name}" if index else "scatter")
    if wanting("violin"):
        yield _violin(results)
    if len(varied) > 1:
        yield from (heatmap(results, name) for name in wanting("heatmap"))
    if any(results[axis].dtype.kind in "iuf" for axis in varied):
        yield from (sensitivity(results, name) for name in wanting("sensitivity"))
    if varied:
        measured = [n for n in wanting("final") if np.isfinite(results[n]).any()]
        yield from (_final(results, name) for name in measured)
    yield from (_seeds(results, name) for name in wanting("seeds"))
    by = _widest_axis(results) if spec.curves.wide_ranging else None
    yield from curves(results, *wanting("curve"), by=by)
    yield from _mazes(results)


def _figures_of(metric: Metric, results: xr.Dataset, has_varied_axis: bool) -> set[str]:
    """Return a metric's figures, with "auto" replaced by what it means here."""
    if f"curve_{metric.name}" in results:
        automatic = "curve"
    else:
        automatic = "final" if has_varied_axis else "seeds"
    return {automatic if figure == "auto" else figure for figure in metric.figures}


def curves(
    results: xr.Dataset, *names: str, by: charts.By = None
) -> Iterator[Captioned]:
    """Yield a figure for each of these curves that has any measured point."""
    for name in names:
        metric = curve_metric(results, name)
        # One cell is read at a time, since the curves may not fit in memory.
        cells = split(charts.first_seeds(results)[[f"curve_{name}"]], axes(results))
        if not any(np.isfinite(cell[f"curve_{name}"]).any() for _, cell in cells):
            continue
        caption = f"The curves show the runs' {metric.label} {BANDS}"
        if metric.smooth:
            caption += f" Each run is smoothed over {metric.smooth:.0%} of its length."
        if results.sizes["seed"] > charts.MAX_SEEDS:
            caption += f" Only the first {charts.MAX_SEEDS:,} seeds are used."
        chart = charts.curves(results, name, by)
        yield Captioned(f"curves_{name}", chart, _defined(caption, results, name))


def heatmap(results: xr.Dataset, z: str, *spanned: str) -> Captioned:
    """Return a map of the result `z` over two axes, by default the longest two."""
    what = _describe(results, z, statistic="mean")
    caption = _defined(f"Each cell shows {what}, over all seeds.", results, z)
    return Captioned(f"heatmap_{z}", charts.heatmap(results, z, *spanned), caption)


def sensitivity(
    results: xr.Dataset, y: str, x: str | None = None, by: charts.By = None
) -> Captioned:
    """Return the rate or the interquartile mean of the result `y` against an axis."""
    caption = f"Each point is {_describe(results, y, 'interquartile mean')}."
    if results[y].dtype != bool:
        caption += " That is the mean over the middle half of the runs."
    caption = _defined(f"{caption} {INTERVAL_BARS}", results, y)
    chart = charts.sensitivity(results, y, x, by, estimate="iqm")
    return Captioned(f"sensitivity_{y}", chart, caption)


def values(results: xr.Dataset, by: charts.By = None) -> Iterator[Captioned]:
    """Yield the figure of a deep learner's verdict, if the runs measured its sample."""
    if "sample_low" in results:
        yield Captioned(
            "values",
            charts.values(results, by),
            "Each bar is one run. It spans the 1st to the 99th percentile of Q over a "
            "sample of the run's replay buffer, at the end of training. The grey band "
            "is the possible range, which holds every true value.",
        )


def _scatter(results: xr.Dataset, y: str, stem: str) -> Captioned:
    caption = (
        f"Each point is one run, placed by its {learner_spec(results).metric(y).label} "
        "and by max|Q|, the largest absolute Q-value of its last episodes."
    )
    return Captioned(stem, charts.scatter(results, y), _defined(caption, results, y))


def _violin(results: xr.Dataset) -> Captioned:
    caption = (
        "The violins show the spread of max|Q| over seeds, on a logarithmic axis. Each "
        "point is one run, and the horizontal bar marks the median."
    )
    return Captioned("violin", charts.violin(results), caption)


def _final(results: xr.Dataset, name: str) -> Captioned:
    if results[name].dtype == bool:
        rate = _describe(results, name, "rate")
        caption = f"Each point is {rate}. {INTERVAL_BARS}"
    else:
        metric = learner_spec(results).metric(name)
        caption = f"The figure shows the {metric.label} at the end of training: {BARS}"
        if metric.is_log:
            caption += " The axis is logarithmic, except near zero."
    chart = charts.sensitivity(results, name)
    return Captioned(name, chart, _defined(caption, results, name))


def _seeds(results: xr.Dataset, name: str) -> Captioned:
    label = learner_spec(results).metric(name).label
    caption = f"Each point is one run's result for “{label}” at the end of training."
    return Captioned(
        name, charts.seeds(results, name), _defined(caption, results, name)
    )


def _mazes(results: xr.Dataset) -> Iterator[Captioned]:
    if not mazes.has_mazes(results):
        return
    views = {
        "error": "Each square shows the error of a state's value V",
        "policy": "The arrows show the greedy policy",
    }
    for show, what in views.items():
        chart = charts.maze(results, show)
        panels = [p for p in chart.panels if p.series[0].results["finished"].any()]
        caption = f"{what} at the end of training, for the first seed."
        if (count := len(panels)) > MAX_MAZES:
            caption += f" These are {MAX_MAZES} of {count}, and jd.plot.maze draws any."
            evenly = np.linspace(0, count - 1, MAX_MAZES).round().astype(int)
            panels = [panels[index] for index in evenly]
        yield Captioned(f"maze_{show}", chart._replace(panels=panels), caption)


def _describe(results: xr.Dataset, name: str, statistic: str) -> str:
    """Return words such as "the mean of the episode return", or those for a rate."""
    label = learner_spec(results).metric(name).label
    if results[name].dtype == bool:
        return f"the share of runs that count as “{label}”"
    return f"the {statistic} of the {label}"


def _defined(caption: str, results: xr.Dataset, name: str) -> str:
    """Add a metric's definition to a caption, unless the table's notes have it."""
    metric = learner_spec(results).metric(name)
    column = metric.table_column
    if column and column.shown(finished_runs(results)):
        return caption
    return f"{caption} {notes.definition(results, metric)}".strip()


def _widest_axis(results: xr.Dataset) -> list[str]:
    """Return the longest axis that fits in a legend, which leaves the fewest panels."""
    fitting = [name for name in axes(results) if results.sizes[name] <= MAX_LEGEND]
    return sorted(fitting, key=lambda name: results.sizes[name])[-1:]
