"""The claims of Wiering's three maze studies: `cmac-maze`, `cmac-init`, `cmac-walls`.

Each compares the standard update with the averaging update, in value iteration.
"""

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
    select_cell,
    select_labels,
)
from jaxrl_div.report.published import WIERING
from jaxrl_div.report.tables import format_significant

SOURCE = (
    f"{WIERING} The paper does not say where the goal is, which samples are used, or "
    "in what order a sweep visits them. We chose the reading that reproduces the most "
    "claims, and do not know whether it is the author's."
)
UPDATES = STANDARD, AVERAGING = "standard", "averaging"
SMALL_GAMMAS = [round(0.05 * step, 2) for step in range(1, 19)]
TOLERANCE = 1e-6  # A smaller error in one value counts as none.
WEST = 3  # the index of that action
EVERY_SEED = "The claim must hold for every seed."


def _span(values: np.ndarray) -> str:
    """Return "low to high", or a single number if both are printed the same."""
    low, high = format_significant(values.min()), format_significant(values.max())
    return low if low == high else f"{low} to {high}"


def _is_lower(
    name: str, better: str, gammas: list[float], results: xr.Dataset
) -> Finding:
    """Check that the update `better` has the lower result `name`, at each γ."""
    [worse] = set(UPDATES) - {better}
    lower, higher = (
        np.array([select_cell(results, gamma=g, update=update)[name] for g in gammas])
        for update in (better, worse)
    )
    wins = (lower < higher).all(1)
    text = (
        f"At γ = {gammas[-1]:g}, the {better} update has {_span(lower[-1])} and the "
        f"{worse} update has {_span(higher[-1])}."
    )
    if len(gammas) > 1:
        text += f" The former is lower at {wins.sum()} of {len(gammas)} values of γ."
    return Finding(text, holds_if(wins.all()))


def _is_exact(update: str, results: xr.Dataset, *, expected: bool) -> Finding:
    """Check that runs at γ = 1 converge, to exact values or not as `expected`."""
    runs = select_cell(results, gamma=1, update=update)
    exact = runs["value_error"] < TOLERANCE * runs.sizes["state"]
    errors = _span(runs["value_error"].values)
    text = f"{_describe_converged(runs)}, with an error of {errors}."
    return Finding(text, holds_if((runs["converged"] & (exact == expected)).all()))


def _weights_fall_by_two(results: xr.Dataset) -> Finding:
    """Check that the weight for moving west falls by 2 from each column to the next."""
    weights = select_cell(results, gamma=1, update=STANDARD)["weights"].values
    # The first 51 features are the maze's columns. Column 0 has no cell to its west.
    differences = np.diff(weights[:, 1:51, WEST])
    text = f"The weights of successive columns differ by {_span(differences)}."
    return Finding(text, holds_if(np.allclose(differences, -2, atol=1e-4)))


def _sweeps_to(runs: xr.Dataset, distance: float) -> np.ndarray:
    """Return how many sweeps each run needs to come within a distance of its limit.

    A point of the curve may cover several sweeps. This is the first sweep of the first
    point that lies wholly within the distance.
    """
    first = (runs["curve_distance"] < distance).argmax("time")
    return runs["curve_sweeps"].isel(time=first - 1).values + 1


def _converges_sooner(
    gamma: float, faster: str, distance: float, results: xr.Dataset
) -> Finding:
    """Check that the update `faster` comes within a distance of its limit first."""
    [slower] = set(UPDATES) - {faster}
    fewer, more = (
        _sweeps_to(select_cell(results, gamma=gamma, update=update), distance)
        for update in (faster, slower)
    )
    text = (
        f"The {faster} update comes within {distance:g} of its limit in "
        f"{_span(fewer)} sweeps, and the {slower} update in {_span(more)}."
    )
    return Finding(text, holds_if((fewer < more).all()))


