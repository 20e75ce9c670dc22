"""The summary in words, for the terminal and the page alike."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxrl_div.analysis import missing_runs
from jaxrl_div.analysis.summaries import summary
from jaxrl_div.report import measures, notes
from jaxrl_div.store.labelling import axes
from jaxrl_div.study_spec.axes import label_text

ENDS = "", "_low", "_high"
# The columns that are left out of a study that has no such measure.
OPTIONAL = {
    *("still growing", "Q", "possible range", "best return", "÷ reachable"),
    *("greedy return", "error of Q", "regret", "spurious"),
    *("growth", "RMS error", "mean return", "last return"),
}
PUBLISHED = "soft-diverged", "max|Q| ÷ bound", "discounted return"

Row = dict[str, Any]


class Entry(NamedTuple):
    value: str
    detail: str


ABSENT = Entry("n/a", "")


class Table(NamedTuple):
    axes: list[str]
    rows: list[tuple[list[str], list[Entry]]]  # labels, then an entry for each heading
    notes: list[str]
    headings: tuple[str, ...]
    missing: list[str]  # how many runs are, and then which


def summarise(results: xr.Dataset) -> Table:
    names, frame = axes(results), summary(results)
    labels = [
        [*map(label_text, cell)]
        for cell in product(*(results[n].values.tolist() for n in names))
    ]
    columns, notes_of = KINDS[results.attrs["kind"]]
    records, hidden = frame.to_dict("records"), _hidden(results)
    cells = {
        heading: list(map(entry, records))
        for heading, entry in columns.items()
        if heading not in hidden
    }
    cells = {
        heading: entries
        for heading, entries in cells.items()
        if heading not in OPTIONAL or any(entry.value != "n/a" for entry in entries)
    }
    rows = zip(labels, map(list, zip(*cells.values(), strict=True)), strict=True)
    said = notes_of(results) + missing_runs.mixed_provenance_notes(results)
    return Table(
        names, list(rows), said, tuple(cells), missing_runs.describe_missing(results)
    )


def number(value: float, digits: int = 1) -> str:
    """With `digits` decimals, or as many more as two significant digits take."""
    if math.isnan(value):
        return "n/a"
    if value and not 1e-4 <= abs(value) < 1e5:
        return f"{value:.2g}"
    needed = 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{max(digits, needed)}f}"


def figure(value: float) -> str:
    """Whole if it is large, and otherwise to four significant digits."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _hidden(results: xr.Dataset) -> set[str]:
    """The columns of the published measure, unless the study's claims use them."""
    hidden = {"best return"} if measures.shows_the_bound(results) else set(PUBLISHED)
    if results.attrs["claims"] != measures.ABOUT_COPIES:
        hidden.add("÷ reachable")
    return hidden


def _rate(name: str, among: str, row: Row) -> Entry:
    runs = row.get(among, row["runs"])
    if name not in row or not runs:
        return ABSENT
    low, high = row[f"{name}_rate_low"], row[f"{name}_rate_high"]
    return Entry(f"{row[name]}/{runs}", f"[{100 * low:.0f}–{high:.0%}]")


def _count(name: str, row: Row) -> Entry:
    runs = row.get("judged", row["runs"])
    return Entry(f"{row[name]}/{runs}", "") if name in row and runs else ABSENT


def _if_any(name: str, row: Row) -> Entry:
    return _count(name, row) if row[name] else ABSENT


def _span(name: str, row: Row) -> Entry:
    """The medians of the two ends of a range."""
    ends = [row.get(f"{name}_{end}", math.nan) for end in ("low", "high")]
    return ABSENT if np.isnan(ends).any() else Entry(" to ".join(map(_brief, ends)), "")


def _best_return(row: Row) -> Entry:
    return Entry(_brief(row.get("best_return", math.nan)), "")


def _brief(value: float) -> str:
    """To three significant digits. Adding 0 turns −0 into 0."""
    return figure(float(f"{value:.3g}") + 0)


def _return(name: str, row: Row) -> Entry:
    if name not in row:
        return ABSENT
    digits = 1 if abs(row[name]) >= 10 else 2
    value, low, high = (number(row[name + end], digits) for end in ENDS)
    return Entry(value, "" if low == "n/a" else f"[{low}, {high}]")


def _median(name: str, row: Row) -> Entry:
    value, low, high = (figure(row[name + end]) for end in ENDS)
    return Entry(value, "" if low == high else f"[{low}, {high}]")


def _ratio(row: Row) -> Entry:
    typical, worst = row["max_q_over_bound"], row["max_q_over_bound_worst"]
    # Three decimals, because a run can pass the bound by a fraction of a percent.
    ratios = [number(x, 3 if x < 10 else 1) for x in (typical, worst)]
    return Entry(ratios[0], "" if math.isnan(worst) else f"(max {ratios[1]})")


def _reach(row: Row) -> Entry:
    if "max_q_over_reachable" not in row:
        return ABSENT
    ratio, short = row["max_q_over_reachable"], row["too_few_copies"]
    detail = f"(too few copies: {short})" if short else ""
    return Entry(number(ratio, 2 if ratio < 10 else 1), detail)


Columns = Mapping[str, Callable[[Row], Entry]]
KINDS: dict[str, tuple[Columns, Callable[[xr.Dataset], list[str]]]] = {
    "dqn": (
        {
            "diverged": partial(_rate, "diverged", "judged"),
            "still growing": partial(_count, "still_growing"),
            "Q": partial(_span, "sample"),
            "possible range": partial(_span, "value"),
            "best return": _best_return,
            "soft-diverged": partial(_rate, "soft_diverged", "updated"),
            "max|Q| ÷ bound": _ratio,
            "÷ reachable": _reach,
            "discounted return": partial(_return, "discounted_return"),
            "episode return": partial(_return, "episode_return"),
            "greedy return": partial(_return, "greedy_return"),
            "error of Q": partial(_return, "q_error"),
            "regret": partial(_return, "regret"),
        },
        notes.of_dqn,
    ),
    "planning": (
        {
            **{s: partial(_count, s) for s in ("converged", "diverged", "unsettled")},
            "spurious": partial(_if_any, "spurious"),
            "sweeps": partial(_median, "sweeps"),
            "value error": partial(_median, "value_error"),
            "greedy steps": partial(_median, "greedy_steps"),
        },
        notes.of_planning,
    ),
    "linear": (
        {
            "diverged": partial(_rate, "diverged", "runs"),
            "growth": partial(_median, "growth"),
            "RMS error": partial(_median, "rms_error"),
            "mean return": partial(_return, "mean_return"),
            "last return": partial(_return, "episode_return"),
        },
        notes.of_linear,
    ),
}
