"""The metrics and limits of Q that several learners share. They do not load JAX."""

import numpy as np

from jaxrl_div.learners.metrics import (
    Arrays,
    FinishedRuns,
    Metric,
    count_only,
    label_only,
)

RETURN_SMOOTHING = 0.02  # as a share of a run's length

NONFINITE = count_only("nonfinite", "non-finite")
MAX_Q = label_only(
    "max_q", "max|Q|", scale="log", note="max|Q| is the largest absolute Q-value."
)
DISCOUNTED_RETURN = Metric(
    "discounted_return",
    "discounted return",
    note="The discounted return is the sum of an episode's rewards, with that of step "
    "t weighted by γᵗ, as a mean over a run's last episodes.",
    column=False,
    figures=(),
    skip_nan=False,
    smooth=RETURN_SMOOTHING,
)
EPISODE_RETURN = Metric(
    "episode_return",
    "episode return",
    note="The episode return is the plain sum of an episode's rewards, as a mean over "
    "a run's last episodes.",
    column=False,
    figures=(),
    skip_nan=False,
    smooth=RETURN_SMOOTHING,
)
# On a finite problem, the values of states can be compared with the true ones.
VALUE_ERROR = label_only(
    "value_error",
    "value error Σ|V − true V|",
    scale="log",
    note="The value error is Σ|V − true V|, the error of each state's value summed "
    "over the states.",
)
RMS_ERROR = label_only(
    "rms_error",
    "RMS error of V",
    scale="log",
    note="The RMS error is the root mean square of the errors of the states' values V.",
)


def reward_scale(measured: Arrays) -> np.ndarray:
    """Return the r of the published bound: the largest |reward|, and at least 1."""
    least = np.asarray(measured["reward_min"], float)
    greatest = np.asarray(measured["reward_max"], float)
    return np.maximum(np.maximum(-least, greatest), 1)


def published_bound(measured: Arrays, gamma: np.ndarray) -> np.ndarray:
    """Return the published bound on |Q|, r/(1 − γ), which is infinite at γ = 1."""
    with np.errstate(divide="ignore"):
        return reward_scale(measured) / (1 - gamma)


def q_limit(runs: FinishedRuns, *, published: bool = False) -> tuple[str, np.ndarray]:
    """Return the label and the sizes of the limit that figures draw for |Q|.

    It is the edge of the possible range. The published bound takes its place if that is
    asked for, or if the runs are from before the range was measured.
    """
    if published or runs.by_former_rule:
        return "bound r/(1−γ)", runs["bound"]
    return "largest possible |Q|", np.maximum(-runs["value_low"], runs["value_high"])
