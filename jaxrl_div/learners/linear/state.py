"""A linear run's state and random numbers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div.learners import experience
from jaxrl_div.learners.experience import Guard, Returns
from jaxrl_div.learners.linear.config import Hypers, Structure
from jaxrl_div.learners.linear.worlds import Finite
from jaxrl_div.learners.protocol import HASH, Status


class Model(NamedTuple):
    weights: Array  # [F, A], or [F, 1] for state values
    frozen: Array | None  # the target network
    correction: Array | None  # TDC's second weights, which estimate the TD error


class Episode(NamedTuple):
    """What Monte Carlo keeps until the end: a row for each step."""

    obs: Array
    reward: Array
    ratio: Array


class State(NamedTuple):
    model: Model
    position: Any  # for expected updates, a distribution over states
    planned: Array  # [], the action that SARSA has chosen; −1 if none
    episode: Episode | None
    length: Array  # [], of the episode so far
    returns: Returns
    steps: Array  # []
    episodes: Array  # [], finished ones
    nonfinite: Array  # []
    streams: Array  # [5, 2], the words of keys that each step number is folded into
    guard: Guard | None


class Drawn(NamedTuple):
    t: Array  # []
    dynamics_key: Array
    restart: Any
    choice: Array  # [2], random words
    second_choice: Array  # of SARSA's next action, or residual gradient's second sample
    second_key: Array


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    world, algorithm = structure.world, structure.algorithm
    first, start, key = jax.random.split(jax.random.key(seed, impl=HASH), 3)
    weights = hypers.start.weights(first, structure.shape)
    position, episode = world.reset(hypers.env_params, start), None
    if structure.expected and isinstance(world, Finite):
        position = jnp.asarray(np.frombuffer(world.start))
    elif algorithm == "monte-carlo":
        obs = jnp.zeros((world.limit, *position.obs.shape), position.obs.dtype)
        episode = Episode(obs, jnp.zeros(world.limit), jnp.zeros(world.limit))
    return State(
        Model(
            weights,
            weights if structure.target_network else None,
            jnp.zeros_like(weights) if algorithm == "tdc" else None,
        ),
        position,
        planned=jnp.int32(-1),
        episode=episode,
        length=jnp.int32(0),
        returns=Returns.none(float),
        steps=jnp.int32(0),
        episodes=jnp.int32(0),
        nonfinite=jnp.array(False),
        streams=jax.random.key_data(jax.random.split(key, 5)),
        guard=Guard.none() if world.is_checked else None,
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> Drawn:
    """One hash for each stream. Those that go unused are never computed."""
    dynamics, restart, choice, second_choice, second = (
        jax.random.fold_in(jax.random.wrap_key_data(words, impl=HASH), t)
        for words in state.streams
    )
    return Drawn(
        t,
        dynamics,
        structure.world.reset(hypers.env_params, restart),
        jax.random.key_data(choice),
        jax.random.key_data(second_choice),
        second,
    )


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    return experience.status(hypers, state, state.steps)
