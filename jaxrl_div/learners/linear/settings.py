"""The settings of a `linear` run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.linear.algorithms import ALGORITHMS, Algorithm
from jaxrl_div.learners.settings.approximation import ApproximationSettings
from jaxrl_div.learners.settings.base import Interval, StepSize
from jaxrl_div.learners.settings.episodic import CurvePoints, EpisodicSettings

if TYPE_CHECKING:  # mypy cannot read a `Literal` that is computed.
    AlgorithmName = str
else:
    AlgorithmName = Literal[*ALGORITHMS]

EPSILON_GREEDY, GREEDY = "epsilon-greedy", "greedy"


class LinearSettings(EpisodicSettings, ApproximationSettings):
    """Everything about one run of a linear algorithm but its seed."""

    init_range: Interval = Field([0.0, 0.0])
    algorithm: AlgorithmName = "q-learning"
    """The algorithm decides which values are learned, and
    [from which target](linear.md).
    """
    learning_rate: StepSize = 0.1
    """Each update is scaled by this step size, α."""
    correction_rate: StepSize = 0.05
    """TDC updates its second set of weights with this step size."""
    target_network: bool = False
    """If true, targets come from a target network, which is set to the weights every
    `target_period` steps.
    """
    behaviour_policy: Any = None
    """This policy chooses the actions. It is `"epsilon-greedy"` (the default for
    control), `"uniform"` (the default for prediction), or action probabilities of shape
    [A] or [S, A]. With state values, the greedy action comes from a one-step lookahead,
    which needs a finite problem.
    """
    target_policy: Any = None
    """A prediction algorithm learns the values of this policy. It is `"greedy"`,
    `"uniform"` or action probabilities. By default it is the behaviour policy.
    """
    expected: bool = False
    """If true, each step is the exact expected update over all states of a finite
    problem, and nothing is sampled.
    """
    sampling: Any = "behaviour"
    """This chooses the states that are updated. With `"behaviour"` they follow the
    episodes. With `"uniform"`, or probabilities of shape [S], each is drawn afresh.
    """
    curve_points: CurvePoints = 100

    alternatives: ClassVar[tuple[frozenset[str], ...]] = (
        *ApproximationSettings.alternatives,
        *EpisodicSettings.alternatives,
    )
    renamed: ClassVar[Mapping[str, str]] = {"method": "algorithm"}

    @model_validator(mode="after")
    def _check_policies(self) -> Self:
        for name, adaptive in (
            ("behaviour_policy", EPSILON_GREEDY),
            ("target_policy", GREEDY),
        ):
            policy = getattr(self, name)
            if isinstance(policy, str) and policy not in (adaptive, "uniform"):
                raise unknown_name(name, policy, [adaptive, "uniform"])
        stops_exploring = self.epsilon_end == 0 or (
            self.epsilon_start == 0 and self.epsilon_decay
        )
        fixed_target = self.target not in (None, GREEDY)
        if self.behaviour == EPSILON_GREEDY and fixed_target and stops_exploring:
            raise StudyError(
                "learning about target_policy needs every action to be tried. Keep "
                "epsilon_start and epsilon_end above 0."
            )
        uses_true_values = self.definition.needs_whole_episodes and self.expected
        if uses_true_values and self.evaluated_policy is None:
            raise StudyError(f"expected {self.algorithm} updates need a fixed policy.")
        return self

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        algorithm = self.definition
        no_episodes = "expected = true" if self.expected else "a fixed `sampling`"
        acts_greedily = self.behaviour == EPSILON_GREEDY or self.target == GREEDY
        needs_model = {
            no_episodes: not self.follows_episodes,
            self.algorithm: algorithm.needs_model,
            "acting greedily on state values": (
                acts_greedily and not algorithm.action_values
            ),
            "a matrix of features": not isinstance(self.features, str),
        }
        for option, is_used in needs_model.items():
            if is_used and self.env:
                raise StudyError(f"{option} needs a finite `problem`, not an `env`.")
        if self.episodes and not self.follows_episodes:
            raise StudyError(
                f"a run with {no_episodes} has no episodes. Give the budget as `steps`."
            )
        samples_states = not (self.follows_episodes or self.expected)
        if algorithm.needs_whole_episodes and samples_states:
            raise StudyError(
                f"{self.algorithm} needs whole episodes, not a fixed `sampling`."
            )
        return self

    @property
    def definition(self) -> Algorithm:
        """The algorithm that the setting `algorithm` names."""
        return ALGORITHMS[self.algorithm]

    @property
    def follows_episodes(self) -> bool:
        """Whether the run samples its transitions along episodes."""
        return not self.expected and self.sampling == "behaviour"

    @property
    def behaviour(self) -> Any:
        """The behaviour policy, with the algorithm's default filled in."""
        if self.behaviour_policy is not None:
            return self.behaviour_policy
        return EPSILON_GREEDY if self.definition.control else "uniform"

    @property
    def target(self) -> Any:
        """The policy that importance sampling corrects toward, or None on-policy."""
        return None if self.definition.control else self.target_policy

    @property
    def evaluated_policy(self) -> Any:
        """The fixed policy whose values the run should find, or None if that is V*."""
        policy = self.behaviour if self.target is None else self.target
        if self.definition.optimal_values or policy in (GREEDY, EPSILON_GREEDY):
            return None
        return policy

    @property
    def averaging(self) -> bool:
        """Whether updates take the averaging form, which some algorithms lack."""
        return self.update == "averaging" and self.definition.has_averaging_form

    @property
    def has_target_network(self) -> bool:
        """Whether the run has a target network, which some algorithms never do."""
        return self.target_network and self.definition.takes_target_network

    @property
    def change_since_format_2(self) -> str:
        """How such a run now differs from one that is stored in format 1 or 2."""
        return (
            "greedy ties are now broken at random, and `diverged` uses the possible "
            "range of values, which those runs did not measure"
        )
