"""The claims of `exploration-divergence`, which reproduces Wiering's section 4."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxrl_div.report import charts, gallery
from jaxrl_div.report.charts import Captioned, Chart
from jaxrl_div.report.drawing import LegendEntries
from jaxrl_div.report.findings import (
    Claim,
    Finding,
    NotRun,
    Publication,
    holds_if,
    select_cell,
    select_labels,
)
from jaxrl_div.report.panels import Panel
from jaxrl_div.report.published import WIERING, predictions
from jaxrl_div.report.published.rates import no_run_is

LEARNING_RATE = 0.01  # the study's learning rate
NUM_ACTIONS = 10
MARGIN = 0.02  # Cells this close in γ to the boundary of stability are not judged.
OFF_POLICY = "value iteration", "Q-learning"
RADIAL, WEIGHTED = "radial basis", "locally weighted"
MOST_DIVERGE_RULE = "At γ = 0.9 and ε = 1, most runs must diverge."
NONE_DIVERGE_RULE = "No run may diverge, at any γ or ε."
LAST_ACTION = np.eye(NUM_ACTIONS)[
    -1
]  # the greedy policy, while the weights are positive


def _diverges(case: str, results: xr.Dataset) -> Finding:
    runs = select_cell(results, gamma=0.9, epsilon_end=1, case=case)
    count, seeds = int(runs["diverged"].sum()), runs.sizes["seed"]
    growth = float(runs["growth"].mean()) / LEARNING_RATE
    text = (
        f"{case}: {count} of {seeds} runs diverged, and log Q grows by "
        f"{growth:+.2f}α in each episode."
    )
    return Finding(text, holds_if(2 * count > seeds))


def _boundary_is_right(case: str, results: xr.Dataset) -> Finding:
    """Check that Q grows exactly where h > 1/(0.5γ − 0.25), that is γ > 0.5 + 2/h."""
    growth = select_labels(results, case=case)["growth"].mean("seed")
    h = 1 / (1 - growth["epsilon_end"] * (1 - 1 / NUM_ACTIONS))
    excess_gamma = growth["gamma"] - (0.5 + 2 / h)
    agrees = ((growth > 0) == (excess_gamma > 0)).values[
        (abs(excess_gamma) > MARGIN).values
    ]
    if not agrees.size:
        raise NotRun
    text = (
        f"{case}: Q grows or shrinks as predicted in {agrees.sum()} of {agrees.size} "
        "cells."
    )
    return Finding(text, holds_if(agrees.all()))


def _draw_with_boundary(chart: Chart, ax: Axes, panel: Panel) -> LegendEntries:
    """Draw a heat map, and a line where `jd.stability` predicts loss of stability."""
    chart.draw(ax, panel)
    runs = panel.series[0].results
    settings = predictions.case_settings(runs, runs["case"].item())
    gammas, epsilons = runs["gamma"].values, runs["epsilon_end"].values
    # The line is in the heat map's coordinates, with a point for every half row.
    rows = np.linspace(0, len(epsilons) - 1, 2 * len(epsilons) - 1)
    columns = []
    for epsilon in np.interp(rows, range(len(epsilons)), epsilons):
        behaviour = epsilon / NUM_ACTIONS + (1 - epsilon) * LAST_ACTION
        is_greedy = settings.algorithm in ("value-iteration", "q-learning")
        prediction = predictions.predict(
            settings, LAST_ACTION if is_greedy else behaviour, behaviour
        )
        boundary = prediction.critical_gamma or np.nan
        columns.append(np.interp(boundary, gammas, range(len(gammas)), np.nan, np.nan))
    ax.plot(columns, rows, color="k", linewidth=2, scalex=False, scaley=False)
    return {"predicted boundary": Line2D([], [], color="k", linewidth=2)}


def _growth_map(results: xr.Dataset) -> Iterator[Captioned]:
    scaled = results.assign(growth=results["growth"] / LEARNING_RATE)
    chart = charts.heatmap(scaled, "growth", "gamma", "epsilon_end")
    yield Captioned(
        "growth_map",
        chart._replace(
            draw=partial(_draw_with_boundary, chart),
            colour_bar="growth of log max|Q| in an episode, ÷ α",
        ),
        "The maps show the measured growth for each discount and exploration rate, as "
        "a mean over seeds. Red cells diverge. The line is where jd.stability predicts "
        "that stability is lost. A panel without a line is predicted to be stable "
        "throughout.",
    )


def _curves(results: xr.Dataset) -> Iterator[Captioned]:
    raw_cases = [c for c in results["case"].values if c not in (RADIAL, WEIGHTED)]
    runs = select_labels(results, gamma=[0.9], epsilon_end=[1], case=raw_cases)
    yield from gallery.curves(runs, "max_q", by="case")


PUBLICATION = Publication(
    f"{WIERING} The claims are from its section 4. Under ε-greedy exploration, an "
    "episode makes h = 1/(1 − 0.9ε) updates at the first state, on average.",
    [
        Claim(
            "With enough exploration, online value iteration and Q-learning diverge.",
            MOST_DIVERGE_RULE,
            [partial(_diverges, case) for case in OFF_POLICY],
        ),
        Claim(
            "These two methods diverge when h > 1/(0.5γ − 0.25).",
            f"Every cell whose γ is more than {MARGIN} from that boundary must agree.",
            [partial(_boundary_is_right, case) for case in OFF_POLICY],
        ),
        Claim(
            "SARSA(0), TD(0) and Monte Carlo do not diverge on this example.",
            NONE_DIVERGE_RULE,
            [
                no_run_is("diverged", case=case)
                for case in ("SARSA(0)", "TD(0)", "Monte Carlo")
            ],
        ),
        Claim(
            "Averaging updates do not diverge.",
            NONE_DIVERGE_RULE,
            [no_run_is("diverged", case=f"averaging {case}") for case in OFF_POLICY],
        ),
        Claim(
            "Radial basis functions diverge too.",
            "We chose a single basis function, centred on the second state. "
            + MOST_DIVERGE_RULE,
            [partial(_diverges, RADIAL)],
        ),
        Claim(
            "Locally weighted features diverge too.",
            "We chose one kernel on each state, and other kernels may behave "
            "differently. " + MOST_DIVERGE_RULE,
            [partial(_diverges, WEIGHTED)],
        ),
    ],
    [_growth_map, _curves],
)
