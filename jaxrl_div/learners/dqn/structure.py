"""A DQN run's settings in two parts: the structure and the hypers.

The structure is compiled into the program. The hypers are numbers that are traced
through it, so runs that differ only in those share one compilation.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jax import Array

from jaxrl_div.learners.deep.bound_plugin import BoundPlugin
from jaxrl_div.learners.deep.checks import CheckHypers
from jaxrl_div.learners.deep.networks import Network
from jaxrl_div.learners.deep.optimizer import Optimizer, OptimizerHypers
from jaxrl_div.learners.deep.probes import Probes
from jaxrl_div.learners.deep.replay import ReplayBuffer, ReplayHypers
from jaxrl_div.learners.episodic import EpisodicHypers
from jaxrl_div.problems.environment import Environment
from jaxrl_div.problems.finite_mdp_env import FiniteMDPEnv


class BufferSizes(NamedTuple):
    """The lengths of a run's arrays. A longer array changes none of its numbers."""

    replay: int = 0  # rows of the replay buffer
    n_step: int = 0  # transitions that wait for their later rewards
    points: int = 0  # points of each learning curve
    window: int = 0  # last episodes that are kept for the final results
    trace: int = 0  # steps that `jd.rerun` records one by one


class FeatureFlags(NamedTuple):
    """The features that cost time. A program contains only those that are on."""

    double: bool  # either of the two rules that need both networks' values
    multistep: bool  # n-step returns
    prioritised: bool
    polyak: bool


@dataclass(frozen=True)
class Structure:
    """Everything that fixes a DQN program. Equal structures share a compilation."""

    env: Environment | FiniteMDPEnv
    network: Network
    optimizer: Optimizer
    custom_loss: BoundPlugin | None  # the user's; a built-in loss is chosen by a hyper
    custom_bootstrap: BoundPlugin | None  # the user's rule, or None for a built-in one
    batch_size: int
    flags: FeatureFlags
    probes: Probes | None
    sizes: BufferSizes = field(default_factory=BufferSizes)
    fingerprints: tuple[str, ...] = ()  # of the user's plug-ins
    # Unpickling this registers the plug-ins' pytree classes in a worker process.
    for_workers: Any = field(default=None, compare=False, repr=False)

    @property
    def replay_buffer(self) -> ReplayBuffer:
        """The functions of the run's replay buffer."""
        return ReplayBuffer(
            codec=self.env,
            size=self.sizes.replay,
            batch_size=self.batch_size,
            max_n_step=self.sizes.n_step,
            prioritised=self.flags.prioritised,
        )


class UpdateHypers(NamedTuple):
    """When a run makes its updates, and with which loss."""

    first_step: Array  # the step that makes update 0
    every: Array  # the number of steps between updates
    loss_index: Array  # the index of a built-in loss in `operators.losses.LOSSES`
    loss_arguments: dict[str, Any]  # the real numbers among `loss_params`


class TargetHypers(NamedTuple):
    """How TD targets are made, and how the target network follows the online one."""

    clip_rewards: Array
    inverse_double: Array  # whether the two networks swap roles in the double rule
    bootstrap_arguments: dict[str, Any]  # the real numbers among `bootstrap_params`
    has_network: Array  # If false, the online network gives the targets.
    period: Array  # the number of updates between target updates
    tau: Array  # the share of the way that a target update moves the target network


class MeasurementHypers(NamedTuple):
    """What a run needs for its measurements. None of it affects training."""

    checks: CheckHypers
    horizon: Array  # 1/(1 − γ), rounded down so that float32 compares as float64 does
    percentile: Array
    q_star: Array | None  # [S, A], if the true error is measured


class Hypers(NamedTuple):
    """The traced settings of DQN. For N runs, each leaf has a leading axis of N."""

    gamma: Array
    learning_rate: Array
    episodic: EpisodicHypers
    replay: ReplayHypers
    update: UpdateHypers
    target: TargetHypers
    optimizer: OptimizerHypers
    measurement: MeasurementHypers
    stop: Array  # the step at which `jd.rerun` cuts the run short
