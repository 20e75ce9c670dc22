"""Published claims beside what was measured."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxrl_div.errors import StudyError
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
from jaxrl_div.store import results_file
from jaxrl_div.store.labelling import axes
from jaxrl_div.study_spec import files, joining
from jaxrl_div.study_spec.study import Study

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
    part: xr.Dataset | None = None  # the runs that were judged, if not all of them were

    def figures(self, results: xr.Dataset) -> list[Captioned]:
        """The study's own figures, as far as their runs are there."""
        if self.part is not None and not results["finished"].all():
            results = self.part
        found: list[Captioned] = []
        for drawing in self.drawings:
            with suppress(NotRun):
                found += drawing(results)
        return found


def judge_finished_part(
    results: xr.Dataset, published: Study, asked: Study | None, folder: Path | None
) -> Judged:
    """Judge the claims on a finished study within the results, if there is one.

    Args:
        published: The built-in study that makes the claims.
        asked: The study that has just been run, whose own runs come first.
        folder: Where the results are stored. If runs are missing, the seeds that are
            complete in its `results.nc` are judged.
    """
    name = results.attrs["claims"]
    try:
        ran = files.loads(results.attrs["study"])
    except StudyError:  # It ran on files, or on an environment not registered here.
        return judge(name, results, unchanged=False)

    def candidates() -> Iterator[Study]:
        if asked is not None and asked.num_runs < ran.num_runs:
            yield asked
        if folder is not None and not results["finished"].all():
            yield from _complete_part(folder)

    for study in filter(published.has_settings_of, candidates()):
        part = _select(results, ran, study)
        if part["finished"].all():
            return judge(name, part, unchanged=True)._replace(part=part)
    return judge(name, results, unchanged=published.has_settings_of(ran))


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


def _complete_part(folder: Path) -> Iterator[Study]:
    """Yield the folder's study with the seeds that have all their runs, if any do.

    The runs of a command that has not ended are left out. Short runs finish first, so
    the seeds that such a command has completed are not a fair sample.
    """
    if not (folder / results_file.RESULTS).exists():
        return
    stored = results_file.ResultsFile(folder)
    study = stored.study
    complete = stored.finished.reshape(len(study.cells), -1).all(0)
    if complete.any():
        yield joining.narrow(study, np.tile(complete, len(study.cells)))


def _select(results: xr.Dataset, ran: Study, study: Study) -> xr.Dataset:
    """Return the runs of `study` from the results of `ran`, which has them all."""
    wanted = {axis.name: axis.labels for axis in study.axes}
    places = {
        dimension: [axis.labels.index(label) for label in wanted[axis.name]]
        for dimension, axis in zip(axes(results), ran.axes, strict=True)
    }
    return results.isel(places).sel(seed=study.seed_list)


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
