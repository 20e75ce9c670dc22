"""The settings of a `dqn` run. docs/studies.md explains each."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings import Settings, Whole
from jaxrl_div.problems.catalogue import check_id

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner

MAX_STEPS = 2_000_000_000  # counters are int32, with room for a last block
MAX_FLOAT32 = 3.4e38

Count = Annotated[Whole, Field(ge=1, le=MAX_STEPS)]
Size = Annotated[Whole, Field(ge=1, le=65_536)]
Probability = Annotated[float, Field(ge=0, le=1)]


def _check_numbers(env_params: dict[str, Any]) -> dict[str, Any]:
    for name, value in env_params.items():
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, int | float) or not abs(item) < MAX_FLOAT32:
                raise StudyError(
                    f"env_params.{name} = {value!r}: must be a finite number, true or "
                    "false, or a list of numbers."
                )
    return env_params


class DQNSettings(Settings):
    env: Annotated[str, AfterValidator(check_id)]
    env_params: Annotated[dict[str, Any], AfterValidator(_check_numbers)] = Field({})
    steps: Count | None = None
    episodes: Count | None = None
    gamma: Probability = 0.99
    hidden: list[Size] = Field([128], max_length=64)
    optimizer: Literal["adam", "sgd", "rmsprop"] = "adam"
    learning_rate: Annotated[float, Field(ge=0, le=MAX_FLOAT32)] = 1e-3
    batch_size: Size = 32
    replay: bool = True
    capacity: Count = 1_000_000
    target_network: bool = True
    target_period: Count = 1000
    loss: Literal["mse", "huber", "clipped"] = "mse"
    time_limit: Literal["bootstrap", "terminal"] = "bootstrap"
    clip_rewards: bool = False
    epsilon_start: Probability = 1.0
    epsilon_end: Probability = 0.1
    epsilon_decay: Annotated[Whole, Field(ge=0, le=MAX_STEPS)]
    window: Annotated[Whole, Field(ge=1, le=100_000)] = 20

    alternatives: ClassVar[frozenset[str]] = frozenset({"steps", "episodes"})
    to_save_memory: ClassVar[str] = "Lower `capacity`, or the sizes in `hidden`."

    @model_validator(mode="before")
    @classmethod
    def _defaults_in_the_budgets_unit(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("episodes") is None:
            return {"steps": 100_000, "epsilon_decay": 40_000} | values
        return {"epsilon_decay": 400} | values

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.steps is None) == (self.episodes is None):
            raise StudyError(
                "give the budget as `steps` or as `episodes`: one of them."
            )
        if self.replay and self.capacity <= self.batch_size:
            raise StudyError(
                f"capacity = {self.capacity} must be larger than batch_size = "
                f"{self.batch_size}: updates start once more than a batch is stored."
            )
        return self

    @staticmethod
    def learner() -> "Learner":
        from jaxrl_div.learners.dqn.learner import DQN

        return DQN
