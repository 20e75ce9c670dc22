"""Settings, split into a structure that is compiled and numbers that are traced."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from jaxrl_div import operators
from jaxrl_div.errors import StudyError
from jaxrl_div.learners.dqn import networks
from jaxrl_div.learners.dqn.settings import MAX_STEPS, DQNSettings
from jaxrl_div.problems import environment

MAX_CURVE_POINTS = 1000

LOSSES: dict[str, Callable[[Array], Array]] = {
    "mse": operators.squared_loss,
    "huber": operators.huber_loss,
    "clipped": operators.clipped_loss,
}
OPTIMIZERS: dict[str, Callable[[Array], optax.GradientTransformation]] = {
    "adam": optax.adam,
    "sgd": optax.sgd,
    "rmsprop": optax.rmsprop,
}


class Room(NamedTuple):
    """The lengths of a run's arrays. Spare room changes none of its numbers."""

    slots: int  # of replay memory
    points: int  # of each curve
    window: int


@dataclass(frozen=True)
class Structure:
    """What fixes shapes and the program. Equal structures share a compilation."""

    env: environment.Environment
    hidden: tuple[int, ...]
    optimizer: str
    batch_size: int
    room: Room

    @property
    def network(self) -> networks.Network:
        return networks.choose(self.env.obs_size, self.hidden, self.env.num_actions)


class Hypers(NamedTuple):
    """The traced settings. Each has shape [] for one run, and [N] for N."""

    env_params: dict[str, Array]
    budget: Array
    in_episodes: Array  # the unit of `budget` and `epsilon_decay`; else steps
    gamma: Array
    learning_rate: Array
    replay: Array
    capacity: Array
    target_network: Array
    target_period: Array
    loss: Array  # a position in LOSSES
    limit_is_terminal: Array
    clip_rewards: Array
    epsilon_start: Array
    epsilon_end: Array
    epsilon_decay: Array
    window: Array


def group_key(settings: DQNSettings) -> Structure:
    """The structure before it is given room, which is the most that its runs need."""
    env, _ = environment.make(settings.env, settings.env_params)
    return Structure(
        env,
        tuple(settings.hidden),
        settings.optimizer,
        settings.batch_size,
        Room(0, 0, 0),
    )


def configure(runs: Sequence[DQNSettings]) -> tuple[Structure, Hypers]:
    """The structure of runs that have one `group_key`, and their stacked hypers."""
    structure = group_key(runs[0])
    rooms = [_room(settings, structure.env) for settings in runs]
    hypers = jax.tree.map(lambda *leaves: _stack(leaves), *map(_hypers, runs))
    return replace(structure, room=Room(*map(max, zip(*rooms, strict=True)))), hypers


def curve_stride(budget: Any) -> Any:
    """How many steps or episodes one point of a curve covers."""
    return -(-budget // MAX_CURVE_POINTS)


def _budget(settings: DQNSettings) -> int:
    return settings.steps or settings.episodes or 0


def _room(settings: DQNSettings, env: environment.Environment) -> Room:
    budget = _budget(settings)
    most_steps = budget * (env.max_episode_steps if settings.episodes else 1)
    if most_steps > MAX_STEPS:
        raise StudyError(
            f"{budget:,} episodes of up to {env.max_episode_steps:,} steps could pass "
            f"the limit of {MAX_STEPS:,} steps a run. Give the budget as `steps`."
        )
    return Room(
        slots=max(settings.batch_size, min(settings.capacity, most_steps)),
        points=-(-budget // curve_stride(budget)),
        window=settings.window,
    )


def _hypers(settings: DQNSettings) -> Hypers:
    values: dict[str, Any] = dict(settings) | {
        "env_params": environment.make(settings.env, settings.env_params)[1],
        "budget": _budget(settings),
        "in_episodes": settings.episodes is not None,
        "loss": list(LOSSES).index(settings.loss),
        "limit_is_terminal": settings.time_limit == "terminal",
    }
    return Hypers(*(values[name] for name in Hypers._fields))


def _stack(values: Sequence[Any]) -> np.ndarray:
    dtype = {bool: np.bool_, int: np.int32, float: np.float32}[type(values[0])]
    return np.array(values, dtype)
