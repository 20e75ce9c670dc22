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
    check_table,
)
from jaxrl_div.learners.settings.episodic import EpisodicSettings
from jaxrl_div.learners.settings.problem import STATE_TABLES
from jaxrl_div.problems import catalogue
from jaxrl_div.problems.plugin import Plugin

# The settings whose value for a single run is a list.
LIST_SETTINGS = "hidden", "channels", "diagnostics", "value_range"


def _split_diagnostics(names: Any) -> Any:
    if isinstance(names, str):
        return list(DIAGNOSTICS) if names == "all" else names.replace(",", " ").split()
    return names


def _check_diagnostics(names: list[str]) -> list[str]:
    for name in names:
        if name not in DIAGNOSTICS:
            raise unknown_name("diagnostic", name, DIAGNOSTICS)
    return [name for name in DIAGNOSTICS if name in names]


def _check_arguments(table: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    return check_table(str(info.field_name), table, allow_text=True)


Size = Annotated[Integer, Field(ge=1, le=65_536)]
Arguments = Annotated[dict[str, Any], AfterValidator(_check_arguments)]
DiagnosticNames = Annotated[
    list[str], BeforeValidator(_split_diagnostics), AfterValidator(_check_diagnostics)
]


class DQNSettings(EpisodicSettings):
    """The network, optimiser, replay buffer, targets and diagnostics of a DQN run."""

    env: Any = None
    """The task is the gymnax environment with this id, or [your
    own](plugins.md#an-environment). It must have discrete actions.
    """

    network: Any
    """`"mlp"` is the dense layers of `hidden`. `"conv"`, the default for MinAtar, puts
    convolutions before them, and needs images of shape [height, width, channels].
    """
    network_params: Arguments = Field({})
    """These are keyword arguments for [your own network](plugins.md#a-network). Each
    distinct table costs a compilation.
    """
    channels: list[Size] = Field([16], max_length=64)
    """A `"conv"` network has one convolution for each entry, with that many output
    channels. Each is 3 × 3, with stride 1, no padding and a ReLU.
    """
    hidden: list[Size] = Field([128], max_length=64)
    """These are the sizes of the hidden ReLU layers, and `[]` gives a linear network.
    Initial parameters are uniform within ±1/√fan-in.
    """
    layer_norm: bool = False
    """If true, layer normalisation comes before each ReLU, over units or channels, with
    a learned gain and offset. It adds 1e-5 to the variance.
    """
    dueling: bool = False
    """If true, the network has a dueling head: Q = V + A − mean A. The value V and the
    advantages A are both linear in the last layer.
    """

    optimizer: Any = "adam"
    """The optimiser comes from optax, and keeps optax's defaults."""
    optimizer_params: Arguments = Field({})
    """These are the optimiser's [keyword arguments](plugins.md), besides the learning
    rate.
    """
    learning_rate: StepSize = 1e-3
    """This is the optimiser's step size."""
    weight_decay: StepSize = 0.0
    """Each update also shrinks every parameter by the fraction `learning_rate` ×
    `weight_decay`, as AdamW does. The decay follows a [plug-in optimiser's
    schedule](plugins.md#schedules).
    """
    max_grad_norm: StepSize = 0.0
    """A gradient with a larger norm is scaled down to this norm before the optimiser
    sees it. 0 turns clipping off.
    """
    loss: Any = "mse"
    """The loss is a function of the TD error δ. `"mse"` is δ². `"huber"` is δ²/2 up to
    |δ| = 1, and linear beyond. `"clipped"` is min(δ², 1), which has no gradient beyond
    1.
    """
    loss_params: Arguments = Field({})
    """These are keyword arguments for [your own loss](plugins.md)."""
    clip_rewards: bool = False
    """If true, the agent learns from rewards clipped to [−1, 1]. Returns are still
    reported unclipped.
    """

    batch_size: Size = 32
    """Each update learns from this many transitions. Updates start once more than this
    many have all their `n_step` rewards.
    """
    update_every: Count = 1
    """The agent makes one update in this many environment steps."""
    warmup: Annotated[Integer, Field(ge=0, le=MAX_STEPS)] = 0
    """No update is made before this many steps, even if a batch is ready. Actions are
    ε-greedy meanwhile.
    """
    replay: bool = True
    """If true, each batch is sampled from the replay buffer, with replacement. If
    false, each batch is the latest transitions.
    """
    capacity: Count = 1_000_000
    """The replay buffer keeps this many transitions, which must be more than
    `batch_size`. Only [the slots that can be used](sweeps.md#memory) are allocated.
    """
    priority_alpha: float = Field(0.0, ge=0, le=10)
    """This is α of prioritised replay, where 0 samples uniformly. A transition is drawn
    in proportion to (|δ| + 1e-6)^α, with the TD error δ of its last update, and a new
    one gets the highest priority so far.
    """
    priority_beta: Probability = 0.4
    """This is β of prioritised replay, where 0 corrects nothing. A transition drawn
    with probability P from N has its loss weighted by (N·P)^−β, divided by the batch's
    largest weight.
    """

    n_step: Integer = Field(1, ge=1, le=1000)
    """A target sums this many rewards before it bootstraps, or fewer if the episode
    ends. There is no off-policy correction.
    """
    bootstrap: Any = None
    """This is the [rule for the next state's value](dqn.md#bootstrapping) in a target.
    The default is `"target"` with a target network, and `"q-learning"` without one.
    """
    bootstrap_params: Arguments = Field({})
    """These are keyword arguments for [your own bootstrap rule](plugins.md)."""
    target_network: bool | None = None
    """If true, targets come from a target network, which lags behind the online
    network. A value that contradicts `bootstrap` is an error.
    """
    target_tau: float = Field(1.0, gt=0, le=1)
    """Each target update moves the target network this fraction of the way to the
    online network. A value below 1 gives Polyak averaging.
    """

    diagnostics: DiagnosticNames = Field([])
    """A run also makes these [optional measurements](diagnostics.md#on-request). Give a
    list of names, or `"all"`.
    """
    diagnostic_interval: Annotated[Count, Field(multiple_of=10)] = 2000
    """The `diagnostics` are measured once in this many steps. A round number is faster.
    """
    percentile: float = Field(99.0, ge=50, le=100)
    """The diagnostic `"percentile"` records this percentile of Q."""
    eval_episodes: Integer = Field(10, ge=1, le=10_000)
    """The greedy policy plays this many episodes to measure `greedy_return` and
    `overestimation`.
    """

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
    memory_advice: ClassVar[str] = "Lower `capacity`, or the sizes in `hidden`."

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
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
    def _check_combination(self) -> Self:
        if self.replay and self.capacity <= self.batch_size:
            raise StudyError(
                f"capacity = {self.capacity} must be larger than batch_size = "
                f"{self.batch_size}: updates start once more than a batch is stored."
            )
        uses_target = self.bootstrap != "q-learning"
        if isinstance(self.bootstrap, str) and self.target_network == (not uses_target):
            article = "a" if uses_target else "no"
            raise StudyError(
                f"bootstrap = {self.bootstrap!r} uses {article} target network, and "
                f"target_network = {str(self.target_network).lower()}. Give only one "
                "of them."
            )
        return self

    @property
    def has_target_network(self) -> bool:
        """Whether the run keeps a target network."""
        return self.target_network is not False and self.bootstrap != "q-learning"

    @property
    def is_prioritised(self) -> bool:
        """Whether the run samples its replay buffer by priority."""
        return self.replay and self.priority_alpha > 0

    @property
    def has_true_values(self) -> bool:
        """Whether a run records each state's learned value beside its true value."""
        return super().has_true_values and "true_error" in self.diagnostics

    @property
    def change_since_format_2(self) -> str:
        """How such a run differs from one stored in format 1 or 2."""
        return "`diverged` now tests a sample of Q, which those runs did not measure"

    @property
    def first_update(self) -> int:
        """The step of the first update, which needs more than a batch of transitions.

        A transition counts once it has all its `n_step` rewards.
        """
        return max(self.warmup, self.batch_size + self.n_step - 1)
