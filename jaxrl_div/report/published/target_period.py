"""Whether a target network prevents divergence, or delays it."""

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
    narrow,
)
from jaxrl_div.report.published.rates import POOLED, more_often, never
from jaxrl_div.report.tables import figure

AGENTS = "target", "both"
LENGTH = "episodes_setting"


def _copies_at_crossing(agent: str, results: xr.Dataset) -> Finding:
    longest = narrow(results, agent=agent, **{LENGTH: 2800})
    crossings = longest["first_crossing"].transpose("target_period", "seed")
    texts, medians = [], []
    for period, steps in zip(
        crossings["target_period"].values, crossings.values, strict=True
    ):
        if not np.isnan(steps).any():
            value, low, high = (figure(np.round(x)) for x in median(steps / period))
            texts.append(f"{value} [{low}, {high}] at period {period}")
            medians.append(np.median(steps / period))
    if len(medians) < 2:
        return Finding(
            f"{agent}: all runs crossed at under two periods", Verdict.UNDECIDED
        )
    return Finding(
        f"{agent}: {', '.join(texts)}", holds_if(max(medians) < 2 * min(medians))
    )


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for verdict in ("soft_diverged", "diverged", "too_few_copies"):
        yield gallery.heatmap(results, verdict, "target_period", LENGTH)
    yield gallery.sensitivity(results, "episode_return", "target_period", LENGTH)
    longest = results.isel({LENGTH: results[LENGTH].values.argmax()})
    yield from gallery.curves(longest, "max_q", "mean_q", by="target_period")


PUBLICATION = Publication(
    "The first two claims are the two-tricks study's result, and how it is read. The "
    "others are our hypotheses.",
    [
        Claim(
            "With a period of 2000 and 700 episodes, no run soft-diverges.",
            "One run that does fails it.",
            [
                never("soft_diverged", agent=a, target_period=2000, **{LENGTH: 700})
                for a in AGENTS
            ],
        ),
        Claim(
            "A target network prevents soft divergence, at any period and length.",
            "One run that soft-diverges fails it.",
            [never("soft_diverged", agent=agent) for agent in AGENTS],
        ),
        Claim(
            "At a period of 2000, longer training makes soft divergence more likely.",
            POOLED,
            [
                more_often(LENGTH, 2800, 700, agent=agent, target_period=2000)
                for agent in AGENTS
            ],
        ),
        Claim(
            "The delay is a number of copies, whatever the period.",
            "The median copies before the first crossing lie within a factor of 2, "
            "over the periods at which every run of 2800 episodes crossed.",
            [partial(_copies_at_crossing, agent) for agent in AGENTS],
        ),
    ],
    [_figures],
)
