"""Published claims beside what was measured."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import xarray as xr

from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import Claim, Finding, NotRun, Verdict, overall
from jaxrl_div.report.published import (
    baselines,
    cmac,
    control,
    counterexamples,
    cures,
    exploration,
    sensitivity,
    soft_vs_true,
    target_period,
    triad,
    two_tricks,
)
from jaxrl_div.sweep.results import axes

PUBLICATIONS = {
    "two-tricks": two_tricks.PUBLICATION,
    "cmac-maze": cmac.MAZE,
    "cmac-init": cmac.INIT,
    "cmac-walls": cmac.WALLS,
    "exploration-divergence": exploration.PUBLICATION,
    "counterexamples": counterexamples.PUBLICATION,
    "averaging-control": control.PUBLICATION,
    "baselines": baselines.PUBLICATION,
    "target-period": target_period.PUBLICATION,
    "deadly-triad": triad.PUBLICATION,
    "sensitivity": sensitivity.PUBLICATION,
    "cures": cures.PUBLICATION,
    "soft-vs-true": soft_vs_true.PUBLICATION,
}


class JudgedClaim(NamedTuple):
    text: str
    rule: str
    findings: list[Finding]
    verdict: Verdict


class Judged(NamedTuple):
    source: str
    caveat: str
    claims: list[JudgedClaim]
    drawings: list[Callable[[xr.Dataset], Iterable[Captioned]]]

    def figures(self, results: xr.Dataset) -> list[Captioned]:
        """The study's own figures, as far as their runs are there."""
        found: list[Captioned] = []
        for drawing in self.drawings:
            with suppress(NotRun):
                found += drawing(results)
        return found


def judge(name: str, results: xr.Dataset, *, unchanged: bool) -> Judged:
    """Measure each claim. Verdicts are given only for the published settings, whole."""
    source, claims, drawings = PUBLICATIONS[name]
    caveat = ""
    if not (complete := results["finished"].all(axes(results)).values).all():
        results = results.isel(seed=complete)
        caveat = (
            "The claims are not judged while runs are missing. They are measured on "
            f"the {complete.sum():,} of {len(complete):,} seeds that have all theirs."
        )
    if not unchanged:
        caveat = (
            "The claims are not judged: these settings differ from the published ones."
        )
    judged = [_judge(claim, results, not caveat) for claim in claims]
    return Judged(source, caveat, judged, [] if caveat else [*drawings])


def _judge(claim: Claim, results: xr.Dataset, decide: bool) -> JudgedClaim:
    findings, missing = [], 0
    for check in claim.checks:
        try:
            if not results.sizes["seed"]:
                raise NotRun
            findings.append(check(results))
        except NotRun:
            missing += 1
    if missing:
        text = f"{missing} of {len(claim.checks)} parts were not run"
        findings.append(Finding(text, Verdict.NOT_JUDGED))
    if not decide:
        findings = [Finding(f.measured, Verdict.NOT_JUDGED) for f in findings]
    verdict = overall({finding.verdict for finding in findings})
    return JudgedClaim(claim.text, claim.rule, findings, verdict)
