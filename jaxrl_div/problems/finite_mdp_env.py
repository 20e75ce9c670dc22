"""A finite MDP seen through its features, with the methods of an `Environment`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div._xla import take_unchecked
from jaxrl_div.errors import StudyError
from jaxrl_div.problems import packing
from jaxrl_div.problems.environment import EnvState
from jaxrl_div.problems.features import MAX_ENTRIES
from jaxrl_div.problems.matrix import Matrix
from jaxrl_div.problems.mdp import MDP
from jaxrl_div.problems.stepping import TimeStep


@dataclass(frozen=True)
class FiniteMDPEnv:
    """A finite MDP whose observations are its states' features, for a network's input.

    Attributes:
        mdp: The problem.
        matrix: The features of every state, shape [S, D], or None for one-hot ones.
        max_episode_steps: The time limit.
    """

    mdp: MDP
    matrix: Matrix | None
    max_episode_steps: int

    words = 1  # The replay buffer stores an observation as its state's number.
    is_checked = observes_clock = False

    def __post_init__(self) -> None:
        if self.matrix and self.mdp.num_states * self.obs_size > MAX_ENTRIES:
            raise StudyError(
                f"{self.mdp.num_states:,} states with {self.obs_size:,} features "
                f"exceed the limit of {MAX_ENTRIES:,} entries for a network's input."
            )

    @property
    def obs_size(self) -> int:
        """The number of entries in an observation, D."""
        return self.matrix.values.shape[1] if self.matrix else self.mdp.num_states

    @property
    def obs_shape(self) -> tuple[int, ...]:
        """The shape of an observation."""
        return (self.obs_size,)

    @property
    def num_actions(self) -> int:
        """The number of actions."""
        return self.mdp.num_actions

    def observe(self, states: Any) -> Array:
        """Return the features [..., D] of the states with these numbers [...]."""
        if self.matrix is None:
            return jax.nn.one_hot(states, self.obs_size, dtype=jnp.float32)
        return take_unchecked(self._dense_features, states)

    def pack(self, env_state: EnvState) -> Array:
        """Return the one word that stands for the observation in the replay buffer."""
        return packing.to_word(env_state.state.state)[None]

    def unpack(self, words: Array) -> Array:
        """Return the observations [..., D] that these words [..., 1] stand for."""
        return self.observe(packing.from_word(words[..., 0]))

    def reset(self, traced: Any, key: Array) -> EnvState:
        """Draw the first state of an episode. A finite MDP ignores `traced`."""
        env = self.mdp.to_gymnax(self.max_episode_steps)
        number, state = env.reset_env(key, env.default_params)
        return EnvState(self.observe(number), state)

    def step(
        self, traced: Any, key: Array, env_state: EnvState, action: Array
    ) -> TimeStep:
        """Take an action, and return the true successor even if the episode ends."""
        env = self.mdp.to_gymnax(self.max_episode_steps)
        params = env.default_params
        number, state, reward, terminated, _ = env.step_env(
            key, env_state.state, action, params
        )
        return TimeStep(
            env_state=EnvState(self.observe(number), state),
            reward=reward,
            terminated=terminated,
            truncated=env.is_truncated(state, params),
        )

    @cached_property
    def _dense_features(self) -> np.ndarray:
        assert self.matrix
        return self.matrix.values.astype(np.float32).toarray()
