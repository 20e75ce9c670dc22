"""Wiering's section 4: divergence through exploration."""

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
    narrow,
    select,
)
from jaxrl_div.report.panels import Panel
from jaxrl_div.report.published import WIERING, predictions
from jaxrl_div.report.published.rates import never

ALPHA, ACTIONS = 0.01, 10
NEAR = 0.02  # in γ, to the edge
OFF_POLICY = "value iteration", "Q-learning"
RADIAL, WEIGHTED = "radial basis", "locally weighted"
AT_FULL = "At γ = 0.9 and ε = 1, most runs must diverge."
ANYWHERE = "No run may diverge, anywhere on the map."
LAST = np.eye(ACTIONS)[-1]  # the greedy policy, while the weights are positive


def _diverges(case: str, results: xr.Dataset) -> Finding:
    runs = select(results, gamma=0.9, epsilon_end=1, case=case)
    count, seeds = int(runs["diverged"].sum()), runs.sizes["seed"]
    growth = float(runs["growth"].mean()) / ALPHA
    text = (
        f"{case}: {count} of {seeds} diverged; log Q grows by {growth:+.2f}α an episode"
    )
    return Finding(text, holds_if(2 * count > seeds))


def _edge_is_right(case: str, results: xr.Dataset) -> Finding:
    growth = narrow(results, case=case)["growth"].mean("seed")
    h = 1 / (1 - growth["epsilon_end"] * (1 - 1 / ACTIONS))
    beyond = growth["gamma"] - (0.5 + 2 / h)
    agrees = ((growth > 0) == (beyond > 0)).values[(abs(beyond) > NEAR).values]
    if not agrees.size:
        raise NotRun
    text = f"{case}: {agrees.sum()} of {agrees.size} cells grow or shrink as predicted"
    return Finding(text, holds_if(agrees.all()))


def _with_edge(chart: Chart, ax: Axes, panel: Panel) -> LegendEntries:
    """A heat map, and over it the γ at which `jd.stability` says stability is lost."""
    chart.draw(ax, panel)
    runs = panel.series[0].results
    settings = predictions.settings_of(runs, runs["case"].item())
    gammas, epsilons = runs["gamma"].values, runs["epsilon_end"].values
    rows = np.linspace(0, len(epsilons) - 1, 2 * len(epsilons) - 1)
    columns = []
    for epsilon in np.interp(rows, range(len(epsilons)), epsilons):
        behaviour = epsilon / ACTIONS + (1 - epsilon) * LAST
        is_greedy = settings.algorithm in ("value-iteration", "q-learning")
        found = predictions.predict(
            settings, LAST if is_greedy else behaviour, behaviour
        )
        edge = found.critical_gamma or np.nan
        columns.append(np.interp(edge, gammas, range(len(gammas)), np.nan, np.nan))
    ax.plot(columns, rows, color="k", linewidth=2, scalex=False, scaley=False)
    return {"predicted edge": Line2D([], [], color="k", linewidth=2)}


def _map(results: xr.Dataset) -> Iterator[Captioned]:
    scaled = results.assign(growth=results["growth"] / ALPHA)
    chart = charts.heatmap(scaled, "growth", "gamma", "epsilon_end")
    yield Captioned(
        "growth_map",
        chart._replace(
            draw=partial(_with_edge, chart),
            colour_bar="growth of log max|Q| in an episode, ÷ α",
        ),
        "Measured growth by discount and exploration, as a mean over seeds: red "
        "diverges. The line is where jd.stability predicts that stability is lost. A "
        "panel without one is predicted to be stable throughout.",
    )


def _curves(results: xr.Dataset) -> Iterator[Captioned]:
    raw = [c for c in results["case"].values if c not in (RADIAL, WEIGHTED)]
    runs = narrow(results, gamma=[0.9], epsilon_end=[1], case=raw)
    yield from gallery.curves(runs, "max_q", by="case")


PUBLICATION = Publication(
    f"{WIERING} Section 4. Under ε-greedy exploration, an episode has h = 1/(1 − 0.9ε) "
    "updates at the first state, on average.",
    [
        Claim(
            "With enough exploration, online value iteration and Q-learning diverge.",
            AT_FULL,
            [partial(_diverges, case) for case in OFF_POLICY],
        ),
        Claim(
            "They diverge when h > 1/(0.5γ − 0.25).",
            f"Every cell more than {NEAR} in γ from that edge must agree.",
            [partial(_edge_is_right, case) for case in OFF_POLICY],
        ),
        Claim(
            "SARSA(0), TD(0) and Monte Carlo do not diverge on this example.",
            ANYWHERE,
            [
                never("diverged", case=case)
                for case in ("SARSA(0)", "TD(0)", "Monte Carlo")
            ],
        ),
        Claim(
            "Averaging updates do not diverge.",
            ANYWHERE,
            [never("diverged", case=f"averaging {case}") for case in OFF_POLICY],
        ),
        Claim(
            "Radial basis functions diverge too.",
            f"With our choice of one basis, on the second state. {AT_FULL}",
            [partial(_diverges, RADIAL)],
        ),
        Claim(
            "Locally weighted features diverge too.",
            "With our choice of a kernel on each state: other kernels may differ. "
            + AT_FULL,
            [partial(_diverges, WEIGHTED)],
        ),
    ],
    [_map, _curves],
)
