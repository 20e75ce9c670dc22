"""The settings of a `dqn` run."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.deep.diagnostics import DIAGNOSTICS
from jaxrl_div.learners.settings.base import (
    MAX_STEPS,
    Count,
    Integer,
    Probability,
    StepSize,
    checked_table,
)
from jaxrl_div.learners.settings.episodic import EpisodicSettings
from jaxrl_div.learners.settings.problem import STATE_TABLES
from jaxrl_div.problems import catalogue
from jaxrl_div.problems.plugin import Plugin

# The settings whose one value is a list.
LISTS = "hidden", "channels", "diagnostics", "value_range"


def _listed(names: Any) -> Any:
    if isinstance(names, str):
        return list(DIAGNOSTICS) if names == "all" else names.replace(",", " ").split()
    return names


def _check_diagnostics(names: list[str]) -> list[str]:
    for name in names:
        if name not in DIAGNOSTICS:
            raise unknown_name("diagnostic", name, DIAGNOSTICS)
    return [name for name in DIAGNOSTICS if name in names]


def _check_arguments(table: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    return checked_table(str(info.field_name), table, text=True)


Size = Annotated[Integer, Field(ge=1, le=65_536)]
Arguments = Annotated[dict[str, Any], AfterValidator(_check_arguments)]
Names = Annotated[
    list[str], BeforeValidator(_listed), AfterValidator(_check_diagnostics)
]


class DQNSettings(EpisodicSettings):
    env: Any = None
    """A gymnax id with discrete actions, or [your own](plugins.md#an-environment)."""

    network: Any
    """`"conv"`, the default for MinAtar, puts convolutions before `hidden`. It needs
    images of shape [height, width, channels].
    """
    network_params: Arguments = Field({})
    """For [your own network](plugins.md#a-network). Each distinct table costs a
    compilation.
    """
    channels: list[Size] = Field([16], max_length=64)
    """Of each convolution: 3 × 3, stride 1, no padding, ReLU."""
    hidden: list[Size] = Field([128], max_length=64)
    """ReLU layer sizes; `[]` is linear. Parameters start from U(±1/√fan-in)."""
    layer_norm: bool = False
    """Before each ReLU, over units or channels, with a learned gain and offset. The
    variance has 1e-5 added.
    """
    dueling: bool = False
    """Q = V + A − mean A, with V and A both linear in the last layer."""

    optimizer: Any = "adam"
    """From optax, with its defaults."""
    optimizer_params: Arguments = Field({})
    """Its [other arguments](plugins.md)."""
    learning_rate: StepSize = 1e-3
    """The optimiser's step size."""
    weight_decay: StepSize = 0.0
    """Each update also takes `learning_rate` × this share off every parameter, as
    AdamW does. It follows a [plug-in optimiser's schedule](plugins.md#schedules).
    """
    max_grad_norm: StepSize = 0.0
    """A longer gradient is scaled to this length, before the optimiser sees it. 0 is
    off.
    """
    loss: Any = "mse"
    """`"mse"` is δ². `"huber"` is δ²/2 up to 1. `"clipped"` is min(δ², 1), with no
    gradient past 1.
    """
    loss_params: Arguments = Field({})
    """For [your own loss](plugins.md)."""
    clip_rewards: bool = False
    """To [−1, 1] for learning. Returns are reported unclipped."""

    batch_size: Size = 32
    """Updates start once more than this many transitions have all their `n_step`
    rewards.
    """
    update_every: Count = 1
    """Steps between updates."""
    warmup: Annotated[Integer, Field(ge=0, le=MAX_STEPS)] = 0
    """Steps before the first update, if that is later. Actions are ε-greedy meanwhile.
    """
    replay: bool = True
    """True samples with replacement. False trains on the latest batch."""
    capacity: Count = 1_000_000
    """Of the replay memory; larger than `batch_size`. Only
    [the slots that can be used](sweeps.md#memory) are allocated.
    """
    priority_alpha: float = Field(0.0, ge=0, le=10)
    """A transition is drawn in proportion to (|δ| + 1e-6)^α, from its last update. A
    new one gets the highest priority so far. 0 is uniform.
    """
    priority_beta: Probability = 0.4
    """Its loss is weighted by (N·P)^−β, divided by the batch's largest weight. 0 is no
    correction.
    """

    n_step: Integer = Field(1, ge=1, le=1000)
    """Rewards before the bootstrap. An episode's end cuts them short. There is no
    off-policy correction.
    """
    bootstrap: Any = None
    """The [rule for the next state's value](dqn.md#bootstrapping). By default it
    follows `target_network`.
    """
    bootstrap_params: Arguments = Field({})
    """For [your own rule](plugins.md)."""
    target_network: bool | None = None
    """Whether targets come from a copy of the network. To contradict `bootstrap` is an
    error.
    """
    target_tau: float = Field(1.0, gt=0, le=1)
    """Polyak averaging: a copy moves the target network this share of the way."""

    diagnostics: Names = Field([])
    """[What else to measure](diagnostics.md#on-request), or `"all"`."""
    diagnostic_interval: Annotated[Count, Field(multiple_of=10)] = 2000
    """Steps between those measurements. A round number is faster."""
    percentile: float = Field(99.0, ge=50, le=100)
    """Of Q, for the diagnostic of that name."""
    eval_episodes: Integer = Field(10, ge=1, le=10_000)
    """Of the greedy policy, for `greedy_return` and `overestimation`."""

    plugins: ClassVar[Mapping[str, Collection[str]]] = {
        "env": catalogue.DISCRETE,
        "network": ("mlp", "conv"),
        "optimizer": ("adam", "sgd", "rmsprop"),
        "loss": ("mse", "huber", "clipped"),
        "bootstrap": ("q-learning", "target", "double", "inverse-double"),
    }
    result_dims: ClassVar[Mapping[str, tuple[str, ...]]] = STATE_TABLES
    former_defaults: ClassVar[Mapping[tuple[int, int], Mapping[str, Any]]] = {
        (0, 3): {"network": "mlp"}
    }
    to_save_memory: ClassVar[str] = "Lower `capacity`, or the sizes in `hidden`."

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_follow_others(cls, values: dict[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = {
            "network": "conv" if values.get("env") in catalogue.MINATAR else "mlp"
        }
        if values.get("bootstrap") is None:
            defaults["target_network"] = True
        if values.get("target_tau", 1) != 1:
            defaults["target_period"] = 1
        return defaults | values

    @field_validator("env", "network", "optimizer", "loss", "bootstrap")
    @classmethod
    def _check_choice(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        if isinstance(value, Plugin) or (
            value is None and name in ("env", "bootstrap")
        ):
            return value
        if not isinstance(value, str):
            raise StudyError(
                f'{name} = {value!r}: must be a name, "module:function" or a plug-in.'
            )
        if name == "env":
            return catalogue.check_id(value)
        if value not in cls.plugins[name]:
            raise unknown_name(name, value, cls.plugins[name])
        return value

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.replay and self.capacity <= self.batch_size:
            raise StudyError(
                f"capacity = {self.capacity} must be larger than batch_size = "
                f"{self.batch_size}: updates start once more than a batch is stored."
            )
        needed = self.bootstrap != "q-learning"
        if isinstance(self.bootstrap, str) and self.target_network == (not needed):
            raise StudyError(
                f"bootstrap = {self.bootstrap!r} uses {'a' if needed else 'no'} target "
                f"network, and target_network = {str(not needed).lower()}. Give only "
                "one of them."
            )
        return self

    @property
    def has_target_network(self) -> bool:
        return self.target_network is not False and self.bootstrap != "q-learning"

    @property
    def is_prioritised(self) -> bool:
        return self.replay and self.priority_alpha > 0

    @property
    def measures_truth(self) -> bool:
        return super().measures_truth and "true_error" in self.diagnostics

    @property
    def change_since_format_2(self) -> str:
        return "`diverged` now tests a sample of Q, which those runs did not measure"

    @property
    def first_update(self) -> int:
        """The step that makes it: more than a batch of transitions must be whole."""
        return max(self.warmup, self.batch_size + self.n_step - 1)
