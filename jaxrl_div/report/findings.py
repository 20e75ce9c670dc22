"""The building blocks for checking a publication's claims against results.

A `Publication` makes claims, and each `Claim` has one or more checks. A check is a
function of the results that returns a `Finding`: what was measured, and a `Verdict`.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import xarray as xr

from jaxrl_div.analysis.statistics import FEWEST_SEEDS, Estimate
from jaxrl_div.report.charts import Captioned

# How `judge_gap` decides, for the rule of each claim that uses it.
GAP_RULE = (
    "The 95% interval of each gap must lie above zero, over at least "
    f"{FEWEST_SEEDS} paired seeds."
)


class Verdict(StrEnum):
    """The outcome of one check, or of a whole claim."""

    HOLDS = "holds"
    FAILS = "fails"
    TIE = "tie"
    UNDECIDED = "undecided"
    PARTLY = "holds in part"
    NOT_JUDGED = "not judged"


class Finding(NamedTuple):
    """The result of one check: a sentence on what was measured, and its verdict."""

    measured: str
    verdict: Verdict


# Both of these may raise NotRun.
Check = Callable[[xr.Dataset], Finding]
FigureMaker = Callable[[xr.Dataset], Iterable[Captioned]]


class Claim(NamedTuple):
    """One statement that a study tests.

    Attributes:
        text: The statement.
        rule: How it is judged, in words for the report.
        checks: One function for each part of the statement.
    """

    text: str
    rule: str
    checks: list[Check]


class Publication(NamedTuple):
    """The claims of a built-in study.

    Attributes:
        source: Whose claims they are, and the definitions of any terms that they use.
        claims: The claims, in the order in which the report lists them.
        figure_makers: Functions whose figures replace the report's default ones.
    """

    source: str
    claims: list[Claim]
    figure_makers: Sequence[FigureMaker] = ()


class NotRun(Exception):
    """The results lack the runs that a check or a figure needs."""


def select_cell(results: xr.Dataset, **labels: Any) -> xr.Dataset:
    """Return the runs of one cell, given one label for each axis but `seed`.

    Raises:
        NotRun: If the results have other axes, or lack one of the labels.
    """
    if set(results["finished"].dims) != {*labels, "seed"}:
        raise NotRun
    return select_labels(results, **labels)


def select_labels(results: xr.Dataset, **labels: Any) -> xr.Dataset:
    """Return the runs that have these labels, and leave the other axes as they are.

    A single label removes its axis. A list keeps the axis, with those of the listed
    labels that the results have.

    Raises:
        NotRun: If the results have none of the labels that are given for some axis.
    """
    selection = {}
    for axis, wanted in labels.items():
        available = results[axis].values.tolist() if axis in results.dims else []
        candidates = wanted if isinstance(wanted, list) else [wanted]
        present = [label for label in candidates if label in available]
        if not present:
            raise NotRun
        selection[axis] = present if isinstance(wanted, list) else wanted
    return results.sel(selection)


def holds_if(condition: Any) -> Verdict:
    """Return "holds" if the condition is true, and "fails" if it is not."""
    return Verdict.HOLDS if condition else Verdict.FAILS


def judge_gap(gap: Estimate, seeds: int) -> Verdict:
    """Judge the claim that a gap is positive.

    It is decided only if there are enough seeds, and the whole interval lies on one
    side of zero. An interval that is exactly zero is a tie.
    """
    if seeds < FEWEST_SEEDS:
        return Verdict.UNDECIDED
    if gap.low == gap.high == 0:
        return Verdict.TIE
    if gap.low > 0:
        return Verdict.HOLDS
    return Verdict.FAILS if gap.high < 0 else Verdict.UNDECIDED


def combine_verdicts(verdicts: set[Verdict]) -> Verdict:
    """Return a claim's verdict from those of its parts.

    The claim fails if any part fails. It holds only if every part was run and holds.
    """
    if Verdict.FAILS in verdicts:
        return Verdict.FAILS
    if Verdict.HOLDS in verdicts:
        return Verdict.HOLDS if len(verdicts) == 1 else Verdict.PARTLY
    return Verdict.NOT_JUDGED if verdicts == {Verdict.NOT_JUDGED} else Verdict.UNDECIDED
