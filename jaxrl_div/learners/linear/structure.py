"""A linear run's settings: a structure that is compiled, and hypers that are traced."""

from dataclasses import dataclass
from typing import NamedTuple

from jax import Array

from jaxrl_div.learners.episodic import EpisodicHypers
from jaxrl_div.learners.finite.tabular import WeightRange
from jaxrl_div.learners.linear.policies import Policy
from jaxrl_div.learners.linear.tasks import EnvTask, FiniteTask
from jaxrl_div.learners.value_range import RangeHypers


@dataclass(frozen=True)
class Structure:
    """What fixes a run's compiled program.

    Attributes:
        task: The finite MDP or the environment, with its features.
        algorithm: The algorithm's name in `algorithms.ALGORITHMS`.
        action_values: Whether the weights give Q(s, a), and not V(s).
        plans_next_action: Whether an update chooses the action of the next step.
        weights_shape: The shape [F, C] of the weights.
        expected: Whether a step is the exact expected update, and not a sampled one.
        follows_behaviour: Whether the behaviour policy leads to the updated states. If
            not, they are drawn from a fixed distribution.
        target_network: Whether targets come from a target network.
        behaviour_rows: The number of rows in the behaviour policy's table, which is 0
            if the policy is ε-greedy.
        target_rows: The same number for the target policy, which is 0 if the policy is
            greedy. It is None on-policy.
        init_shape: The shape of the bounds of the first weights.
        points: The number of points in each curve.
        window: The largest `window` of the runs that share the compilation.
    """

    task: FiniteTask | EnvTask
    algorithm: str
    action_values: bool
    plans_next_action: bool
    weights_shape: tuple[int, int]
    expected: bool
    follows_behaviour: bool
    target_network: bool
    behaviour_rows: int
    target_rows: int | None
    init_shape: tuple[int, ...]
    points: int = 0
    window: int = 0

    @property
    def is_off_policy(self) -> bool:
        """Whether the run has a target policy that is apart from its behaviour."""
        return self.target_rows is not None


class Hypers(NamedTuple):
    """A run's traced settings. An array has shape [] unless a comment gives another."""

    episodic: EpisodicHypers
    gamma: Array
    learning_rate: Array
    correction_rate: Array  # the step size of the secondary weights
    averaging: Array  # whether updates take the averaging form
    target_period: Array
    behaviour_policy: Policy
    target_policy: Policy
    init_range: WeightRange
    value_range: RangeHypers
    true_values: Array  # [S], and empty in an environment
