"""The claims of `averaging-control`: how Wiering's two updates compare in control."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import mean_difference
from jaxrl_div.report import charts, gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    GAP_RULE,
    Check,
    Claim,
    Finding,
    Publication,
    judge_gap,
    select_cell,
)
from jaxrl_div.report.published import WIERING
from jaxrl_div.report.published.rates import no_run_is
from jaxrl_div.report.tables import format_decimals

GAMMAS = 0.99, 1
LEARNING_RATES = 0.5, 1, 2, 4
# On each of these axes, the first label is claimed to do better than the second.
PAIRS = {"algorithm": ("q-learning", "sarsa"), "update": ("standard", "averaging")}
SPEED_RULE = (
    f"The measure is the mean return over all episodes and step sizes. {GAP_RULE}"
)
FINAL_RULE = (
    "The measure is the mean return over the last 50 episodes and all step sizes. "
    + GAP_RULE
)


def _first_is_ahead(
    name: str, axis: str, labels: dict[str, Any], results: xr.Dataset
) -> Finding:
    """Check that the first label of `axis` has the higher mean of the result `name`."""
    first, second = (
        np.mean(
            [
                select_cell(results, learning_rate=r, **labels, **{axis: label})[name]
                for r in LEARNING_RATES
            ],
            axis=0,
        )
        for label in PAIRS[axis]
    )
    gap = mean_difference(first, second)
    gamma, other = labels.values()
    text = (
        f"With {other} at γ = {gamma}, the return is "
        f"{format_decimals(first.mean())} against "
        f"{format_decimals(second.mean())}. The gap lies in "
        f"[{format_decimals(gap.low)}, {format_decimals(gap.high)}]."
    )
    return Finding(text, judge_gap(gap, len(first)))


def _comparisons(name: str, axis: str) -> list[Check]:
    """Return a check of `axis` for each γ and each label of the other pair."""
    [other] = set(PAIRS) - {axis}
    return [
        partial(_first_is_ahead, name, axis, {"gamma": gamma, other: label})
        for gamma, label in product(GAMMAS, PAIRS[other])
    ]


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    by = list(PAIRS)
    for name, what in (
        ("mean_return", "Learning speed is the mean return over all episodes"),
        ("episode_return", "The final return is the mean of the last 50 episodes"),
    ):
        chart = charts.sensitivity(results, name, "learning_rate", by)
        yield Captioned(name, chart, f"{what}: {gallery.BARS}")
    yield from gallery.curves(results, "episode_return", by=by)


PUBLICATION = Publication(
    f"{WIERING} The paper leaves this question open, so the claims are our hypotheses.",
    [
        Claim(
            "The standard update learns faster than the averaging update.",
            SPEED_RULE,
            _comparisons("mean_return", "update"),
        ),
        Claim(
            "The standard update ends with a higher return than the averaging update.",
            FINAL_RULE,
            _comparisons("episode_return", "update"),
        ),
        Claim(
            "Q-learning learns faster than SARSA.",
            SPEED_RULE,
            _comparisons("mean_return", "algorithm"),
        ),
        Claim(
            "Q-learning ends with a higher return than SARSA.",
            FINAL_RULE,
            _comparisons("episode_return", "algorithm"),
        ),
        Claim(
            "Neither update diverges on this task.",
            "The claim fails if even one run diverges.",
            [no_run_is("diverged", update=update) for update in PAIRS["update"]],
        ),
    ],
    [_figures],
)
