"""A linear run's state and random numbers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div.learners import episodic
from jaxrl_div.learners.episodic import ActorState
from jaxrl_div.learners.linear.config import Hypers, Structure
from jaxrl_div.learners.linear.tasks import FiniteTask
from jaxrl_div.learners.protocol import PRNG_IMPL, Status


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
    actor: ActorState  # for expected updates, its `env_state` is a distribution
    planned: Array  # [], the action that SARSA has chosen; −1 if none
    episode: Episode | None
    length: Array  # [], of the episode so far
    nonfinite: Array  # []
    streams: Array  # [5, 2], the words of keys that each step number is folded into


class StepNoise(NamedTuple):
    t: Array  # []
    dynamics_key: Array
    restart: Any
    choice: Array  # [2], random words
    second_choice: Array  # of SARSA's next action, or residual gradient's second sample
    second_key: Array


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    world, algorithm = structure.world, structure.algorithm
    first, start, key = jax.random.split(jax.random.key(seed, impl=PRNG_IMPL), 3)
    weights = hypers.start.weights(first, structure.shape)
    env_state, episode = world.reset(hypers.episodic.env_params, start), None
    if structure.expected and isinstance(world, FiniteTask):
        env_state = jnp.asarray(np.frombuffer(world.start))
    elif algorithm == "monte-carlo":
        obs = jnp.zeros((world.limit, *env_state.obs.shape), env_state.obs.dtype)
        episode = Episode(obs, jnp.zeros(world.limit), jnp.zeros(world.limit))
    return State(
        Model(
            weights,
            weights if structure.target_network else None,
            jnp.zeros_like(weights) if algorithm == "tdc" else None,
        ),
        episodic.init_actor(env_state, float, guarded=world.is_checked),
        planned=jnp.int32(-1),
        episode=episode,
        length=jnp.int32(0),
        nonfinite=jnp.array(False),
        streams=jax.random.key_data(jax.random.split(key, 5)),
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> StepNoise:
    """One hash for each stream. Those that go unused are never computed."""
    dynamics, restart, choice, second_choice, second = (
        jax.random.fold_in(jax.random.wrap_key_data(words, impl=PRNG_IMPL), t)
        for words in state.streams
    )
    return StepNoise(
        t,
        dynamics,
        structure.world.reset(hypers.episodic.env_params, restart),
        jax.random.key_data(choice),
        jax.random.key_data(second_choice),
        second,
    )


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    return episodic.status(
        hypers.episodic,
        state.actor,
        nonfinite=state.nonfinite,
        updates=state.actor.steps,
    )
