"""How well soft divergence predicts true error, and a bad policy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import Estimate, rate, roc_auc
from jaxrl_div.report import charts
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    Claim,
    Finding,
    Publication,
    Verdict,
    narrow,
    positive,
)
from jaxrl_div.report.measures import MEASURES

MAZES = ["maze, one-hot", "maze, x and y"]  # in Baird's problem every policy is optimal
FLOOR = 1e-4  # where Q* is 0, a run can come within 1e-30 of it
TOO_FAR = 0.1  # of the bound
FAULTS = {"q_error": "wrong", "regret": "bad"}
DEFINED = (
    "Q is wrong if its RMS error passes a tenth of the bound. A policy on a maze is "
    "bad if its regret does."
)
HALF = "The 95% interval, which takes the runs as independent, must lie above a half."


def _runs(name: str, results: xr.Dataset) -> tuple[np.ndarray, ...]:
    """Whether each run is at fault and is soft-diverged, and its max|Q| ÷ bound."""
    runs = narrow(results, problem=MAZES) if name == "regret" else results
    faulty = runs[name] > TOO_FAR * runs["bound"]
    columns = faulty, runs["soft_diverged"], runs["max_q"] / runs["bound"]
    return tuple(column.values.ravel() for column in columns)


def _above_half(text: str, share: Estimate, results: xr.Dataset) -> Finding:
    if np.isnan(share.low):
        return Finding(f"{text}: too few such runs", Verdict.UNDECIDED)
    lead = Estimate(*(end - 0.5 for end in share))
    text = f"{text}: {share.value:.2f} [{share.low:.2f}, {share.high:.2f}]"
    return Finding(text, positive(lead, results.sizes["seed"]))


def _alarms_that_are_right(name: str, results: xr.Dataset) -> Finding:
    faulty, soft, _ = _runs(name, results)
    both, total = int((faulty & soft).sum()), int(soft.sum())
    text = f"{both} of {total} soft-diverged runs are {FAULTS[name]}"
    return _above_half(text, rate(both, total), results)


def _faults_that_are_caught(name: str, results: xr.Dataset) -> Finding:
    faulty, soft, _ = _runs(name, results)
    both, total = int((faulty & soft).sum()), int(faulty.sum())
    text = f"{both} of {total} {FAULTS[name]} runs soft-diverged"
    return _above_half(text, rate(both, total), results)


def _ranking(name: str, results: xr.Dataset) -> Finding:
    faulty, _, ratio = _runs(name, results)
    area = roc_auc(ratio[faulty], ratio[~faulty])
    return _above_half(f"{FAULTS[name]} runs, area under the ROC curve", area, results)


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for name in FAULTS:
        runs = narrow(results, problem=MAZES) if name == "regret" else results
        floored = {n: runs[n].clip(FLOOR) for n in ("max_q", "q_error")}
        chart = charts.scatter(runs.assign(floored), name, "agent", ["learning_rate"])
        caption = f"The {MEASURES[name].label} against max|Q|. Each point is a run."
        if name == "q_error":
            caption += f" Values under {FLOOR:g} are drawn there."
        yield Captioned(f"scatter_{name}", chart, caption)


PUBLICATION = Publication(
    "The two-tricks study leaves open how its measure relates to real error, so the "
    f"claims are our hypotheses. {DEFINED}",
    [
        Claim(text, HALF, [partial(check, name) for name in names])
        for text, check, names in (
            (
                "Most soft-diverged runs have wrong Q.",
                _alarms_that_are_right,
                ["q_error"],
            ),
            (
                "Most runs with wrong Q soft-diverge.",
                _faults_that_are_caught,
                ["q_error"],
            ),
            (
                "Most soft-diverged runs have a bad policy.",
                _alarms_that_are_right,
                ["regret"],
            ),
            (
                "Most runs with a bad policy soft-diverge.",
                _faults_that_are_caught,
                ["regret"],
            ),
            ("max|Q| ÷ bound ranks faulty runs above sound ones.", _ranking, FAULTS),
        )
    ],
    [_figures],
)
