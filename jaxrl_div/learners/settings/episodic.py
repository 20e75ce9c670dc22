"""The settings that all learners from experience share."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings.base import (
    MAX_STEPS,
    Count,
    Integer,
    Interval,
    Probability,
    checked_table,
)
from jaxrl_div.learners.settings.problem import Problem, ProblemSettings
from jaxrl_div.problems.catalogue import CLOCKED, DISCRETE, check_id

EnvParams = Annotated[
    dict[str, Any], AfterValidator(partial(checked_table, "env_params"))
]
EnvId = Annotated[str, AfterValidator(check_id)]
CurvePoints = Annotated[Integer, Field(ge=12, le=1000)]


class EpisodicSettings(ProblemSettings):
    problem: Problem = None
    """A [finite problem](problems.md): a built-in name, a maze or `.npz` file, or a
    `jd.MDP`. Give this or `env`: an override of one replaces the other.
    """
    env: EnvId | None = None
    """A gymnax id with discrete actions. It takes `features` of `"tiles"`, `"slices"`,
    kernels or `"raw"`; or `"tabular"` if it observes a state's number.
    """
    env_params: EnvParams = Field({})
    """Overrides of the [environment's parameters](dqn.md#the-task)."""
    episode_limit: Count = 1000
    """The time limit of a `problem`, in steps."""
    steps: Count | None = None
    """The budget, kept exactly. Give this or `episodes`: an override of one replaces
    the other.
    """
    episodes: Count | None = None
    """The budget in episodes. Equal episodes can mean several times the updates."""
    gamma: Probability = 0.99
    """The discount, γ."""
    target_period: Count = 1000
    """Updates between copies to the target network. The first follows update 0. With
    `target_tau`, the default is 1.
    """
    time_limit: Literal["auto", "bootstrap", "terminal"] = "auto"
    """Whether to bootstrap through the true last observation, or to take it for an
    ending. `"auto"` bootstraps unless the limit is
    [part of the task](dqn.md#time-limits).
    """
    epsilon_start: Probability = 1.0
    """The chance of a random action at first. It falls linearly."""
    epsilon_end: Probability = 0.1
    """That chance once it has fallen."""
    epsilon_decay: Annotated[Integer, Field(ge=0, le=MAX_STEPS)]
    """How long it falls, in the budget's unit. For a budget in episodes, the default
    is 400.
    """
    window: Annotated[Integer, Field(ge=1, le=100_000)] = 20
    """The last finished episodes, on which a run is judged; the current one if none
    finished.
    """
    value_range: Interval | None = None
    """`[lowest, highest]`, if you know a tighter range of the true values than the
    [possible range](results.md#the-possible-range) that the rewards give.
    """
    curve_points: CurvePoints = 1000
    """The most points of a curve. Fewer make a large sweep's results smaller."""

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

    @model_validator(mode="before")
    @classmethod
    def _time_limit_of_the_task(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Settle "auto", except for a user's environment, which is not loaded yet."""
        env = values.get("env")
        if values.get("time_limit", "auto") != "auto" or env not in (None, *DISCRETE):
            return values
        return values | {"time_limit": "terminal" if env in CLOCKED else "bootstrap"}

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
