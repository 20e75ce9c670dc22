"""What is compiled into a DQN program, and the numbers that are traced through it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jax import Array

from jaxrl_div.learners.dqn.networks import Network
from jaxrl_div.learners.dqn.plugged import Plugged
from jaxrl_div.learners.value_range import Known
from jaxrl_div.problems.environment import Environment
from jaxrl_div.problems.featured import Featured


class Room(NamedTuple):
    """The lengths of a run's arrays. Spare room changes none of its numbers."""

    slots: int = 0  # of replay memory
    points: int = 0  # of each curve
    window: int = 0
    pending: int = 0  # transitions that wait for their later rewards
    trace: int = 0  # steps that are recorded one by one


class Switches(NamedTuple):
    """The features that cost time. A program holds only those that are on."""

    double: bool  # either rule that needs both networks' values
    multistep: bool
    prioritised: bool
    polyak: bool
    weight_decay: bool
    clipping: bool


class Probes(NamedTuple):
    """The diagnostics on request."""

    names: tuple[str, ...]
    interval: int
    episodes: int


@dataclass(frozen=True)
class Structure:
    """What fixes shapes and the program. Equal structures share a compilation."""

    env: Environment | Featured
    network: Network
    optimizer: Plugged
    loss: Plugged | None  # None for the built-in ones, which are traced
    bootstrap: Plugged | None
    batch_size: int
    on: Switches
    probes: Probes | None
    room: Room = field(default_factory=Room)
    fingerprints: tuple[str, ...] = ()  # of its plug-ins
    for_workers: Any = field(default=None, compare=False, repr=False)


class Hypers(NamedTuple):
    """The traced settings. Each has a leading axis of N for N runs."""

    env_params: dict[str, Array]
    optimizer_params: dict[str, Array]
    loss_params: dict[str, Array]
    bootstrap_params: dict[str, Array]
    budget: Array
    in_episodes: Array  # the unit of `budget` and `epsilon_decay`; else steps
    stop: Array  # a step at which the run is cut short
    gamma: Array
    horizon: Array  # 1/(1 − γ), rounded down, so that it compares as in double
    learning_rate: Array
    weight_decay: Array
    max_grad_norm: Array
    first_update: Array
    update_every: Array
    replay: Array
    capacity: Array
    priority_alpha: Array
    priority_beta: Array
    n_step: Array
    inverse: Array  # of the two double rules
    target_network: Array
    target_period: Array
    target_tau: Array
    loss: Array  # a position in LOSSES
    limit_is_terminal: Array
    clip_rewards: Array
    epsilon_start: Array
    epsilon_end: Array
    epsilon_decay: Array
    window: Array
    curve_points: Array
    percentile: Array
    known: Known  # about the range of its values
    least_optimal: Array  # the least Q* of a finite problem, and otherwise −∞
    q_star: Array | None  # [S, A], if the true error is measured
