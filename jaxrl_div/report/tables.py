"""The summary table as text, for the terminal and the page alike."""

import math
from itertools import product
from typing import Any, NamedTuple

import xarray as xr

from jaxrl_div.analysis import missing_runs
from jaxrl_div.analysis.declared import finished_runs, learner_spec
from jaxrl_div.analysis.summaries import summary
from jaxrl_div.learners.metrics import Column, Metric, Verdict
from jaxrl_div.report.notes import table_notes
from jaxrl_div.store.labelling import axes
from jaxrl_div.study_spec.axes import label_text

NO_VALUE = "n/a"

Row = dict[str, Any]  # one row of `jd.summary`


class Entry(NamedTuple):
    """The text in one place of the table: a value, and its interval or other detail."""

    value: str
    detail: str = ""


class Table(NamedTuple):
    """The summary table as text.

    Attributes:
        axes: The headings of the first columns, which hold each row's labels.
        rows: For each row, its labels and then an entry for each of `headings`.
        notes: The paragraphs that go under the table.
        headings: The headings of the metrics' columns.
        missing: A line that counts the missing runs, and then lines that list them.
    """

    axes: list[str]
    rows: list[tuple[list[str], list[Entry]]]
    notes: list[str]
    headings: tuple[str, ...]
    missing: list[str]


def summarise(results: xr.Dataset) -> Table:
    """Return the table of the columns that the learner declares and the study has."""
    frame, runs = summary(results), finished_runs(results)
    records = frame.to_dict("records")
    shown, headings, columns = [], [], []
    for metric in learner_spec(results).metrics:
        column = metric.table_column
        if column and metric.name in frame and column.shown(runs):
            entries = [_entry(metric, column, row) for row in records]
            if column.always or any(entry.value != NO_VALUE for entry in entries):
                shown.append(metric)
                headings.append(column.heading)
                columns.append(entries)

    cells = product(*(results[axis].values.tolist() for axis in axes(results)))
    return Table(
        axes=axes(results),
        rows=[
            ([*map(label_text, labels)], [entries[index] for entries in columns])
            for index, labels in enumerate(cells)
        ],
        notes=table_notes(results, shown),
        headings=tuple(headings),
        missing=missing_runs.describe_missing(results),
    )


def format_decimals(value: float, digits: int = 1) -> str:
    """Format a value with `digits` decimals, and at least two significant digits."""
    if math.isnan(value):
        return NO_VALUE
    if value and not 1e-4 <= abs(value) < 1e5:
        return f"{value:.2g}"
    needed = 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{max(digits, needed)}f}"


def format_significant(value: float) -> str:
    """Format a value to four significant digits, or as a whole number if large."""
    if math.isnan(value):
        return NO_VALUE
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _entry(metric: Metric, column: Column, row: Row) -> Entry:
    if isinstance(metric, Verdict):
        return _count_entry(metric, column, row)
    return _number_entry(metric, column, row)


def _count_entry(verdict: Verdict, column: Column, row: Row) -> Entry:
    count, total = row[verdict.name], row.get(verdict.among, row["runs"])
    if not total or (column.hide_zero and not count):
        return Entry(NO_VALUE)
    if not (column.interval and "rate" in verdict.summary):
        return Entry(f"{count}/{total}")
    low, high = row[f"{verdict.name}_rate_low"], row[f"{verdict.name}_rate_high"]
    return Entry(f"{count}/{total}", f"[{100 * low:.0f}–{high:.0%}]")


def _number_entry(metric: Metric, column: Column, row: Row) -> Entry:
    median, has_interval = row[metric.name], "median" in metric.summary

    def text(value: float, like: float) -> str:
        """Format a value with the precision that suits the size of `like`."""
        if column.decimals is not None:
            return format_decimals(value, column.decimals if abs(like) < 10 else 1)
        # A median with no interval gets three digits. Adding 0 turns −0 into 0.
        return format_significant(value if has_interval else float(f"{value:.3g}") + 0)

    ends = [median, row[column.up_to]] if column.up_to else [median]
    if any(map(math.isnan, ends)):
        return Entry(NO_VALUE)
    details = []
    if has_interval and column.interval:
        low = text(row[f"{metric.name}_low"], like=median)
        high = text(row[f"{metric.name}_high"], like=median)
        if low != NO_VALUE and (low != high or column.decimals is not None):
            details.append(f"[{low}, {high}]")
    if column.aside:
        wording, name = column.aside
        aside = row.get(name, math.nan)
        if isinstance(aside, float) and not math.isnan(aside):
            details.append(f"({wording.format(text(aside, like=aside))})")
        elif isinstance(aside, int) and aside:
            details.append(f"({wording.format(aside)})")
    return Entry(" to ".join(text(end, like=end) for end in ends), " ".join(details))
