"""Whether a deep learner's run diverged. docs/results.md defines the measures.

Importing this module does not load JAX.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_div.learners.deep.thresholds import MARGIN, TOLERATED_SHARE
from jaxrl_div.learners.metrics import Arrays, FinishedRuns
from jaxrl_div.learners.value_metrics import published_bound

# A run is still growing if |Q| rose over its last fifth by more than both of these.
MIN_RELATIVE_RISE = 0.05  # as a share of |Q| itself
MIN_RISE_OF_WIDTH = 0.01  # as a share of the width of the allowed range


def verdicts(measured: Mapping[str, Any], gamma: ArrayLike) -> dict[str, np.ndarray]:
    """Judge N runs of DQN by their measurements.

    Args:
        measured: What `jd.dqn.train` returns, with a leading axis of N.
        gamma: The discount as it was configured, shape [] or [N].

    Returns:
        Arrays of shape [N]: `diverged`, `still_growing` and `ever_diverged`; `judged`,
        which is false for a run that can have no verdict; the possible range,
        `value_low` and `value_high`; and the published `bound` and `soft_diverged`.

    Raises:
        StudyError: If a run met a fault of its environment, such as a reward of NaN.
    """
    if "fault" in measured:
        from jaxrl_div.problems import faults  # It loads JAX.

        faults.raise_any(measured["fault"], measured["seed"])

    def result(name: str) -> np.ndarray:
        return np.asarray(measured[name])

    diverged = result("nonfinite") | (result("outside_share") > TOLERATED_SHARE)
    unbounded = result("outside_share") + result("unbounded_share") > TOLERATED_SHARE
    judged = diverged | ((result("updates") > 0) & ~unbounded)
    with np.errstate(invalid="ignore"):  # A non-finite run has no rise.
        rise = result("q_last_fifth") - result("q_fifth_before")
    rising = (rise > MIN_RELATIVE_RISE * result("q_last_fifth")) & (
        rise > MIN_RISE_OF_WIDTH * result("allowed_width")
    )
    return soft_divergence(measured, np.asarray(gamma, np.float64)) | {
        "diverged": diverged,
        "still_growing": judged & ~diverged & rising,
        "ever_diverged": result("first_diverged") > 0,
        "judged": judged,
        "value_low": result("value_low"),
        "value_high": result("value_high"),
    }


def soft_divergence(measured: Arrays, gamma: np.ndarray) -> dict[str, np.ndarray]:
    """Return the published measure: the `bound`, and whether max|Q| passed it."""
    bound = published_bound(measured, gamma)
    passed = np.asarray(measured["max_q"]) > bound
    return {"bound": bound, "soft_diverged": np.asarray(measured["nonfinite"]) | passed}


def reachable_value(
    gamma: np.ndarray, n: np.ndarray, target_updates: np.ndarray, tau: np.ndarray
) -> np.ndarray:
    """Return the most that exact n-step bootstrapping makes of rewards of 1, from 0.

    A network that is fitted to its k-th target has Q = (1 − γⁿᵏ)/(1 − γ). If a target
    update moves the target only a share τ of the way, then each one after the first
    closes τ(1 − γⁿ) of the gap. With no target update, the result is NaN.
    """
    later = np.maximum(target_updates - 1, 0)
    gap = gamma**n * (1 - tau * (1 - gamma**n)) ** later
    with np.errstate(invalid="ignore"):
        reached = np.where(gamma < 1, (1 - gap) / (1 - gamma), n * (1 + tau * later))
    return np.where(target_updates > 0, reached, np.nan)


def cut_short(runs: FinishedRuns) -> list[tuple[np.ndarray, str]]:
    """Return the runs that stopped early or ended no episode, for the report."""
    return [
        (runs["nonfinite"], "turned non-finite, stopped, and count as diverged"),
        (
            runs["episodes"] == 0,
            "finished no episode, so their returns are those of the unfinished one",
        ),
    ]


def special_cases(runs: FinishedRuns) -> list[tuple[np.ndarray, str]]:
    """Return the runs whose verdicts need an explanation in the report."""
    made_no_update = runs["updates"] == 0
    return [
        *cut_short(runs),
        (made_no_update, "made no update, and are left out of the rates"),
        (
            _excused_by_initial_q(runs),
            "have impossible values, but none beyond the untrained network's, so they "
            "do not count as diverged",
        ),
        (
            ~runs["judged"] & ~made_no_update,
            "cannot be judged, and are left out of the rates. Their Q exceeds the "
            "rewards of a whole episode, but at γ = 1 the rewards set no limit to it. "
            'To judge them, set value_range, or time_limit = "terminal"',
        ),
    ]


def _excused_by_initial_q(runs: FinishedRuns) -> np.ndarray:
    """Return which runs pass only because the allowed range holds their initial Q."""
    with np.errstate(invalid="ignore"):  # Q may be infinite, in a range with no end.
        above = runs["sample_high"] - runs["value_high"]
        below = runs["value_low"] - runs["sample_low"]
    impossible = np.maximum(above, below) > MARGIN * runs["allowed_width"]
    return impossible & runs["judged"] & ~runs["diverged"]
