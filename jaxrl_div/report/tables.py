"""The summary in words, for the terminal and the page alike."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxrl_div.analysis import former_rule, inventory
from jaxrl_div.analysis.cells import by_run
from jaxrl_div.analysis.statistics import FEWEST_SEEDS
from jaxrl_div.analysis.summaries import summary
from jaxrl_div.report import measures
from jaxrl_div.sweep.axes import label_text
from jaxrl_div.sweep.results import axes

ENDS = "", "_low", "_high"
GROWS = (
    "Diverged: values outgrew what the first weights and the rewards explain, and were "
    "not settling."
)
MEDIANS = "Figures are medians over seeds, and brackets are 95% intervals."
OVERFLOWED = "passed 1e100 or turned non-finite, stopped, and count as diverged"
DIVERGED = (
    "Diverged: at the end, over 1% of a sample of Q lay well outside the possible "
    "range, which the rewards set. Still growing: not diverged, but |Q| was "
    "rising, so the run has not shown that it is stable. Q is the sample's 1st to 99th "
    "percentile, and best return is the greatest discounted return of an episode."
)
FORMER_RULE = (
    "Diverged is by the rule of release 0.5 and earlier: the most extreme Q left "
    "[least reward, greatest reward]/(1−γ) by over a tenth of the bound. That rule "
    "flags sound runs for one badly fitted transition, and misses divergence where "
    "rewards are sparse or small."
)
SOFT = (
    "Soft-diverged is the published measure: max|Q| in the last episodes passed the "
    "bound r/(1−γ)."
)
REACHABLE = (
    "Reachable: after k copies of a target network, exact n-step bootstrapping has "
    "reached r(1−γⁿᵏ)/(1−γ). A run that stayed under the bound had too few copies if "
    "that is under 90% of it."
)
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
    columns, notes = KINDS[results.attrs["kind"]]
    records = frame.to_dict("records")
    cells = {
        heading: list(map(entry, records))
        for heading, entry in columns.items()
        if heading not in _hidden(results)
    }
    cells = {
        heading: entries
        for heading, entries in cells.items()
        if heading not in OPTIONAL or any(entry.value != "n/a" for entry in entries)
    }
    rows = zip(labels, map(list, zip(*cells.values(), strict=True)), strict=True)
    said = notes(results) + inventory.mixture(results)
    return Table(names, list(rows), said, tuple(cells), inventory.missing(results))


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


def _dqn_notes(results: xr.Dataset) -> list[str]:
    is_former = former_rule.applies(results.data_vars)
    notes = [FORMER_RULE if is_former else DIVERGED]
    if measures.shows_the_bound(results):
        notes.append(SOFT)
    if "÷ reachable" not in _hidden(results):
        notes.append(REACHABLE)
    notes.append(MEDIANS)

    idle = by_run(results, "updates") == 0
    cases = [
        (
            by_run(results, "nonfinite"),
            "turned non-finite, stopped, and count as diverged",
        ),
        (
            by_run(results, "episodes") == 0,
            "finished no episode, so their returns are those of the one under way",
        ),
    ]
    if is_former:
        cases += [
            (
                np.isinf(by_run(results, "bound")),
                "had γ = 1, where that rule finds only non-finite values",
            ),
            (
                np.isnan(by_run(results, "max_q")),
                "made no update in the episodes they are judged on, and have no max|Q|",
            ),
        ]
    else:
        cases += [
            (idle, "made no update, and are left out of the rates"),
            (
                ~by_run(results, "judged") & ~idle,
                "cannot be judged, and are left out of the rates: their Q is past "
                "what a whole episode can pay, but at γ = 1 the rewards give it no "
                'limit. Set value_range, or time_limit = "terminal"',
            ),
        ]
    return notes + _special(results, *cases)


def _planning_notes(results: xr.Dataset) -> list[str]:
    notes = [
        f"Converged: no Q-value moved by more than the tolerance. {GROWS} Unsettled: "
        "neither, within max_sweeps.",
        "Value error is Σ|V − V*|. Greedy steps are summed over all starts, 1,000 at "
        f"most each. {MEDIANS}",
    ]
    if "spurious" not in results:
        notes[0] += (
            " These are the verdicts of release 0.5 and earlier, which at γ = 1 calls "
            "any solution of the Bellman equation converged."
        )
    spurious = (
        by_run(results, "status") == "spurious",
        "stopped moving away from V*. At γ = 1 this problem has a cycle that gains "
        "nothing, which can hold whatever value the first weights gave it",
    )
    return notes + _special(
        results, spurious, (by_run(results, "nonfinite"), OVERFLOWED)
    )


def _linear_notes(results: xr.Dataset) -> list[str]:
    notes = [
        f"{GROWS} Growth is the slope of log max|Q| over the second half of a run, for "
        "each step or episode of its budget.",
        MEDIANS,
    ]
    if "value_low" not in results:
        notes[0] += (
            " These are the verdicts of release 0.5 and earlier, which takes any "
            "reward r to explain values up to r/(1−γ), even a sparse one."
        )
    return notes + _special(results, (by_run(results, "nonfinite"), OVERFLOWED))


def _special(results: xr.Dataset, *cases: tuple[np.ndarray, str]) -> list[str]:
    few = f"Under {FEWEST_SEEDS} seeds, the interval of a median is too narrow."
    notes = [note for case in cases for note in _counted(*case)]
    seeds = results["finished"].sum("seed").values
    return [few] * bool((seeds[seeds > 0] < FEWEST_SEEDS).any()) + notes


def _counted(runs: np.ndarray, text: str) -> list[str]:
    return [f"{runs.sum():,} of {runs.size:,} runs {text}."] if runs.any() else []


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
        _dqn_notes,
    ),
    "planning": (
        {
            **{s: partial(_count, s) for s in ("converged", "diverged", "unsettled")},
            "spurious": partial(_if_any, "spurious"),
            "sweeps": partial(_median, "sweeps"),
            "value error": partial(_median, "value_error"),
            "greedy steps": partial(_median, "greedy_steps"),
        },
        _planning_notes,
    ),
    "linear": (
        {
            "diverged": partial(_rate, "diverged", "runs"),
            "growth": partial(_median, "growth"),
            "RMS error": partial(_median, "rms_error"),
            "mean return": partial(_return, "mean_return"),
            "last return": partial(_return, "episode_return"),
        },
        _linear_notes,
    ),
}
