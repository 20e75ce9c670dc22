"""Published claims beside what was measured."""

from typing import NamedTuple

import xarray as xr

from jaxrl_div.report import two_tricks
from jaxrl_div.report.findings import Claim, Finding, NotRun, Verdict, overall

PUBLICATIONS = {"two-tricks": two_tricks.PUBLICATION}


class JudgedClaim(NamedTuple):
    text: str
    rule: str
    findings: list[Finding]
    verdict: Verdict


class Judged(NamedTuple):
    source: str
    caveat: str
    claims: list[JudgedClaim]


def judge(name: str, results: xr.Dataset, *, unchanged: bool) -> Judged:
    """Measure each claim. Verdicts are given only for the published settings."""
    source, claims = PUBLICATIONS[name]
    caveat = "The claims are not judged: these settings differ from the published ones."
    judged = [_judge(claim, results, unchanged) for claim in claims]
    return Judged(source, "" if unchanged else caveat, judged)


def _judge(claim: Claim, results: xr.Dataset, unchanged: bool) -> JudgedClaim:
    findings, missing = [], 0
    for check in claim.checks:
        try:
            findings.append(check(results))
        except NotRun:
            missing += 1
    if missing:
        text = f"{missing} of {len(claim.checks)} parts were not run"
        findings.append(Finding(text, Verdict.NOT_JUDGED))
    if not unchanged:
        findings = [Finding(f.measured, Verdict.NOT_JUDGED) for f in findings]
    verdict = overall({finding.verdict for finding in findings})
    return JudgedClaim(claim.text, claim.rule, findings, verdict)
