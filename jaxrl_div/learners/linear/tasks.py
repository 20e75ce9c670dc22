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
    take_unchecked,
    uniform64_from_bits,
    unrolled_sum,
)
from jaxrl_div.learners.finite.products import is_dense, padded
from jaxrl_div.problems import faults, solving
from jaxrl_div.problems.encoders import Encoder
from jaxrl_div.problems.matrix import Matrix
from jaxrl_div.problems.mdp import MDP
from jaxrl_div.problems.stepping import TimeStep

if TYPE_CHECKING:
    from jaxrl_div.problems.environment import Environment


class ActiveFeatures(NamedTuple):
    """One state's features."""

    used: Array | None  # [K], or None for all of them in order
    values: Array  # [K]

    def of(self, weights: Array) -> Array:
        """Their rows of `weights`, shape [K, A]."""
        return weights if self.used is None else take_unchecked(weights, self.used)

    def estimates(self, weights: Array) -> Array:
        """Shape [A]. If XLA repeated this after the update, it would copy `weights`."""
        return materialize(unrolled_sum(self.of(weights) * self.values[:, None]))

    def add(self, weights: Array, column: Array, change: Array) -> Array:
        if self.used is not None:
            return add_at(weights, self.used, column, change)
        chosen = jnp.arange(weights.shape[1], dtype=jnp.int32) == column
        return jnp.where(chosen, weights + change[:, None], weights)


class Place(NamedTuple):
    obs: Array  # [], the state's number
    time: Array  # []


@dataclass(frozen=True)
class FiniteTask:
    mdp: MDP
    matrix: Matrix
    start: bytes  # of the distribution of first states
    limit: int

    is_checked = observes_clock = False

    @property
    def num_actions(self) -> int:
        return self.mdp.num_actions

    @property
    def num_features(self) -> int:
        return self.matrix.values.shape[1]

    @cached_property
    def visited(self) -> np.ndarray:
        """The states that an episode or a sample can reach, over which errors count."""
        return solving.reachable(self.mdp, self.mdp.start + np.frombuffer(self.start))

    @cached_property
    def _tables(self) -> tuple[np.ndarray | None, np.ndarray]:
        values = self.matrix.values
        return (None, values.toarray()) if is_dense(values) else padded(values)

    def features(self, state: Array) -> ActiveFeatures:
        index, values = self._tables
        return ActiveFeatures(
            None if index is None else _at(index, state), _at(values, state)
        )

    def reset(self, params: Any, key: Array) -> Place:
        chances, bits = np.frombuffer(self.start), jax.random.key_data(key)[0]
        states = np.flatnonzero(chances).astype(np.int32)
        if np.ptp(chances[states]):
            edges = chances[states].cumsum()[:-1]
            return Place(
                _at(states, jnp.searchsorted(edges, uniform64_from_bits(bits))),
                jnp.int32(0),
            )
        return Place(_at(states, randint_from_bits(len(states), bits)), jnp.int32(0))

    def step(self, params: Any, key: Array, place: Place, action: Array) -> TimeStep:
        mdp, at = self.mdp, (place.obs, action)
        cumulative = _at(mdp.probabilities.cumsum(2), *at)
        outcome = categorical_from_bits(cumulative, jax.random.key_data(key)[0])
        state, time = _at(mdp.successors, *at, outcome), place.time + 1
        reward = _at(mdp.rewards, *at, outcome)
        return TimeStep(
            Place(state, time), reward, _at(mdp.terminal, state), time >= self.limit
        )

    def lookahead(self, weights: Array, gamma: Array, state: Array) -> Array:
        """Each action's expected reward and next value, shape [A]."""
        mdp = self.mdp
        going = mdp.probabilities * ~mdp.terminal[mdp.successors]
        value = jax.vmap(jax.vmap(lambda s: self.features(s).estimates(weights)[0]))
        onward = (_at(going, state) * value(_at(mdp.successors, state))).sum(1)
        return _at(mdp.expected_rewards, state) + gamma * onward


@dataclass(frozen=True)
class EnvTask:
    """The environment stays in single precision, as it is for DQN."""

    env: "Environment"
    encoder: Encoder
    needs_nonnegative: bool = False  # observations, which are its features

    @property
    def is_checked(self) -> bool:
        return self.env.is_checked or self.needs_nonnegative

    @property
    def observes_clock(self) -> bool:
        return self.env.observes_clock

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    @property
    def num_features(self) -> int:
        return self.encoder.size

    @property
    def limit(self) -> int:
        return self.env.max_episode_steps

    def features(self, obs: Array) -> ActiveFeatures:
        index, values = self.encoder(obs.astype(float))
        return ActiveFeatures(
            index if self.encoder.active < self.encoder.size else None, values
        )

    def reset(self, params: Any, key: Array) -> Any:
        with jax.enable_x64(False):
            return self.env.reset(params, key)

    def step(self, params: Any, key: Array, env_state: Any, action: Array) -> TimeStep:
        with jax.enable_x64(False):
            move = self.env.step(params, key, env_state, action)
        if self.is_checked:
            seen = jnp.concatenate([env_state.obs, move.env_state.obs])
            # An observation can be negative, whatever its space declares.
            negative = (seen < 0) & self.needs_nonnegative
            fault = faults.first(
                move.fault or faults.none(),
                faults.of_observations(seen),
                faults.where(negative, faults.Kind.NEGATIVE_FEATURE, seen),
            )
            move = move._replace(fault=fault)
        return move._replace(reward=move.reward.astype(float))


def _at(table: np.ndarray, *index: Array) -> Array:
    """`table[index]`, with no lookup if that is always the same."""
    entries = table.reshape(-1, *table.shape[len(index) :])
    if (entries == entries[0]).all():
        return jnp.asarray(entries[0])
    return take_unchecked(table, index)
