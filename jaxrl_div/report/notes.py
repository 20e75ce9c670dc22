"""The notes under a summary: what its columns mean, and which runs are special."""

import numpy as np
import xarray as xr

from jaxrl_div.analysis.cells import by_run
from jaxrl_div.analysis.statistics import FEWEST_SEEDS
from jaxrl_div.learners.deep import former_rule
from jaxrl_div.learners.deep.thresholds import MARGIN
from jaxrl_div.report import measures

GROWS = (
    "Diverged: values outgrew what the first weights and the rewards explain, and were "
    "not settling."
)
MEDIANS = "Figures are medians over seeds, and brackets are 95% intervals."
OVERFLOWED = "passed 1e100 or turned non-finite, stopped, and count as diverged"
DIVERGED = (
    "Diverged: at the end, over 1% of a sample of Q lay well outside the possible "
    "range, which the rewards set. Still growing: not diverged, but |Q| was "
    "rising, so the run has not shown that it is stable. Q is the sample's 1st to 99th "
    "percentile."
)
BEST_RETURN = "Best return is the greatest discounted return of an episode."
FORMER_RULE = (
    "Diverged is by the rule of release 0.5 and earlier: the most extreme Q left "
    "[least reward, greatest reward]/(1−γ) by over a tenth of the bound. That rule "
    "flags sound runs for one badly fitted transition, and misses divergence where "
    "rewards are sparse or small."
)
SOFT = (
    "Soft-diverged is the published measure: max|Q| in the last episodes passed the "
    "bound r/(1−γ)."
)
REACHABLE = (
    "Reachable: after k copies of a target network, exact n-step bootstrapping has "
    "reached r(1−γⁿᵏ)/(1−γ). A run that stayed under the bound had too few copies if "
    "that is under 90% of it."
)


def of_dqn(results: xr.Dataset) -> list[str]:
    is_former = former_rule.applies(results.data_vars)
    notes = [
        FORMER_RULE if is_former else DIVERGED,
        SOFT if measures.shows_the_bound(results) else BEST_RETURN,
    ]
    if results.attrs["claims"] == measures.ABOUT_COPIES:
        notes.append(REACHABLE)
    notes.append(MEDIANS)

    idle = by_run(results, "updates") == 0
    cases = [
        (
            by_run(results, "nonfinite"),
            "turned non-finite, stopped, and count as diverged",
        ),
        (
            by_run(results, "episodes") == 0,
            "finished no episode, so their returns are those of the one under way",
        ),
    ]
    if is_former:
        cases += [
            (
                np.isinf(by_run(results, "bound")),
                "had γ = 1, where that rule finds only non-finite values",
            ),
            (
                np.isnan(by_run(results, "max_q")),
                "made no update in the episodes they are judged on, and have no max|Q|",
            ),
        ]
    else:
        cases += [
            (idle, "made no update, and are left out of the rates"),
            (
                _as_wrong_as_at_first(results),
                "have impossible values, but none beyond the untrained network's, so "
                "they do not count as diverged",
            ),
            (
                ~by_run(results, "judged") & ~idle,
                "cannot be judged, and are left out of the rates: their Q is past "
                "what a whole episode can pay, but at γ = 1 the rewards give it no "
                'limit. Set value_range, or time_limit = "terminal"',
            ),
        ]
    return notes + _special(results, *cases)


def of_planning(results: xr.Dataset) -> list[str]:
    notes = [
        f"Converged: no Q-value moved by more than the tolerance. {GROWS} Unsettled: "
        "neither, within max_sweeps.",
        "Value error is Σ|V − V*|. Greedy steps are summed over all starts, 1,000 at "
        f"most each. {MEDIANS}",
    ]
    if "spurious" not in results:
        notes[0] += (
            " These are the verdicts of release 0.5 and earlier, which at γ = 1 calls "
            "any solution of the Bellman equation converged."
        )
    spurious = (
        by_run(results, "status") == "spurious",
        "stopped moving away from V*. At γ = 1 this problem has a cycle that gains "
        "nothing, which can hold whatever value the first weights gave it",
    )
    return notes + _special(
        results, spurious, (by_run(results, "nonfinite"), OVERFLOWED)
    )


def of_linear(results: xr.Dataset) -> list[str]:
    notes = [
        f"{GROWS} Growth is the slope of log max|Q| over the second half of a run, for "
        "each step or episode of its budget.",
        MEDIANS,
    ]
    if "value_low" not in results:
        notes[0] += (
            " These are the verdicts of release 0.5 and earlier, which takes any "
            "reward r to explain values up to r/(1−γ), even a sparse one."
        )
    return notes + _special(results, (by_run(results, "nonfinite"), OVERFLOWED))


def _as_wrong_as_at_first(results: xr.Dataset) -> np.ndarray:
    """Which runs pass only because the allowed range holds their initial Q."""
    with np.errstate(invalid="ignore"):  # an infinite Q, in a range with no end
        above = by_run(results, "sample_high") - by_run(results, "value_high")
        below = by_run(results, "value_low") - by_run(results, "sample_low")
    far = np.maximum(above, below) > MARGIN * by_run(results, "allowed_width")
    return far & by_run(results, "judged") & ~by_run(results, "diverged")


def _special(results: xr.Dataset, *cases: tuple[np.ndarray, str]) -> list[str]:
    few = f"Under {FEWEST_SEEDS} seeds, the interval of a median is too narrow."
    notes = [note for case in cases for note in _counted(*case)]
    seeds = results["finished"].sum("seed").values
    return [few] * bool((seeds[seeds > 0] < FEWEST_SEEDS).any()) + notes


def _counted(runs: np.ndarray, text: str) -> list[str]:
    return [f"{runs.sum():,} of {runs.size:,} runs {text}."] if runs.any() else []
