"""The settings of a `planning` run."""

from typing import Annotated, Any

from pydantic import Field

from jaxrl_div.learners.settings.approximation import ApproximationSettings
from jaxrl_div.learners.settings.base import MAX_STEPS, Integer, Interval, Probability


class PlanningSettings(ApproximationSettings):
    init_range: Interval = Field([0.0, 100.0])
    gamma: Probability = 0.99
    """The discount, γ."""
    samples: Any = None
    """The states to fit: `"all"`, the default for a maze; `"nonterminal"`, the default
    otherwise; or a list of state numbers or of coordinates, in which a repeat
    counts again.
    """
    max_sweeps: Annotated[Integer, Field(ge=1, le=MAX_STEPS // 2)] = 30_000
    """The budget."""
    tolerance: Annotated[float, Field(ge=0)] = 1e-9
    """A run stops when no Q-value moves by more. If every reward is under 1 in size, it
    is a share of the largest.
    """
    retrace: bool = False
    """A converged run repeats its sweeps, to measure the distance to its own limit."""

    @property
    def change_since_format_2(self) -> str:
        mdp = self.mdp
        if mdp.reward_unit < 1:
            return "`tolerance` now follows the size of rewards that are under 1"
        if self.gamma == 1 and mdp.expected_rewards[~mdp.terminal].max() >= 0:
            return "at γ = 1, V* and `converged` now allow for cycles that gain nothing"
        return ""
