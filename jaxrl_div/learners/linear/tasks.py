"""What a linear run acts in: a finite MDP or an environment, with its features."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div._xla import (
    add_at,
    categorical_from_bits,
    materialize,
    randint_from_bits,
    take_constant,
    take_unchecked,
    uniform64_from_bits,
    unrolled_sum,
)
from jaxrl_div.learners.finite.products import is_dense, padded_rows
from jaxrl_div.problems import faults, finite_dynamics, solving
from jaxrl_div.problems.encoders import Encoder
from jaxrl_div.problems.matrix import Matrix
from jaxrl_div.problems.mdp import MDP
from jaxrl_div.problems.stepping import TimeStep

if TYPE_CHECKING:
    from jaxrl_div.problems.environment import Environment


class ActiveFeatures(NamedTuple):
    """The K features that are active in one state."""

    indices: Array | None  # [K], or None for all features in order
    values: Array  # [K]

    def rows(self, weights: Array) -> Array:
        """Return these features' rows of the weights [F, C], shape [K, C]."""
        if self.indices is None:
            return weights
        return take_unchecked(weights, self.indices)

    def dot(self, weights: Array) -> Array:
        """Return the state's values φᵀθ, shape [C].

        They are computed once. If XLA repeated the sum after the update, it would have
        to copy the weights.
        """
        return materialize(unrolled_sum(self.rows(weights) * self.values[:, None]))

    def add(self, weights: Array, column: Array, amounts: Array) -> Array:
        """Return the weights with `amounts` [K] added to these rows of one column."""
        if self.indices is not None:
            return add_at(weights, self.indices, column, amounts)
        in_column = jnp.arange(weights.shape[1], dtype=jnp.int32) == column
        return jnp.where(in_column, weights + amounts[:, None], weights)


class FiniteState(NamedTuple):
    """Where an episode stands in a finite MDP."""

    obs: Array  # [], the state's number
    time: Array  # [], the number of steps since the episode began


@dataclass(frozen=True)
class FiniteTask:
    """A finite MDP with a matrix of features.

    Attributes:
        mdp: The problem.
        matrix: The features of every state, shape [S, F].
        start_bytes: The distribution of first states, as bytes so that it is hashable.
        limit: The most steps in an episode.
    """

    mdp: MDP
    matrix: Matrix
    start_bytes: bytes
    limit: int

    is_checked = observes_clock = False

    @property
    def num_actions(self) -> int:
        """The number of actions, A."""
        return self.mdp.num_actions

    @property
    def num_features(self) -> int:
        """The number of features, F."""
        return self.matrix.values.shape[1]

    @property
    def start(self) -> np.ndarray:
        """The distribution of first states, shape [S]."""
        return np.frombuffer(self.start_bytes)

    @cached_property
    def reachable(self) -> np.ndarray:
        """The mask [S] of the states that an episode or a sample can reach."""
        return solving.reachable(self.mdp, self.mdp.start + self.start)

    @cached_property
    def _feature_tables(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The fields of `ActiveFeatures` for every state, each of shape [S, K]."""
        values = self.matrix.values
        return (None, values.toarray()) if is_dense(values) else padded_rows(values)

    def features(self, state: Array) -> ActiveFeatures:
        """Return the features of the state with this number."""
        indices, values = self._feature_tables
        return ActiveFeatures(
            indices=None if indices is None else take_constant(indices, state),
            values=take_constant(values, state),
        )

    def reset(self, params: Any, key: Array) -> FiniteState:
        """Draw the first state of an episode."""
        bits = jax.random.key_data(key)[0]
        states = np.flatnonzero(self.start).astype(np.int32)
        probs = self.start[states]
        if np.ptp(probs) == 0:  # A uniform distribution needs no search.
            index = randint_from_bits(len(states), bits)
        else:
            index = jnp.searchsorted(probs.cumsum()[:-1], uniform64_from_bits(bits))
        return FiniteState(obs=take_constant(states, index), time=jnp.int32(0))

    def step(
        self, params: Any, key: Array, env_state: FiniteState, action: Array
    ) -> TimeStep:
        """Take an action, and draw its outcome with the key's first word."""
        state, bits = env_state.obs, jax.random.key_data(key)[0]
        cumulative = take_constant(self.mdp.probabilities.cumsum(2), state, action)
        next_state, time, reward, terminated = finite_dynamics.step(
            self.mdp,
            state,
            env_state.time,
            action,
            draw=lambda _: categorical_from_bits(cumulative, bits),
            take=take_constant,
        )
        return TimeStep(
            env_state=FiniteState(next_state, time),
            reward=reward,
            terminated=terminated,
            truncated=time >= self.limit,
        )

    def lookahead(self, weights: Array, gamma: Array, state: Array) -> Array:
        """Return E[r + γ V(s′) | s, a] for each action of one state, shape [A]."""
        mdp = self.mdp

        def value(successor: Array) -> Array:
            return self.features(successor).dot(weights)[0]

        # A terminal successor is worth 0.
        probs = take_constant(mdp.probabilities * ~mdp.terminal[mdp.successors], state)
        values = jax.vmap(jax.vmap(value))(take_constant(mdp.successors, state))
        next_value = (probs * values).sum(1)
        return take_constant(mdp.expected_rewards, state) + gamma * next_value


@dataclass(frozen=True)
class EnvTask:
    """An environment, and an encoder that turns its observations into features.

    The environment runs in single precision, as it does for DQN.

    Attributes:
        env: The environment.
        encoder: The function from an observation to its active features.
        needs_nonnegative: Whether a negative observation is a fault. That is so when
            raw observations are the features, and are averaged or normalised.
    """

    env: "Environment"
    encoder: Encoder
    needs_nonnegative: bool = False

    @property
    def is_checked(self) -> bool:
        """Whether each step is checked for faults."""
        return self.env.is_checked or self.needs_nonnegative

    @property
    def observes_clock(self) -> bool:
        """Whether the observation includes the time."""
        return self.env.observes_clock

    @property
    def num_actions(self) -> int:
        """The number of actions, A."""
        return self.env.num_actions

    @property
    def num_features(self) -> int:
        """The number of features, F."""
        return self.encoder.size

    @property
    def limit(self) -> int:
        """The most steps in an episode."""
        return self.env.max_episode_steps

    def features(self, obs: Array) -> ActiveFeatures:
        """Return the features of an observation."""
        indices, values = self.encoder(obs.astype(float))
        is_sparse = self.encoder.active < self.encoder.size
        return ActiveFeatures(indices if is_sparse else None, values)

    def reset(self, params: Any, key: Array) -> Any:
        """Draw the first state of an episode."""
        with jax.enable_x64(False):
            return self.env.reset(params, key)

    def step(self, params: Any, key: Array, env_state: Any, action: Array) -> TimeStep:
        """Take an action. The reward comes back in double precision."""
        with jax.enable_x64(False):
            timestep = self.env.step(params, key, env_state, action)
        if self.is_checked:
            observations = jnp.concatenate([env_state.obs, timestep.env_state.obs])
            # An observation can be negative, whatever its space declares.
            negative = (observations < 0) & self.needs_nonnegative
            fault = faults.first(
                timestep.fault or faults.none(),
                faults.check_observations(observations),
                faults.where(negative, faults.Kind.NEGATIVE_FEATURE, observations),
            )
            timestep = timestep._replace(fault=fault)
        return timestep._replace(reward=timestep.reward.astype(float))
