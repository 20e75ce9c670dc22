"""The claims of `soft-vs-true`: does soft divergence reveal wrong Q or bad policies?

A run is "faulty" if its `q_error`, or its `regret`, is above a tenth of the bound.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from jaxrl_div.analysis.declared import scalar_metric
from jaxrl_div.analysis.statistics import Estimate, rate, roc_auc
from jaxrl_div.report import charts
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    Claim,
    Finding,
    Publication,
    Verdict,
    judge_gap,
    select_labels,
)

# Regret is judged on these alone, since every policy is optimal in Baird's problem.
MAZES = ["maze, one-hot", "maze, x and y"]
PLOT_FLOOR = 1e-4  # Where Q* is 0, a run can come within 1e-30 of it.
FAULT_THRESHOLD = 0.1  # as a share of the bound
FAULTS = {"q_error": "wrong Q", "regret": "a bad policy"}
DEFINITIONS = (
    "Q is wrong if its RMS error exceeds a tenth of the bound. A policy on a maze is "
    "bad if its regret does. A run with either is faulty."
)
ABOVE_HALF_RULE = (
    "The 95% interval, which treats the runs as independent, must lie above 0.5."
)


def _relevant_runs(name: str, results: xr.Dataset) -> xr.Dataset:
    """Return the runs on which the fault `name` can occur."""
    return select_labels(results, problem=MAZES) if name == "regret" else results


def _columns(name: str, results: xr.Dataset) -> tuple[np.ndarray, ...]:
    """Return for each run whether it is faulty, soft-diverged, and max|Q| ÷ bound."""
    runs = _relevant_runs(name, results)
    faulty = runs[name] > FAULT_THRESHOLD * runs["bound"]
    columns = faulty, runs["soft_diverged"], runs["max_q"] / runs["bound"]
    return tuple(column.values.ravel() for column in columns)


def _above_half(text: str, share: Estimate, results: xr.Dataset) -> Finding:
    """Judge whether `share` is above 0.5. `text` is a sentence that ends with it."""
    if np.isnan(share.low):
        return Finding(f"{text} unknown, as there are too few runs.", Verdict.UNDECIDED)
    excess = Estimate(*(end - 0.5 for end in share))
    text = f"{text} {share.value:.2f} [{share.low:.2f}, {share.high:.2f}]."
    return Finding(text, judge_gap(excess, results.sizes["seed"]))


def _precision(name: str, results: xr.Dataset) -> Finding:
    faulty, soft_diverged, _ = _columns(name, results)
    both, total = int((faulty & soft_diverged).sum()), int(soft_diverged.sum())
    text = f"{both} of {total} soft-diverged runs have {FAULTS[name]}. The share is"
    return _above_half(text, rate(both, total), results)


def _recall(name: str, results: xr.Dataset) -> Finding:
    faulty, soft_diverged, _ = _columns(name, results)
    both, total = int((faulty & soft_diverged).sum()), int(faulty.sum())
    text = f"{both} of {total} runs with {FAULTS[name]} soft-diverged. The share is"
    return _above_half(text, rate(both, total), results)


def _ranking(name: str, results: xr.Dataset) -> Finding:
    faulty, _, ratio = _columns(name, results)
    area = roc_auc(ratio[faulty], ratio[~faulty])
    text = f"For {FAULTS[name]}, the area under the ROC curve is"
    return _above_half(text, area, results)


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for name in FAULTS:
        runs = _relevant_runs(name, results)
        floored = {n: runs[n].clip(PLOT_FLOOR) for n in ("max_q", "q_error")}
        chart = charts.scatter(runs.assign(floored), name, "agent", ["learning_rate"])
        label = scalar_metric(results, name).label
        caption = f"Each point shows one run's {label} and max|Q|."
        if name == "q_error":
            caption += f" Values under {PLOT_FLOOR:g} are drawn at {PLOT_FLOOR:g}."
        yield Captioned(f"scatter_{name}", chart, caption)


PUBLICATION = Publication(
    "The two-tricks study leaves open how its measure relates to real error, so the "
    f"claims are our hypotheses. {DEFINITIONS}",
    [
        Claim(text, ABOVE_HALF_RULE, [partial(check, name) for name in names])
        for text, check, names in (
            (
                "Most soft-diverged runs have wrong Q.",
                _precision,
                ["q_error"],
            ),
            (
                "Most runs with wrong Q soft-diverge.",
                _recall,
                ["q_error"],
            ),
            (
                "Most soft-diverged runs have a bad policy.",
                _precision,
                ["regret"],
            ),
            (
                "Most runs with a bad policy soft-diverge.",
                _recall,
                ["regret"],
            ),
            ("max|Q| ÷ bound ranks faulty runs above sound ones.", _ranking, FAULTS),
        )
    ],
    [_figures],
)
