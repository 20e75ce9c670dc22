"""The claims of `target-period`: does a target network prevent or delay divergence?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import median
from jaxrl_div.report import gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    Claim,
    Finding,
    Publication,
    Verdict,
    holds_if,
    select_labels,
)
from jaxrl_div.report.published.rates import POOLED_RULE, no_run_is, soft_diverges_more
from jaxrl_div.report.tables import format_significant

AGENTS = "target", "both"
EPISODES_AXIS = "episodes_setting"  # the axis for the number of episodes


def _target_updates_at_crossing(agent: str, results: xr.Dataset) -> Finding:
    """Check that max|Q| crosses the bound after similar numbers of target updates."""
    longest = select_labels(results, agent=agent, **{EPISODES_AXIS: 2800})
    crossings = longest["first_crossing"].transpose("target_period", "seed")
    texts, medians = [], []
    for period, steps in zip(
        crossings["target_period"].values, crossings.values, strict=True
    ):
        if not np.isnan(steps).any():
            value, low, high = (
                format_significant(np.round(x)) for x in median(steps / period)
            )
            texts.append(f"{value} [{low}, {high}] at period {period}")
            medians.append(np.median(steps / period))
    if len(medians) < 2:
        text = f"{agent}: fewer than two periods had every run cross the bound."
        return Finding(text, Verdict.UNDECIDED)
    text = f"{agent}: the median number of target updates is {', '.join(texts)}."
    return Finding(text, holds_if(max(medians) < 2 * min(medians)))


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for verdict in ("soft_diverged", "diverged", "too_few_copies"):
        yield gallery.heatmap(results, verdict, "target_period", EPISODES_AXIS)
    yield gallery.sensitivity(results, "episode_return", "target_period", EPISODES_AXIS)
    longest = results.isel({EPISODES_AXIS: results[EPISODES_AXIS].values.argmax()})
    yield from gallery.curves(longest, "max_q", "mean_q", by="target_period")


PUBLICATION = Publication(
    "The first claim is the two-tricks study's result, and the second is how that "
    "result is read. The others are our hypotheses. The period is the interval between "
    "target updates.",
    [
        Claim(
            "With a period of 2000 and 700 episodes, no run soft-diverges.",
            "The claim fails if even one run soft-diverges.",
            [
                no_run_is(
                    "soft_diverged", agent=a, target_period=2000, **{EPISODES_AXIS: 700}
                )
                for a in AGENTS
            ],
        ),
        Claim(
            "A target network prevents soft divergence, whatever the period and the "
            "length of training.",
            "The claim fails if even one run soft-diverges.",
            [no_run_is("soft_diverged", agent=agent) for agent in AGENTS],
        ),
        Claim(
            "At a period of 2000, longer training makes soft divergence more likely.",
            POOLED_RULE,
            [
                soft_diverges_more(
                    EPISODES_AXIS, 2800, 700, agent=agent, target_period=2000
                )
                for agent in AGENTS
            ],
        ),
        Claim(
            "Soft divergence is delayed by a certain number of target updates, "
            "whatever the period.",
            "The measure is the median number of target updates before max|Q| first "
            "crosses the bound. It must vary by less than a factor of 2, over the "
            "periods at which every run of 2800 episodes crossed.",
            [partial(_target_updates_at_crossing, agent) for agent in AGENTS],
        ),
    ],
    [_figures],
)
