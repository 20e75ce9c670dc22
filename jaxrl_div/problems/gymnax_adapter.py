"""A finite MDP as a gymnax environment."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jaxrl_div.problems import finite_dynamics
from jaxrl_div.problems.tabular_model import TabularModel


@struct.dataclass
class State(environment.EnvState):
    """Where an episode stands: gymnax's `time`, and the MDP's state."""

    state: Array  # [], the state's number


class FiniteEnv(environment.Environment):
    """A gymnax environment that steps a finite MDP, and observes the state's number.

    The name of this class is such an environment's label in stored results.
    """

    def __init__(self, mdp: TabularModel, max_steps_in_episode: int) -> None:
        self.mdp, self._limit = mdp, max_steps_in_episode

    @property
    def default_params(self) -> environment.EnvParams:
        """The environment's parameters, which hold only the time limit."""
        return environment.EnvParams(max_steps_in_episode=self._limit)

    @property
    def num_actions(self) -> int:
        """The number of actions."""
        return self.mdp.num_actions

    def reset_env(self, key: Array, params: Any) -> tuple[Array, State]:
        """Draw the first observation and state of an episode."""
        first = _categorical(key, jnp.asarray(self.mdp.start))
        return first, State(time=jnp.int32(0), state=first)

    def step_env(
        self, key: Array, state: State, action: Any, params: Any
    ) -> tuple[Array, State, Array, Array, dict[str, Any]]:
        """Return the next observation and state, the reward, `terminated` and info."""
        obs, time, reward, terminated = finite_dynamics.step(
            self.mdp,
            state.state,
            state.time,
            action,
            draw=lambda probs: _categorical(key, probs) if len(probs) > 1 else 0,
            take=lambda table, *index: jnp.asarray(table)[index],
        )
        return obs, State(time=time, state=obs), reward, terminated, {}

    def observe(self, key: Array, state: State, action: Any, params: Any) -> Array:
        """Return the state's number."""
        return state.state

    def is_terminated(self, state: State, params: Any) -> Array:
        """Return whether the state is terminal."""
        return jnp.asarray(self.mdp.terminal)[state.state]

    def action_space(self, params: Any = None) -> spaces.Discrete:
        """Return the space of the actions' numbers."""
        return spaces.Discrete(self.mdp.num_actions)

    def observation_space(self, params: Any = None) -> spaces.Discrete:
        """Return the space of the states' numbers."""
        return spaces.Discrete(self.mdp.num_states)

    def state_space(self, params: Any) -> spaces.Dict:
        """Return the space of the fields of `State`."""
        time = spaces.Discrete(params.max_steps_in_episode + 1)
        return spaces.Dict({"state": self.observation_space(), "time": time})


def _categorical(key: Array, probs: Array) -> Array:
    return jax.random.choice(key, len(probs), p=probs).astype(jnp.int32)