def _closer_early(results: xr.Dataset) -> Finding:
    averaging, standard = (
        select_cell(results, gamma=0.8, update=update)["curve_distance"].values[:, 10]
        for update in (AVERAGING, STANDARD)
    )
    text = (
        f"After 10 sweeps, the distance is {_span(averaging)} with the averaging "
        f"update, and {_span(standard)} with the standard update."
    )
    return Finding(text, holds_if((averaging < standard).all()))


def _rises(update: str, name: str, results: xr.Dataset, *, expected: bool) -> Finding:
    """Check whether the distance `name` ever rises at γ = 1, as `expected`."""
    rises = select_cell(results, gamma=1, update=update)[f"{name}_rises"].values
    what = "summed" if name == "distance" else "largest"
    text = f"The {what} distance rises on {_span(rises)} of the sweeps."
    return Finding(text, holds_if(((rises > 0) == expected).all()))


def _describe_converged(runs: xr.Dataset) -> str:
    return f"{int(runs['converged'].sum())} of {runs.sizes['seed']} runs converge"


def _ends_in(update: str, scale: int, status: str, results: xr.Dataset) -> Finding:
    """Check that every run with initial weights from U(0, scale) ends in `status`."""
    runs = select_cell(results, update=update, init_range=f"[0, {scale}]")
    matches = runs["status"].values == status
    text = f"From U(0, {scale:,}), {matches.sum()} of {matches.size} runs {status}"
    if status == "diverged":
        text += f", growing ×{np.exp(runs['growth'].median()):.4f} in each sweep."
    else:
        text += f", in {_span(runs['sweeps'].values)} sweeps."
    return Finding(text, holds_if(matches.all()))


def _misses_the_optimum(results: xr.Dataset) -> Finding:
    runs = select_cell(results, gamma=1, update=STANDARD)
    steps = runs["greedy_steps"].values
    optimum = -runs["true_values"].values[0].sum()  # Each step has a reward of −1.
    text = (
        f"The policy takes {_span(steps)} steps. "
        f"The optimum is {format_significant(optimum)}."
    )
    return Finding(text, holds_if((steps > optimum).all()))


def _keeps_changing(results: xr.Dataset) -> Finding:
    """Check that each run fails to converge, or has a tie with a suboptimal action."""
    runs = select_cell(results, gamma=1, update=STANDARD)
    mdp = mazes.first_maze(runs)
    q = features(mdp, "slices").toarray() @ runs["weights"].values
    is_greedy = (q > q.max(2, keepdims=True) - TOLERANCE)[:, ~mdp.terminal]
    q_star = mdp.q_star(1)[~mdp.terminal]
    ties = (is_greedy.sum(2) > 1).sum(1)
    is_suboptimal = q_star < q_star.max(1, keepdims=True)
    harmful = (is_greedy & is_suboptimal).any(2).sum(1)
    text = (
        f"{_describe_converged(runs)}. Actions tie in {_span(ties)} cells, "
        f"and in {_span(harmful)} of them one is not optimal."
    )
    return Finding(text, holds_if((~runs["converged"].values | (harmful > 0)).all()))


