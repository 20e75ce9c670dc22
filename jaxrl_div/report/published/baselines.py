"""The claims of `baselines`: DQN with sound settings solves three standard tasks."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import Estimate, difference, median
from jaxrl_div.report import gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    GAP_RULE,
    Claim,
    Finding,
    Publication,
    holds_if,
    judge_gap,
    select_cell,
    select_labels,
)
from jaxrl_div.report.tables import format_decimals

BREAKOUT = "Breakout-MinAtar"
CHANCE_MULTIPLE = 5  # how many times a random policy's score Breakout must exceed
MEDIAN_RULE = (
    "The measure is the greedy policy's return at the end of training, as a median "
    "over seeds."
)


def _describe_median(estimate: Estimate) -> str:
    return "The median is {} [{}, {}]".format(*map(format_decimals, estimate))


def _reaches(env: str, threshold: float, results: xr.Dataset) -> Finding:
    returns = select_cell(results, env=env, agent="dqn")["greedy_return"].values
    estimate = median(returns)
    text = f"{_describe_median(estimate)}."
    return Finding(text, holds_if(estimate.value >= threshold))


def _beats_chance(results: xr.Dataset) -> Finding:
    learned = select_cell(results, env=BREAKOUT, agent="dqn")["greedy_return"].values
    chance = select_cell(results, env=BREAKOUT, agent="random")["episode_return"].values
    gap = difference(np.median, learned, CHANCE_MULTIPLE * chance)
    text = (
        f"{_describe_median(median(learned))}, against "
        f"{format_decimals(np.median(chance), 2)} for a random policy."
    )
    return Finding(text, judge_gap(gap, len(learned)))


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    dqn_runs = select_labels(results, agent=["dqn"])
    yield from gallery.curves(results, "episode_return")
    yield from gallery.values(dqn_runs)
    yield from gallery.curves(dqn_runs, "greedy_return", "max_q", "overestimation")


PUBLICATION = Publication(
    "The targets for CartPole and Acrobot are Gymnasium's reward thresholds.",
    [
        Claim(
            "DQN reaches a return of 475 on CartPole.",
            MEDIAN_RULE,
            [partial(_reaches, "CartPole-v1", 475)],
        ),
        Claim(
            "DQN reaches a return of −100 on Acrobot.",
            MEDIAN_RULE,
            [partial(_reaches, "Acrobot-v1", -100)],
        ),
        Claim(
            f"On Breakout, DQN scores over {CHANCE_MULTIPLE} times as much as a random "
            "policy.",
            f"{MEDIAN_RULE} {GAP_RULE}",
            [_beats_chance],
        ),
    ],
    [_figures],
)
