"""Wiering's open question: how the two updates compare in control."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import mean_difference
from jaxrl_div.report import charts, gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    COMPARED,
    Claim,
    Finding,
    Publication,
    positive,
    select,
)
from jaxrl_div.report.published import WIERING
from jaxrl_div.report.published.rates import never
from jaxrl_div.report.tables import number

GAMMAS, RATES = (0.99, 1), (0.5, 1, 2, 4)
PAIRS = {"algorithm": ("q-learning", "sarsa"), "update": ("standard", "averaging")}
SPEED = f"By the mean return over all episodes and step sizes. {COMPARED}"
FINAL = f"By the mean return over the last 50 episodes and all step sizes. {COMPARED}"


def _ahead(
    name: str, axis: str, labels: dict[str, Any], results: xr.Dataset
) -> Finding:
    first, second = (
        np.mean(
            [
                select(results, learning_rate=r, **labels, **{axis: label})[name]
                for r in RATES
            ],
            axis=0,
        )
        for label in PAIRS[axis]
    )
    gap = mean_difference(first, second)
    gamma, other = labels.values()
    text = (
        f"γ = {gamma}, {other}: {number(first.mean())} against "
        f"{number(second.mean())}; gap [{number(gap.low)}, {number(gap.high)}]"
    )
    return Finding(text, positive(gap, len(first)))


def _comparisons(name: str, axis: str) -> list[Callable[[xr.Dataset], Finding]]:
    [other] = set(PAIRS) - {axis}
    return [
        partial(_ahead, name, axis, {"gamma": gamma, other: label})
        for gamma, label in product(GAMMAS, PAIRS[other])
    ]


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    by = list(PAIRS)
    for name, what in (
        ("mean_return", "Speed of learning, as the mean return over all episodes"),
        ("episode_return", "The return over the last 50 episodes"),
    ):
        chart = charts.sensitivity(results, name, "learning_rate", by)
        yield Captioned(name, chart, f"{what}: {gallery.BARS}")
    yield from gallery.curves(results, "episode_return", by=by)


PUBLICATION = Publication(
    f"{WIERING} It leaves this question open, so the claims are our hypotheses.",
    [
        Claim(
            "Standard learns faster than averaging.",
            SPEED,
            _comparisons("mean_return", "update"),
        ),
        Claim(
            "Standard ends with a higher return than averaging.",
            FINAL,
            _comparisons("episode_return", "update"),
        ),
        Claim(
            "Q-learning learns faster than SARSA.",
            SPEED,
            _comparisons("mean_return", "algorithm"),
        ),
        Claim(
            "Q-learning ends with a higher return than SARSA.",
            FINAL,
            _comparisons("episode_return", "algorithm"),
        ),
        Claim(
            "Neither update diverges here.",
            "One run that does fails it.",
            [never("diverged", update=update) for update in PAIRS["update"]],
        ),
    ],
    [_figures],
)