def _figure_1a(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.sensitivity(results, "value_error", "gamma")
    caption = "Figure 1A shows the error at convergence for each γ."
    yield Captioned("figure_1a", chart, caption)


def _figure_1b(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.curves(select_labels(results, gamma=[0.8, 1]), "distance", "update")
    caption = f"Figure 1B shows the distance to each run's own limit {gallery.BANDS}"
    yield Captioned("figure_1b", chart, caption)


def _error_maps(results: xr.Dataset) -> Iterator[Captioned]:
    runs = select_labels(results, gamma=[0.5, 0.9, 1]).transpose("update", ...)
    caption = (
        "The maps show the error in each cell at convergence. Each panel has its own "
        "scale."
    )
    yield Captioned("error_maps", charts.maze(runs, "error"), caption)


def _by_scale(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.curves(results, "value_error", "init_range")
    caption = f"The curves show the error in the values {gallery.BANDS}"
    yield Captioned("initial_scales", chart, caption)


def _figure_2(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.sensitivity(results, "greedy_steps", "gamma")
    caption = (
        "Figure 2 shows how many steps the greedy policy takes to reach the goal, "
        "counting at most 1,000 from each start."
    )
    yield Captioned("figure_2", chart, caption)


def _policies(results: xr.Dataset) -> Iterator[Captioned]:
    chart = charts.maze(select_labels(results, gamma=[0.9, 1]), "policy")
    caption = "The maps show the maze, and the greedy policies at convergence."
    yield Captioned("policies", chart, caption)


MAZE = Publication(
    SOURCE,
    [
        Claim(
            "At small γ, the averaging update ends with the smaller error.",
            f"Small γ means 0.05 to 0.9. {EVERY_SEED}",
            [partial(_is_lower, "value_error", AVERAGING, SMALL_GAMMAS)],
        ),
        Claim(
            "At large γ, the standard update ends with the smaller error.",
            EVERY_SEED,
            [
                partial(_is_lower, "value_error", STANDARD, [gamma])
                for gamma in (0.95, 1)
            ],
        ),
        Claim(
            "At γ = 1, the standard update finds the exact values, with weights "
            "0, −2, −4, …",
            "The weights keep an offset from their initial values, so their "
            "differences are compared.",
            [partial(_is_exact, STANDARD, expected=True), _weights_fall_by_two],
        ),
        Claim(
            "At γ = 1, the averaging update converges to wrong values.",
            EVERY_SEED,
            [partial(_is_exact, AVERAGING, expected=False)],
        ),
        Claim(
            "At γ = 0.8, the averaging update converges faster.",
            "The measure is the summed distance to each run's own limit, both early "
            f"and late. {EVERY_SEED}",
            [_closer_early, partial(_converges_sooner, 0.8, AVERAGING, 0.01)],
        ),
        Claim(
            "At γ = 1, the standard update converges faster, but not steadily.",
            f"The counts of sweeps are accurate to 2%. {EVERY_SEED}",
            [
                partial(_converges_sooner, 1, STANDARD, 1),
                partial(_rises, STANDARD, "distance", expected=True),
            ],
        ),
        Claim(
            "With the averaging update, the error never rises.",
            "This is checked at γ = 1. The claim fails if the error rises even once.",
            [
                partial(_rises, AVERAGING, name, expected=False)
                for name in ("distance", "largest_distance")
            ],
        ),
    ],
    [_figure_1a, _figure_1b, _error_maps],
)

INIT = Publication(
    SOURCE,
    [
        Claim(
            "The standard update converges from small initial weights.",
            EVERY_SEED,
            [partial(_ends_in, STANDARD, scale, "converged") for scale in (100, 1000)],
        ),
        Claim(
            "The standard update diverges from large initial weights.",
            EVERY_SEED,
            [partial(_ends_in, STANDARD, 10_000, "diverged")],
        ),
        Claim(
            "The averaging update converges from any initial weights.",
            EVERY_SEED,
            [partial(_ends_in, AVERAGING, s, "converged") for s in (100, 1000, 10_000)],
        ),
    ],
    [_by_scale],
)

WALLS = Publication(
    SOURCE,
    [
        Claim(
            "Below γ = 1, the averaging update finds the better policy.",
            "The measure is the greedy policy's steps to the goal, from γ = 0.05 to "
            f"0.95. {EVERY_SEED}",
            [partial(_is_lower, "greedy_steps", AVERAGING, [*SMALL_GAMMAS, 0.95])],
        ),
        Claim(
            "At γ = 1, the standard update does not find an optimal policy.",
            EVERY_SEED,
            [_misses_the_optimum],
        ),
        Claim(
            "At γ = 1, the standard update's policy keeps changing.",
            "A change among optimal actions of equal value does not count.",
            [_keeps_changing],
        ),
    ],
    [_figure_2, _policies],
)
