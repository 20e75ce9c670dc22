"""The settings of a `planning` run."""

from typing import Annotated, Any

from pydantic import Field

from jaxrl_div.learners.settings.approximation import ApproximationSettings
from jaxrl_div.learners.settings.base import MAX_STEPS, Integer, Interval, Probability


class PlanningSettings(ApproximationSettings):
    """Everything about one planning run but its seed."""

    init_range: Interval = Field([0.0, 100.0])
    gamma: Probability = 0.99
    """Future rewards are discounted by this factor, γ."""
    samples: Any = None
    """The weights are fitted on these states. They are `"all"` (the default for a
    maze), `"nonterminal"` (the default otherwise), or a list of state numbers or of
    coordinates. A state that is listed twice counts twice.
    """
    max_sweeps: Annotated[Integer, Field(ge=1, le=MAX_STEPS // 2)] = 30_000
    """A run stops after this many sweeps, if it has not converged before."""
    tolerance: Annotated[float, Field(ge=0)] = 1e-9
    """A run has converged when a sweep moves no Q-value by more than this. If every
    reward is under 1 in size, the tolerance is multiplied by the largest.
    """
    retrace: bool = False
    """If true, a run that has converged repeats its sweeps, to measure the distance to
    its own limit.
    """

    @property
    def change_since_format_2(self) -> str:
        """How such a run now differs from one stored in format 1 or 2, if it does."""
        mdp = self.mdp
        if mdp.reward_unit < 1:
            return "`tolerance` now follows the size of rewards that are under 1"
        if self.gamma == 1 and mdp.expected_rewards[~mdp.terminal].max() >= 0:
            return "at γ = 1, V* and `converged` now allow for cycles that gain nothing"
        return ""
