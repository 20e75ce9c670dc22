"""The summary in words, for the terminal and the page alike."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxrl_div.analysis import inventory
from jaxrl_div.analysis.cells import by_run
from jaxrl_div.analysis.statistics import FEWEST_SEEDS
from jaxrl_div.analysis.summaries import summary
from jaxrl_div.sweep.results import axes

ENDS = "", "_low", "_high"
GROWS = (
    "Diverged: values outgrew what the first weights and the rewards explain, and were "
    "not settling."
)
MEDIANS = "Figures are medians over seeds, and brackets are 95% intervals."
OVERFLOWED = "passed 1e100 or turned non-finite, stopped, and count as diverged"
TOO_FEW_COPIES = (
    "stayed under the bound with too few copies of their target network to reach it: "
    "after k copies, exact n-step bootstrapping has reached only r(1−γⁿᵏ)/(1−γ), which "
    "here is under 90% of the bound. That they did not diverge says little. Train for "
    "longer, or copy more often"
)
# The columns that are left out of a study that has no such measure.
OPTIONAL = {
    *("broadly", "÷ reachable", "greedy return", "error of Q", "regret"),
    *("growth", "RMS error", "mean return", "last return"),
}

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
    labels = frame.index.to_frame().astype(str).to_numpy().tolist() if names else [[]]
    columns, notes = KINDS[results.attrs["kind"]]
    records = frame.to_dict("records")
    cells = {heading: list(map(entry, records)) for heading, entry in columns.items()}
    cells = {
        heading: entries
        for heading, entries in cells.items()
        if heading not in OPTIONAL or any(entry.value != "n/a" for entry in entries)
    }
    rows = zip(labels, map(list, zip(*cells.values(), strict=True)), strict=True)
    said = notes(results) + inventory.mixture(results)
    return Table(names, list(rows), said, tuple(cells), inventory.missing(results))


def number(value: float, digits: int = 1) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:.{digits}f}" if abs(value) < 1e5 else f"{value:.2g}"


def figure(value: float) -> str:
    """Whole if it is large, and otherwise to four significant digits."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _rate(name: str, row: Row) -> Entry:
    if name not in row or not row["runs"]:
        return ABSENT
    low, high = row[f"{name}_rate_low"], row[f"{name}_rate_high"]
    return Entry(f"{row[name]}/{row['runs']}", f"[{100 * low:.0f}–{high:.0%}]")


def _count(name: str, row: Row) -> Entry:
    return Entry(f"{row[name]}/{row['runs']}", "")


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


def _dqn_notes(results: xr.Dataset) -> list[str]:
    notes = [
        "Soft-diverged: max|Q| in the last episodes passed the bound r/(1−γ). "
        "Diverged: Q left its possible range, at either end, by over a tenth of the "
        "bound.",
        "Ratios and returns are medians over seeds. Brackets are 95% intervals: "
        "Wilson's for rates, and the bootstrap's for returns.",
    ]
    if "broadly_diverged" in results:
        notes[0] += " Broadly: so did a high or low percentile of Q at the end."
    if "too_few_copies" in results and results["too_few_copies"].any():
        notes += _counted(by_run(results, "too_few_copies"), TOO_FEW_COPIES)
    cases = (
        (
            by_run(results, "diverged") & ~by_run(results, "soft_diverged"),
            "diverged inside the bound: Q took values that the rewards rule out, such "
            "as negative ones where no reward is negative",
        ),
        (
            by_run(results, "nonfinite"),
            "turned non-finite, stopped, and count as diverged",
        ),
        (
            np.isinf(by_run(results, "bound")),
            "had γ = 1, where there is no bound: only non-finite values diverge",
        ),
        (
            np.isnan(by_run(results, "max_q")),
            "made no update in the episodes they are judged on, and have no max|Q|",
        ),
        (
            by_run(results, "episodes") == 0,
            "finished no episode, and are judged on the one under way",
        ),
    )
    return notes + _special(results, *cases)


def _planning_notes(results: xr.Dataset) -> list[str]:
    notes = [
        f"Converged: no Q-value moved by more than the tolerance. {GROWS} Unsettled: "
        "neither, within max_sweeps.",
        "Value error is Σ|V − V*|. Greedy steps are summed over all starts, 1,000 at "
        f"most each. {MEDIANS}",
    ]
    return notes + _special(results, (by_run(results, "nonfinite"), OVERFLOWED))


def _linear_notes(results: xr.Dataset) -> list[str]:
    notes = [
        f"{GROWS} Growth is the slope of log max|Q| over the second half of a run, for "
        "each step or episode of its budget.",
        MEDIANS,
    ]
    return notes + _special(results, (by_run(results, "nonfinite"), OVERFLOWED))


def _special(results: xr.Dataset, *cases: tuple[np.ndarray, str]) -> list[str]:
    few = f"Under {FEWEST_SEEDS} seeds, a bootstrap interval is too narrow."
    notes = [note for case in cases for note in _counted(*case)]
    seeds = results["finished"].sum("seed").values
    return [few] * bool((seeds[seeds > 0] < FEWEST_SEEDS).any()) + notes


def _counted(runs: np.ndarray, text: str) -> list[str]:
    return [f"{runs.sum():,} of {runs.size:,} runs {text}."] if runs.any() else []


Columns = Mapping[str, Callable[[Row], Entry]]
KINDS: dict[str, tuple[Columns, Callable[[xr.Dataset], list[str]]]] = {
    "dqn": (
        {
            "soft-diverged": partial(_rate, "soft_diverged"),
            "diverged": partial(_rate, "diverged"),
            "broadly": partial(_rate, "broadly_diverged"),
            "max|Q| ÷ bound": _ratio,
            "÷ reachable": _reach,
            "discounted return": partial(_return, "discounted_return"),
            "episode return": partial(_return, "episode_return"),
            "greedy return": partial(_return, "greedy_return"),
            "error of Q": partial(_return, "q_error"),
            "regret": partial(_return, "regret"),
        },
        _dqn_notes,
    ),
    "planning": (
        {
            **{s: partial(_count, s) for s in ("converged", "diverged", "unsettled")},
            "sweeps": partial(_median, "sweeps"),
            "value error": partial(_median, "value_error"),
            "greedy steps": partial(_median, "greedy_steps"),
        },
        _planning_notes,
    ),
    "linear": (
        {
            "diverged": partial(_rate, "diverged"),
            "growth": partial(_median, "growth"),
            "RMS error": partial(_median, "rms_error"),
            "mean return": partial(_return, "mean_return"),
            "last return": partial(_return, "episode_return"),
        },
        _linear_notes,
    ),
}
