"""The settings that all learners from experience share."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.problem_settings import Problem, ProblemSettings
from jaxrl_div.learners.settings import (
    MAX_FLOAT32,
    MAX_STEPS,
    Count,
    Probability,
    Whole,
)
from jaxrl_div.problems.catalogue import DISCRETE, check_id


def _check_numbers(env_params: dict[str, Any]) -> dict[str, Any]:
    for name, value in env_params.items():
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, int | float) or not abs(item) < MAX_FLOAT32:
                raise StudyError(
                    f"env_params.{name} = {value!r}: must be a finite number, true or "
                    "false, or a list of numbers."
                )
    return env_params


EnvId = Annotated[str, AfterValidator(check_id)]
CurvePoints = Annotated[Whole, Field(ge=12, le=1000)]


class EpisodicSettings(ProblemSettings):
    problem: Problem = None
    env: EnvId | None = None
    env_params: Annotated[dict[str, Any], AfterValidator(_check_numbers)] = Field({})
    episode_limit: Count = 1000
    steps: Count | None = None
    episodes: Count | None = None
    gamma: Probability = 0.99
    target_period: Count = 1000
    time_limit: Literal["bootstrap", "terminal"] = "bootstrap"
    epsilon_start: Probability = 1.0
    epsilon_end: Probability = 0.1
    epsilon_decay: Annotated[Whole, Field(ge=0, le=MAX_STEPS)]
    window: Annotated[Whole, Field(ge=1, le=100_000)] = 20
    curve_points: CurvePoints = 1000

    alternatives: ClassVar[tuple[frozenset[str], ...]] = (
        frozenset({"steps", "episodes"}),
        frozenset({"problem", "env"}),
    )

    @model_validator(mode="before")
    @classmethod
    def _defaults_in_the_budgets_unit(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("episodes") is None:
            return {"steps": 100_000, "epsilon_decay": 40_000} | values
        return {"epsilon_decay": 400} | values

    @model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        if self.problem is None and self.env is None:
            raise StudyError("the setting 'env' is required, or else a `problem`.")
        if self.problem is not None and self.env is not None:
            raise StudyError("give a `problem` or an `env`: one of them.")
        if (self.steps is None) == (self.episodes is None):
            raise StudyError(
                "give the budget as `steps` or as `episodes`: one of them."
            )
        return self

    @property
    def own_code(self) -> frozenset[str]:
        is_registered = isinstance(self.env, str) and self.env not in DISCRETE
        return super().own_code | ({str(self.env)} if is_registered else set())

    @property
    def budget(self) -> int:
        return self.steps or self.episodes or 0

    def most_steps(self, episode_limit: int) -> int:
        steps = self.budget * (episode_limit if self.episodes else 1)
        if steps > MAX_STEPS:
            raise StudyError(
                f"{self.budget:,} episodes of up to {episode_limit:,} steps could pass "
                f"the limit of {MAX_STEPS:,} steps a run. Give the budget as `steps`."
            )
        return steps

    def traced(self) -> dict[str, Any]:
        """The settings, with the budget and the time limit as numbers."""
        return dict(self) | {
            "budget": self.budget,
            "in_episodes": self.episodes is not None,
            "limit_is_terminal": self.time_limit == "terminal",
        }
