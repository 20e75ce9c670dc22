"""What learners on a finite problem report alike. Importing it does not load JAX."""

from typing import Any

import numpy as np

from jaxrl_div.learners.metrics import Arrays, FinishedRuns, label_only

DIVERGED_NOTE = (
    "A run has diverged if its values outgrew what its initial weights and the rewards "
    "can explain, and were not settling."
)
GROWTH = label_only(
    "growth",
    "growth of log max|Q|",
    scale="signed",
    skip_nan=False,
    note="Growth is the slope of the logarithm of max|Q|, the largest absolute "
    "Q-value, over the second half of a run. It is measured in the unit of the run's "
    "budget: per step, episode or sweep.",
)
GREEDY_STEPS = label_only(
    "greedy_steps",
    "total of greedy steps",
    skip_nan=False,
    note="The greedy steps are those that the greedy policy takes to end an episode. "
    "They are summed over all start states, with at most 1,000 from each.",
)


def special_cases(runs: FinishedRuns) -> list[tuple[np.ndarray, str]]:
    """Return the runs that overflowed, for the report."""
    text = "passed 1e100 or turned non-finite, stopped, and count as diverged"
    return [(runs["nonfinite"], text)]


def maze_layout(settings: Any) -> Any:
    """Return the layout of a run's maze, if the run keeps each state's value."""
    return settings.mdp.layout if settings.has_true_values else None


def largest_true_value(measured: Arrays) -> np.ndarray:
    """Return each run's largest true |V|, or 0 where the true values are unknown."""
    true_values = measured.get("true_values", np.zeros((1, 0)))
    return np.fmax.reduce(abs(true_values), axis=1, initial=0)
