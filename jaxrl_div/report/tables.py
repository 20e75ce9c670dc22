"""The summary in words, for the terminal and the page alike."""

import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxrl_div.analysis.cells import by_run
from jaxrl_div.analysis.statistics import FEWEST_SEEDS
from jaxrl_div.analysis.summaries import RATES, RETURNS, summary
from jaxrl_div.sweep.results import axes

HEADINGS = (
    "soft-diverged",
    "diverged",
    "max|Q| ÷ bound",
    "discounted return",
    "episode return",
)


class Entry(NamedTuple):
    value: str
    detail: str


class Table(NamedTuple):
    axes: list[str]
    rows: list[tuple[list[str], list[Entry]]]  # labels, then an entry for each heading
    notes: list[str]
    headings: tuple[str, ...] = HEADINGS


def summarise(results: xr.Dataset) -> Table:
    names, frame = axes(results), summary(results)
    labels = frame.index.to_frame().astype(str).to_numpy().tolist() if names else [[]]
    rows = zip(labels, map(_entries, frame.to_dict("records")), strict=True)
    return Table(names, list(rows), _notes(results))


def number(value: float, digits: int = 1) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:.{digits}f}" if abs(value) < 1e5 else f"{value:.2g}"


def _entries(row: dict[str, Any]) -> list[Entry]:
    def rate(name: str) -> Entry:
        low, high = row[f"{name}_rate_low"], row[f"{name}_rate_high"]
        return Entry(f"{row[name]}/{row['runs']}", f"[{100 * low:.0f}–{high:.0%}]")

    def median(name: str) -> Entry:
        digits = 1 if abs(row[name]) >= 10 else 2
        value, low, high = (
            number(row[name + end], digits) for end in ("", "_low", "_high")
        )
        return Entry(value, "" if low == "n/a" else f"[{low}, {high}]")

    typical, worst = row["max_q_over_bound"], row["max_q_over_bound_worst"]
    # Three decimals, because a run can pass the bound by a fraction of a percent.
    ratios = [number(x, 3 if x < 10 else 1) for x in (typical, worst)]
    ratio = Entry(ratios[0], "" if math.isnan(worst) else f"(max {ratios[1]})")
    return [*map(rate, RATES), ratio, *map(median, RETURNS)]


def _notes(results: xr.Dataset) -> list[str]:
    notes = [
        "Soft-diverged: max|Q| in the last episodes passed the bound r/(1−γ). "
        "Diverged: Q left its possible range, at either end, by over a tenth of the "
        "bound.",
        "Ratios and returns are medians over seeds. Brackets are 95% intervals: "
        "Wilson's for rates, and the bootstrap's for returns.",
    ]
    if results.sizes["seed"] < FEWEST_SEEDS:
        notes.append(f"Under {FEWEST_SEEDS} seeds, a bootstrap interval is too narrow.")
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
    return notes + [
        f"{runs.sum():,} of {runs.size:,} runs {text}."
        for runs, text in cases
        if runs.any()
    ]
