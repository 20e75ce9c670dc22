"""The terms in which a learner describes its results. Importing them does not load JAX.

A learner lists one `Metric` for each number that it wants to have shown, and one
`Verdict` for each yes-or-no finding. `jd.summary`, the report's table, its notes and
its figures are all made from that list, in its order.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

Statistic = Literal["median", "bare median", "iqm", "worst", "count", "rate"]
Figure = Literal[
    "values", "scatter", "violin", "heatmap", "sensitivity", "final", "curve", "auto"
]

# Results by name. Each has a leading axis of N runs.
Arrays = Mapping[str, np.ndarray]
# Takes the settings and the measurements of N runs, and returns further results.
Judge = Callable[[Sequence[Any], Arrays], Arrays]


@dataclass(frozen=True)
class FinishedRuns:
    """The runs that a report is about. `runs[name]` is a result, with shape [N, ...].

    Attributes:
        read: Returns a result by its name.
        claims: The built-in study whose published claims the report lists, or "".
        by_former_rule: Whether the runs were judged by the learner's `FormerRule`.
    """

    read: Callable[[str], np.ndarray]
    claims: str
    by_former_rule: bool

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name)


# Returns pairs of a mask [N] and the rest of a sentence that starts "3 of 10 runs".
SpecialCases = Callable[[FinishedRuns], Sequence[tuple[np.ndarray, str]]]


@dataclass(frozen=True)
class Column:
    """How a metric appears in the report's table.

    Attributes:
        heading: The text above the column.
        decimals: The number of decimals of a value under 10. A larger value gets one.
            By default a value is rounded to significant digits instead.
        interval: Whether the 95% interval is shown, if the summary has one.
        up_to: A second column of the summary, which makes the entry a range "a to b".
        aside: A text with one "{}", and the column of the summary that fills it. It is
            shown in brackets after the value, unless it is NaN or a count of 0.
        hide_zero: Whether a count of 0 is shown as no value.
        always: Whether the column stays even if it has no value in any row.
        shown: Returns whether the column suits these runs. By default it suits all.
    """

    heading: str
    _: KW_ONLY
    decimals: int | None = None
    interval: bool = True
    up_to: str = ""
    aside: tuple[str, str] | None = None
    hide_zero: bool = False
    always: bool = False
    shown: Callable[[FinishedRuns], bool] = lambda runs: True


@dataclass(frozen=True)
class Metric:
    """A number that each run has, or a curve of it, and how it is shown.

    A metric that a study did not measure is left out of its summary and report.

    Attributes:
        name: The name of the result. Its curve, if it has one, is `curve_<name>`.
        label: The text on a figure's axis. It should read well after "the".
        note: Whole sentences that define it, for the report. They must name it, since
            the notes of all columns are joined into one paragraph.
        scale: The scale of a figure's axis. A "signed" metric is linear, and has a heat
            map whose colours are centred on zero.
        summary: The statistics over seeds that `jd.summary` gives. A "median" has the
            columns `<name>`, `<name>_low` and `<name>_high`, and a "bare median" only
            the first. An "iqm", the interquartile mean, has `<name>_iqm` and its
            interval. The "worst" is the greatest value, in `<name>_worst`.
        column: Its column in the report's table, which shows the summary's `<name>`.
            True gives a column that is headed by the label, and False gives none.
        figures: Its figures in the report. `report.gallery` describes each. "auto" is
            its curve if it has one, and otherwise its values at the end.
        skip_nan: Whether statistics leave out the runs whose value is NaN. If not, one
            such run makes them NaN.
        unbounded: Whether it grows without limit as a run diverges, which is assumed on
            a log scale. Its curve then counts as infinite, and not as unknown, once the
            run has turned non-finite.
        smooth: The share of a run's length over which its curve is averaged when drawn.
        q_limit: Whether its curve is drawn with the learner's `q_limit`.
        inputs: For a metric that is not stored, the results that it is computed from.
        derive: Takes those results as arrays, and returns the metric.
    """

    name: str
    label: str
    _: KW_ONLY
    note: str = ""
    scale: Literal["linear", "log", "signed"] = "linear"
    summary: tuple[Statistic, ...] = ("median",)
    column: Column | bool = True
    figures: tuple[Figure, ...] = ("auto",)
    skip_nan: bool = True
    unbounded: bool = False
    smooth: float = 0
    q_limit: bool = False
    inputs: tuple[str, ...] = ()
    derive: Callable[..., np.ndarray] | None = None

    @property
    def is_log(self) -> bool:
        """Whether figures give it a logarithmic axis."""
        return self.scale == "log"

    @property
    def table_column(self) -> Column | None:
        """Its column in the report's table, if it has one."""
        if isinstance(self.column, Column):
            return self.column
        return Column(self.label) if self.column else None

    @property
    def axis_label(self) -> str:
        """The text for an axis that shows a statistic of it over seeds."""
        return self.label


