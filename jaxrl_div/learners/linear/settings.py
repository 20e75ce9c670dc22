"""The settings of a `linear` run."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.settings.approximation import ApproximationSettings
from jaxrl_div.learners.settings.base import Interval, StepSize
from jaxrl_div.learners.settings.episodic import CurvePoints, EpisodicSettings

Algorithm = Literal[
    "q-learning",
    "sarsa",
    "value-iteration",
    "td",
    "monte-carlo",
    "tdc",
    "residual-gradient",
]
ACTION_VALUES = "q-learning", "sarsa"  # the others learn state values
CONTROL = *ACTION_VALUES, "value-iteration"  # the others predict a policy's values
GRADIENT = "tdc", "residual-gradient"  # with no averaging form and no target network
EPSILON_GREEDY, GREEDY = "epsilon-greedy", "greedy"


class LinearSettings(EpisodicSettings, ApproximationSettings):
    init_range: Interval = Field([0.0, 0.0])
    algorithm: Algorithm = "q-learning"
    """What is learned, and [from which target](linear.md)."""
    learning_rate: StepSize = 0.1
    """The step size, α."""
    correction_rate: StepSize = 0.05
    """TDC's second step size."""
    target_network: bool = False
    """Whether targets come from a copy of the weights."""
    behaviour_policy: Any = None
    """`"epsilon-greedy"`, the default for control; `"uniform"`, the default for
    prediction; or action probabilities, [A] or [S, A]. On state values, greedy
    means a step of lookahead in a finite problem.
    """
    target_policy: Any = None
    """For prediction: `"greedy"`, `"uniform"` or probabilities. The default is the
    behaviour.
    """
    expected: bool = False
    """Each step is the exact expected update, over all states of a finite problem."""
    sampling: Any = "behaviour"
    """Where updates fall: along episodes, or on states drawn from `"uniform"` or from
    probabilities [S].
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
        least = min(self.epsilon_end, self.epsilon_start if self.epsilon_decay else 1)
        fixed_target = self.target not in (None, GREEDY)
        if self.behaviour == EPSILON_GREEDY and fixed_target and not least:
            raise StudyError(
                "learning about target_policy needs every action to be tried: keep "
                "epsilon_start and epsilon_end above 0."
            )
        if self.algorithm == "monte-carlo" and self.expected and self.evaluated is None:
            raise StudyError("expected Monte Carlo updates need a fixed policy.")
        return self

    @model_validator(mode="after")
    def _check_world(self) -> Self:
        stepwise = "expected = true" if self.expected else "a fixed `sampling`"
        needs_a_model = {
            stepwise: not self.follows_episodes,
            "value-iteration": self.algorithm == "value-iteration",
            "acting greedily on state values": self.algorithm not in CONTROL
            and (self.behaviour == EPSILON_GREEDY or self.target == GREEDY),
            "a matrix of features": not isinstance(self.features, str),
        }
        for what, asked in needs_a_model.items():
            if asked and self.env:
                raise StudyError(f"{what} needs a finite `problem`, not an `env`.")
        if self.episodes and not self.follows_episodes:
            raise StudyError(f"{stepwise} has no episodes. Give the budget as `steps`.")
        if self.algorithm == "monte-carlo" and not (
            self.follows_episodes or self.expected
        ):
            raise StudyError(
                "Monte Carlo needs whole episodes, not a fixed `sampling`."
            )
        return self

    @property
    def follows_episodes(self) -> bool:
        return not self.expected and self.sampling == "behaviour"

    @property
    def behaviour(self) -> Any:
        if self.behaviour_policy is not None:
            return self.behaviour_policy
        return EPSILON_GREEDY if self.algorithm in CONTROL else "uniform"

    @property
    def target(self) -> Any:
        """The policy to correct toward by importance sampling, if any."""
        return None if self.algorithm in CONTROL else self.target_policy

    @property
    def evaluated(self) -> Any:
        """The fixed policy whose values are the right answer, or None if V* is."""
        policy = self.behaviour if self.target is None else self.target
        if self.algorithm in ("q-learning", "value-iteration"):
            return None
        return None if policy in (GREEDY, EPSILON_GREEDY) else policy

    @property
    def averaging(self) -> bool:
        return self.update == "averaging" and self.algorithm not in GRADIENT

    @property
    def has_target_network(self) -> bool:
        return self.target_network and self.algorithm not in (*GRADIENT, "monte-carlo")

    @property
    def change_since_format_2(self) -> str:
        return (
            "greedy ties are now broken at random, and `diverged` uses the possible "
            "range of values, which those runs did not measure"
        )
