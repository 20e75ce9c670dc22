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
    check_table,
)
from jaxrl_div.learners.settings.problem import Problem, ProblemSettings
from jaxrl_div.problems.catalogue import CLOCKED, DISCRETE, check_id

EnvParams = Annotated[
    dict[str, Any], AfterValidator(partial(check_table, "env_params"))
]
EnvId = Annotated[str, AfterValidator(check_id)]
CurvePoints = Annotated[Integer, Field(ge=12, le=1000)]


class EpisodicSettings(ProblemSettings):
    """The task, budget and exploration of a learner that acts in episodes."""

    problem: Problem = None
    """The task is this [finite problem](problems.md): a built-in name, a maze or `.npz`
    file, or a `jd.MDP`. Give this or `env`; an override of one replaces the other.
    """
    env: EnvId | None = None
    """The task is the gymnax environment with this id, which must have discrete
    actions. Its `features` can be `"tiles"`, `"slices"`, `"rbf"`, `"locally-weighted"`
    or `"raw"`, or `"tabular"` if it observes a state's number.
    """
    env_params: EnvParams = Field({})
    """These values override the [environment's parameters](dqn.md#the-task)."""
    episode_limit: Count = 1000
    """An episode of a finite `problem` is cut off after this many steps."""
    steps: Count | None = None
    """A run takes exactly this many environment steps. Give this or `episodes` as the
    budget; an override of one replaces the other.
    """
    episodes: Count | None = None
    """A run lasts this many episodes. Runs with equal episodes can differ several times
    over in their number of updates.
    """
    gamma: Probability = 0.99
    """Future rewards are discounted by this factor, γ."""
    target_period: Count = 1000
    """The target network is updated once in this many learning updates, starting after
    the first. If `target_tau` is below 1, the default is 1.
    """
    time_limit: Literal["auto", "bootstrap", "terminal"] = "auto"
    """When the time limit cuts an episode off, `"bootstrap"` bootstraps from the true
    last observation, and `"terminal"` treats it as a termination. `"auto"` bootstraps
    unless the limit is [part of the task](dqn.md#time-limits).
    """
    epsilon_start: Probability = 1.0
    """This is ε, the probability of a random action, at the start of a run. It falls
    linearly to `epsilon_end`.
    """
    epsilon_end: Probability = 0.1
    """This is the probability of a random action once ε has finished falling."""
    epsilon_decay: Annotated[Integer, Field(ge=0, le=MAX_STEPS)]
    """ε falls over this many steps, or episodes if the budget is in episodes. In that
    case the default is 400.
    """
    window: Annotated[Integer, Field(ge=1, le=100_000)] = 20
    """A run is judged on this many of its last finished episodes. If none has finished,
    it is judged on the current one.
    """
    value_range: Interval | None = None
    """Give `[lowest, highest]` if you know a tighter range of the true values than the
    [possible range](results.md#the-possible-range) that follows from the rewards.
    """
    curve_points: CurvePoints = 1000
    """A learning curve has at most this many points. Fewer make the results of a large
    sweep smaller.
    """

    alternatives: ClassVar[tuple[frozenset[str], ...]] = (
        frozenset({"steps", "episodes"}),
        frozenset({"problem", "env"}),
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_budget_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("episodes") is None:
            return {"steps": 100_000, "epsilon_decay": 40_000} | values
        return {"epsilon_decay": 400} | values

    @model_validator(mode="before")
    @classmethod
    def _resolve_auto_time_limit(cls, values: dict[str, Any]) -> dict[str, Any]:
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
    def user_code(self) -> frozenset[str]:
        """The names of the plug-ins and user-registered environments that it runs."""
        is_registered = isinstance(self.env, str) and self.env not in DISCRETE
        return super().user_code | ({str(self.env)} if is_registered else set())

    @property
    def budget(self) -> int:
        """The length of a run, in steps or in episodes, whichever was given."""
        return self.steps or self.episodes or 0

    def most_steps(self, episode_limit: int) -> int:
        """Return the most steps that a run can take, and refuse too many to count."""
        steps = self.budget * episode_limit if self.episodes else self.budget
        if steps > MAX_STEPS:
            raise StudyError(
                f"{self.budget:,} episodes of up to {episode_limit:,} steps could pass "
                f"the limit of {MAX_STEPS:,} steps a run. Give the budget as `steps`."
            )
        return steps
