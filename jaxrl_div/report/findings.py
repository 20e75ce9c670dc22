"""The pieces that a published claim is checked with."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import xarray as xr

from jaxrl_div.analysis.statistics import FEWEST_SEEDS, Estimate
from jaxrl_div.report.charts import Captioned

COMPARED = (
    "Each gap must have its 95% interval above zero, over at least "
    f"{FEWEST_SEEDS} paired seeds."
)


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    TIE = "tie"
    UNDECIDED = "undecided"
    PARTLY = "holds in part"
    NOT_JUDGED = "not judged"


class Finding(NamedTuple):
    measured: str
    verdict: Verdict


Check = Callable[[xr.Dataset], Finding]  # may raise NotRun


class Claim(NamedTuple):
    text: str
    rule: str  # how it is judged
    checks: list[Check]


class Publication(NamedTuple):
    source: str
    claims: list[Claim]
    #: Figures in place of the usual ones. Each may raise NotRun.
    drawings: Sequence[Callable[[xr.Dataset], Iterable[Captioned]]] = ()


class NotRun(Exception):
    """The results lack the runs that a check needs."""


def select(results: xr.Dataset, **labels: Any) -> xr.Dataset:
    """The runs with these labels, which must be one for each seed."""
    if set(results["finished"].dims) != {*labels, "seed"}:
        raise NotRun
    return narrow(results, **labels)


def narrow(results: xr.Dataset, **labels: Any) -> xr.Dataset:
    """The runs with this label on each axis, or with any in a list of them."""
    for axis, wanted in labels.items():
        held = results[axis].values.tolist() if axis in results.dims else []
        if isinstance(wanted, list):
            labels[axis] = [label for label in wanted if label in held]
        if labels[axis] == [] or not (isinstance(wanted, list) or wanted in held):
            raise NotRun
    return results.sel(labels)


def holds_if(condition: Any) -> Verdict:
    return Verdict.HOLDS if condition else Verdict.FAILS


def positive(difference: Estimate, seeds: int) -> Verdict:
    """Decided only if the whole interval lies on one side of zero."""
    if seeds < FEWEST_SEEDS:
        return Verdict.UNDECIDED
    if difference.low == difference.high == 0:
        return Verdict.TIE
    if difference.low > 0:
        return Verdict.HOLDS
    return Verdict.FAILS if difference.high < 0 else Verdict.UNDECIDED


def overall(verdicts: set[Verdict]) -> Verdict:
    """One failing part fails a claim. It holds only if every part was run and holds."""
    if Verdict.FAILS in verdicts:
        return Verdict.FAILS
    if Verdict.HOLDS in verdicts:
        return Verdict.HOLDS if len(verdicts) == 1 else Verdict.PARTLY
    return Verdict.NOT_JUDGED if verdicts == {Verdict.NOT_JUDGED} else Verdict.UNDECIDED
