"""That DQN with sound settings learns what it should."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from jaxrl_div.analysis.statistics import difference, median
from jaxrl_div.report import gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    COMPARED,
    Claim,
    Finding,
    Publication,
    holds_if,
    narrow,
    positive,
    select,
)
from jaxrl_div.report.tables import number

BREAKOUT, CLEARLY = "Breakout-MinAtar", 5
MEDIAN = "By the median over seeds of the greedy policy's return, at the end."


def _reaches(env: str, mark: float, results: xr.Dataset) -> Finding:
    found = median(select(results, env=env, agent="dqn")["greedy_return"].values)
    return Finding(
        "{} [{}, {}]".format(*map(number, found)), holds_if(found.value >= mark)
    )


def _beats_chance(results: xr.Dataset) -> Finding:
    learned = select(results, env=BREAKOUT, agent="dqn")["greedy_return"].values
    chance = select(results, env=BREAKOUT, agent="random")["episode_return"].values
    text = "{} [{}, {}]".format(*map(number, median(learned)))
    gap = difference(np.median, learned, CLEARLY * chance)
    return Finding(
        f"{text} against {number(np.median(chance), 2)}", positive(gap, len(learned))
    )


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    learning = narrow(results, agent=["dqn"])
    yield from gallery.curves(results, "episode_return")
    yield from gallery.values(learning)
    yield from gallery.curves(learning, "greedy_return", "max_q", "overestimation")


PUBLICATION = Publication(
    "The marks for CartPole and Acrobot are Gymnasium's reward thresholds.",
    [
        Claim("CartPole reaches 475.", MEDIAN, [partial(_reaches, "CartPole-v1", 475)]),
        Claim("Acrobot reaches −100.", MEDIAN, [partial(_reaches, "Acrobot-v1", -100)]),
        Claim(
            f"Breakout scores over {CLEARLY} times what a random policy does.",
            f"{MEDIAN} {COMPARED}",
            [_beats_chance],
        ),
    ],
    [_figures],
)
