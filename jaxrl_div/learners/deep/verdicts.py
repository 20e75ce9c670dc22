"""Whether a DQN run diverged. docs/results.md defines the measures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_div.learners.deep import former_rule
from jaxrl_div.learners.deep.thresholds import TOLERATED_SHARE
from jaxrl_div.problems import faults

# A run is still growing if |Q| rose over its last fifth by more than both of these.
RISE_OF_ITSELF, RISE_OF_WIDTH = 0.05, 0.01


def verdicts(measured: Mapping[str, Any], gamma: ArrayLike) -> dict[str, np.ndarray]:
    """Judge DQN runs by their measurements.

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
        faults.raise_any(measured["fault"], measured["seed"])

    def result(name: str) -> np.ndarray:
        return np.asarray(measured[name])

    gamma, nonfinite = np.asarray(gamma, np.float64), result("nonfinite")
    limit = bound(measured, gamma)
    published = {"bound": limit, "soft_diverged": nonfinite | (result("max_q") > limit)}
    if former_rule.applies(measured):
        return published | former_rule.verdicts(
            measured, gamma, largest_reward(measured)
        )

    diverged = nonfinite | (result("outside_share") > TOLERATED_SHARE)
    unbounded = result("outside_share") + result("unbounded_share") > TOLERATED_SHARE
    judged = diverged | ((result("updates") > 0) & ~unbounded)
    with np.errstate(invalid="ignore"):  # a non-finite run has no rise
        rise = result("q_last_fifth") - result("q_fifth_before")
    rising = (rise > RISE_OF_ITSELF * result("q_last_fifth")) & (
        rise > RISE_OF_WIDTH * result("allowed_width")
    )
    return published | {
        "diverged": diverged,
        "still_growing": judged & ~diverged & rising,
        "ever_diverged": result("first_diverged") > 0,
        "judged": judged,
        "value_low": result("value_low"),
        "value_high": result("value_high"),
    }


def bound(measured: Mapping[str, Any], gamma: np.ndarray) -> np.ndarray:
    """The published bound r/(1 − γ), which is infinite at γ = 1."""
    with np.errstate(divide="ignore"):
        return largest_reward(measured) / (1 - gamma)


def largest_reward(measured: Mapping[str, Any]) -> np.ndarray:
    """The r of the published bound: the size of the largest reward, and at least 1."""
    least, most = (
        np.asarray(measured[f"reward_{end}"], float) for end in ("min", "max")
    )
    return np.maximum(np.maximum(-least, most), 1)


def reachable(
    gamma: np.ndarray, n: np.ndarray, copies: np.ndarray, tau: np.ndarray
) -> np.ndarray:
    """The most that exact n-step bootstrapping makes of rewards of 1, from Q = 0.

    A network fitted to its k-th target has (1 − γⁿᵏ)/(1 − γ). If a copy moves the
    target only a share τ of the way, each after the first closes τ(1 − γⁿ) of the gap.
    """
    later = np.maximum(copies - 1, 0)
    left = gamma**n * (1 - tau * (1 - gamma**n)) ** later
    with np.errstate(invalid="ignore"):
        reached = np.where(gamma < 1, (1 - left) / (1 - gamma), n * (1 + tau * later))
    return np.where(copies > 0, reached, np.nan)
