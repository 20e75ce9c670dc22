"""Wiering's three maze experiments."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from jaxrl_div.problems.features import features
from jaxrl_div.report import charts, gallery, mazes
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    Claim,
    Finding,
    Publication,
    holds_if,
    narrow,
    select,
)
from jaxrl_div.report.published import WIERING
from jaxrl_div.report.tables import figure

SOURCE = (
    f"{WIERING} The paper leaves the goal's place, the samples and the order of a "
    "sweep open. Our reading was chosen because it reproduces the most claims, and is "
    "not known to be the author's."
)
UPDATES = STANDARD, AVERAGING = "standard", "averaging"
SMALL = [round(0.05 * step, 2) for step in range(1, 19)]
EXACT = 1e-6  # an error in one value that counts as none
EVERY_SEED = "It must hold for every seed."


def _spread(values: np.ndarray) -> str:
    low, high = figure(values.min()), figure(values.max())
    return low if low == high else f"{low} to {high}"


def _lower(name: str, better: str, gammas: list[float], results: xr.Dataset) -> Finding:
    [worse] = set(UPDATES) - {better}
    ours, theirs = (
        np.array([select(results, gamma=g, update=update)[name] for g in gammas])
        for update in (better, worse)
    )
    wins = (ours < theirs).all(1)
    text = f"at γ = {gammas[-1]:g}, {_spread(ours[-1])} against {_spread(theirs[-1])}"
    if len(gammas) > 1:
        text = f"lower at {wins.sum()} of {len(gammas)} values of γ; {text}"
    return Finding(text, holds_if(wins.all()))


def _is_exact(update: str, expected: bool, results: xr.Dataset) -> Finding:
    runs = select(results, gamma=1, update=update)
    exact = runs["value_error"] < EXACT * runs.sizes["state"]
    text = f"{_converged(runs)}, with an error of {_spread(runs['value_error'].values)}"
    return Finding(text, holds_if((runs["converged"] & (exact == expected)).all()))


def _weights_fall_by_two(results: xr.Dataset) -> Finding:
    """The weight of moving west, by column. Column 0 has no cell to its west."""
    west = select(results, gamma=1, update=STANDARD)["weights"].values[:, 1:51, 3]
    steps = np.diff(west)
    text = f"successive columns' weights differ by {_spread(steps)}"
    return Finding(text, holds_if(np.allclose(steps, -2, atol=1e-4)))


def _sweeps_to(runs: xr.Dataset, distance: float) -> np.ndarray:
    """The first sweep of the first point that lies wholly within the distance."""
    first = (runs["curve_distance"] < distance).argmax("time")
    return runs["curve_sweeps"].isel(time=first - 1).values + 1


def _sooner(gamma: float, faster: str, distance: float, results: xr.Dataset) -> Finding:
    [slower] = set(UPDATES) - {faster}
    ours, theirs = (
        _sweeps_to(select(results, gamma=gamma, update=update), distance)
        for update in (faster, slower)
    )
    text = f"sweeps to within {distance:g}: {_spread(ours)}, against {_spread(theirs)}"
    return Finding(text, holds_if((ours < theirs).all()))


def _closer_early(results: xr.Dataset) -> Finding:
    ours, theirs = (
        select(results, gamma=0.8, update=update)["curve_distance"].values[:, 10]
        for update in (AVERAGING, STANDARD)
    )
    text = f"after 10 sweeps: at {_spread(ours)}, against {_spread(theirs)}"
    return Finding(text, holds_if((ours < theirs).all()))


def _rises(update: str, name: str, expected: bool, results: xr.Dataset) -> Finding:
    rises = select(results, gamma=1, update=update)[f"{name}_rises"].values
    what = "summed" if name == "distance" else "largest"
    text = f"sweeps on which the {what} distance rises: {_spread(rises)}"
    return Finding(text, holds_if(((rises > 0) == expected).all()))


def _converged(runs: xr.Dataset) -> str:
    return f"{int(runs['converged'].sum())} of {runs.sizes['seed']} converge"


def _ends(update: str, scale: int, status: str, results: xr.Dataset) -> Finding:
    runs = select(results, update=update, init_range=f"[0, {scale}]")
    matches = runs["status"].values == status
    text = f"U(0, {scale:,}): {matches.sum()} of {matches.size} {status}"
    if status == "diverged":
        text += f", growing ×{np.exp(runs['growth'].median()):.4f} a sweep"
    else:
        text += f", in {_spread(runs['sweeps'].values)} sweeps"
    return Finding(text, holds_if(matches.all()))


def _misses_the_optimum(results: xr.Dataset) -> Finding:
    runs = select(results, gamma=1, update=STANDARD)
    steps, least = runs["greedy_steps"].values, -runs["true_values"].values[0].sum()
    text = f"{_spread(steps)} steps; the optimum is {figure(least)}"
    return Finding(text, holds_if((steps > least).all()))


def _keeps_changing(results: xr.Dataset) -> Finding:
    runs = select(results, gamma=1, update=STANDARD)
    mdp = mazes.first_maze(runs)
    q = features(mdp, "slices").toarray() @ runs["weights"].values
    tied = (q > q.max(2, keepdims=True) - EXACT)[:, ~mdp.terminal]
    best = mdp.q_star(1)[~mdp.terminal]
    ties = (tied.sum(2) > 1).sum(1)
    harmful = (tied & (best < best.max(1, keepdims=True))).any(2).sum(1)
    text = (
        f"{_converged(runs)}. Actions tie in {_spread(ties)} cells, "
        f"and in {_spread(harmful)} of them one is not optimal"
    )
    return Finding(text, holds_if((~runs["converged"].values | (harmful > 0)).all()))


def _figure_1a(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.sensitivity(results, "value_error", "gamma")
    yield Captioned("figure_1a", chart, "Figure 1A. The error at convergence, by γ.")


def _figure_1b(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.curves(narrow(results, gamma=[0.8, 1]), "distance", "update")
    caption = f"Figure 1B. The distance to each method's own limit, {gallery.BANDS}"
    yield Captioned("figure_1b", chart, caption)


def _error_maps(results: xr.Dataset) -> Iterator[Captioned]:
    runs = narrow(results, gamma=[0.5, 0.9, 1]).transpose("update", ...)
    caption = "The error in each cell at convergence. Each panel has its own scale."
    yield Captioned("error_maps", charts.maze(runs, "error"), caption)


def _by_scale(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.curves(results, "value_error", "init_range")
    yield Captioned("initial_scales", chart, f"The error by sweep, {gallery.BANDS}")


def _figure_2(results: xr.Dataset) -> Iterator[Captioned]:
    caption = "Figure 2. Greedy steps to the goal, 1,000 at most from each start."
    yield Captioned(
        "figure_2", charts.sensitivity(results, "greedy_steps", "gamma"), caption
    )


def _policies(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.maze(narrow(results, gamma=[0.9, 1]), "policy")
    yield Captioned(
        "policies", chart, "The maze, and the greedy policies at convergence."
    )


MAZE = Publication(
    SOURCE,
    [
        Claim(
            "At small γ, averaging ends with the smaller error.",
            f"From γ = 0.05 to 0.9. {EVERY_SEED}",
            [partial(_lower, "value_error", AVERAGING, SMALL)],
        ),
        Claim(
            "At large γ, standard ends with the smaller error.",
            EVERY_SEED,
            [partial(_lower, "value_error", STANDARD, [gamma]) for gamma in (0.95, 1)],
        ),
        Claim(
            "At γ = 1, standard finds the exact values, with weights 0, −2, −4, …",
            "Weights keep a constant from their start, so differences are compared.",
            [partial(_is_exact, STANDARD, True), _weights_fall_by_two],
        ),
        Claim(
            "At γ = 1, averaging converges to wrong values.",
            EVERY_SEED,
            [partial(_is_exact, AVERAGING, False)],
        ),
        Claim(
            "At γ = 0.8, averaging converges faster.",
            f"By the summed distance to its own limit, early and late. {EVERY_SEED}",
            [_closer_early, partial(_sooner, 0.8, AVERAGING, 0.01)],
        ),
        Claim(
            "At γ = 1, standard converges faster, but not steadily.",
            f"Sweeps are counted to within 2%. {EVERY_SEED}",
            [
                partial(_sooner, 1, STANDARD, 1),
                partial(_rises, STANDARD, "distance", True),
            ],
        ),
        Claim(
            "Averaging's error never rises.",
            "At γ = 1. One rise fails it.",
            [
                partial(_rises, AVERAGING, n, False)
                for n in ("distance", "largest_distance")
            ],
        ),
    ],
    [_figure_1a, _figure_1b, _error_maps],
)

INIT = Publication(
    SOURCE,
    [
        Claim(
            "Standard converges from small first weights.",
            EVERY_SEED,
            [partial(_ends, STANDARD, scale, "converged") for scale in (100, 1000)],
        ),
        Claim(
            "Standard diverges from large ones.",
            EVERY_SEED,
            [partial(_ends, STANDARD, 10_000, "diverged")],
        ),
        Claim(
            "Averaging converges from any.",
            EVERY_SEED,
            [partial(_ends, AVERAGING, s, "converged") for s in (100, 1000, 10_000)],
        ),
    ],
    [_by_scale],
)

WALLS = Publication(
    SOURCE,
    [
        Claim(
            "Below γ = 1, averaging finds the better policy.",
            f"From γ = 0.05 to 0.95, by greedy steps. {EVERY_SEED}",
            [partial(_lower, "greedy_steps", AVERAGING, [*SMALL, 0.95])],
        ),
        Claim(
            "At γ = 1, standard does not find an optimal policy.",
            EVERY_SEED,
            [_misses_the_optimum],
        ),
        Claim(
            "At γ = 1, standard's policy keeps changing.",
            "A change among optimal actions of equal value does not count.",
            [_keeps_changing],
        ),
    ],
    [_figure_2, _policies],
)
