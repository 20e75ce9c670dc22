"""Judging the claims of a built-in study on its results.

`findings` defines claims and checks, and `published` has those of each study.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxrl_div.errors import StudyError
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    Claim,
    FigureMaker,
    Finding,
    NotRun,
    Verdict,
    combine_verdicts,
)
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

# The keys are the values that a study's `claims` may have.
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
    """A claim and its rule, with the finding of each check and the overall verdict."""

    text: str
    rule: str
    findings: list[Finding]
    verdict: Verdict


class JudgedPublication(NamedTuple):
    """A publication's claims, judged on some results.

    Attributes:
        source: Whose claims they are.
        caveat: Why the claims have no verdicts, or "" if they have.
        claims: Each claim with its findings.
        figure_makers: The study's own figures. There are none if there is a caveat.
        part: The runs that were judged, if they are only a part of the results.
    """

    source: str
    caveat: str
    claims: list[JudgedClaim]
    figure_makers: list[FigureMaker]
    part: xr.Dataset | None = None

    def figures(self, results: xr.Dataset) -> list[Captioned]:
        """Return the study's own figures, except those whose runs the results lack."""
        if self.part is not None and not results["finished"].all():
            results = self.part
        figures: list[Captioned] = []
        for make_figures in self.figure_makers:
            with suppress(NotRun):
                figures += make_figures(results)
        return figures


def judge_finished_part(
    results: xr.Dataset, published: Study, asked: Study | None, folder: Path | None
) -> JudgedPublication:
    """Judge the claims on a finished study within the results, if there is one.

    Args:
        results: All the runs, of which some may be missing.
        published: The built-in study that makes the claims.
        asked: The study that has just been run, if any. Its own runs are judged in
            preference to the rest.
        folder: Where the results are stored. If runs are missing, the seeds that are
            complete in its `results.nc` are judged.
    """
    name = results.attrs["claims"]
    try:
        recorded = files.loads(results.attrs["study"])
    except StudyError:  # It was run on files, or on an environment not registered here.
        return judge(name, results, unchanged=False)

    def candidates() -> Iterator[Study]:
        if asked is not None and asked.num_runs < recorded.num_runs:
            yield asked
        if folder is not None and not results["finished"].all():
            yield from _complete_seeds(folder)

    for study in filter(published.has_settings_of, candidates()):
        part = _select_study(results, recorded, study)
        if part["finished"].all():
            return judge(name, part, unchanged=True)._replace(part=part)
    return judge(name, results, unchanged=published.has_settings_of(recorded))


def judge(name: str, results: xr.Dataset, *, unchanged: bool) -> JudgedPublication:
    """Measure each claim of the publication `name`, and give verdicts if that is fair.

    Verdicts are given only if no run is missing, and if the settings are `unchanged`
    from the published ones. Otherwise the result's `caveat` says why there are none.
    """
    source, claims, figure_makers = PUBLICATIONS[name]
    caveat = ""
    complete = results["finished"].all(axes(results)).values
    if not complete.all():
        results = results.isel(seed=complete)
        caveat = (
            "The claims are not judged while runs are missing. They are measured on "
            f"the {complete.sum():,} of {len(complete):,} seeds for which every run "
            "has finished."
        )
    if not unchanged:
        caveat = (
            "The claims are not judged: these settings differ from the published ones."
        )
    judged = [_judge_claim(claim, results, decide=not caveat) for claim in claims]
    return JudgedPublication(source, caveat, judged, [] if caveat else [*figure_makers])


def _complete_seeds(folder: Path) -> Iterator[Study]:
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


def _select_study(results: xr.Dataset, recorded: Study, study: Study) -> xr.Dataset:
    """Return the runs of `study` from the results of the larger study `recorded`."""
    wanted = {axis.name: axis.labels for axis in study.axes}
    indices = {
        dimension: [axis.labels.index(label) for label in wanted[axis.name]]
        for dimension, axis in zip(axes(results), recorded.axes, strict=True)
    }
    return results.isel(indices).sel(seed=study.seed_list)


def _judge_claim(claim: Claim, results: xr.Dataset, *, decide: bool) -> JudgedClaim:
    """Run a claim's checks. Unless `decide` is true, they only measure."""
    findings, missing = [], 0
    for check in claim.checks:
        try:
            if not results.sizes["seed"]:
                raise NotRun
            findings.append(check(results))
        except NotRun:
            missing += 1
    if missing:
        text = f"The runs for {missing} of {len(claim.checks)} checks are missing."
        findings.append(Finding(text, Verdict.NOT_JUDGED))
    if not decide:
        findings = [Finding(f.measured, Verdict.NOT_JUDGED) for f in findings]
    verdict = combine_verdicts({finding.verdict for finding in findings})
    return JudgedClaim(claim.text, claim.rule, findings, verdict)