@dataclass(frozen=True, kw_only=True)
class Verdict(Metric):
    """A finding that is true or false of each run, such as whether it diverged.

    Its label should read well after "share", as "diverged" does.

    Attributes:
        summary: A "count" has the column `<name>`. A "rate" has `<name>_rate`, with
            Wilson's interval.
        among: Another verdict, which marks the runs that the rate is a share of. By
            default it is a share of all finished runs.
    """

    summary: tuple[Statistic, ...] = ("count", "rate")
    among: str = ""

    @property
    def axis_label(self) -> str:
        """The text for an axis that shows its rate over seeds."""
        return f"share {self.label}"


def label_only(name: str, label: str, **options: Any) -> Metric:
    """Return a metric that `jd.plot` can draw, but that no summary or report shows."""
    return Metric(name, label, summary=(), column=False, figures=(), **options)


def median_only(name: str, label: str, **options: Any) -> Metric:
    """Return a metric with a bare median, and by default no column or figure."""
    defaults: dict[str, Any] = {
        "summary": ("bare median",),
        "column": False,
        "figures": (),
    }
    return Metric(name, label, **defaults | options)


def count_only(name: str, label: str, **options: Any) -> Verdict:
    """Return a verdict that `jd.summary` counts, but that has no column or figure."""
    return Verdict(name, label, summary=("count",), column=False, figures=(), **options)


@dataclass(frozen=True, kw_only=True)
class CurveSpec:
    """How a learner's curves are laid out in time, and drawn.

    Attributes:
        unit: The unit of time. The result `curve_<unit>` has the time at the end of
            each point. Without it, the points are numbered from 1. A run whose result
            `in_episodes` is true is drawn against `curve_episodes`.
        reached: Returns whether each run got to each point, with shape [N, points]. By
            default it did if the time there is above 0.
        stops_when_converged: Whether a run that ends early, with finite values, would
            have stayed as it was. Its curve then goes on at its last value.
        wide_ranging: Whether runs can differ by many orders of magnitude, in their
            values and in their length. Figures then frame the runs that stayed finite,
            mark the others at the edge, and may give time a log axis.
    """

    unit: str = "steps"
    reached: Callable[[FinishedRuns], np.ndarray] | None = None
    stops_when_converged: bool = False
    wide_ranging: bool = False


@dataclass(frozen=True, kw_only=True)
class FormerRule:
    """How a learner's runs were judged in formats 1 and 2. A new learner needs none.

    `store.migrations` applies it.

    Attributes:
        lacks: A measurement that today's rule needs, and that those runs do not have.
        judge: Gives such runs the verdicts that they had.
        verdict: The verdict whose rule has changed.
        note: The definition of that verdict, in place of today's.
        complete: Takes `finished`, and returns the results that are added on opening,
            with the same shape. Whatever was not measured must be NaN or left out.
        special_cases: Replaces the learner's own, if it is given.
    """

    lacks: str
    judge: Judge
    verdict: str
    note: str
    complete: Callable[[np.ndarray], Arrays] = lambda finished: {}
    special_cases: SpecialCases | None = None
