"""A finite MDP as a gymnax environment."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jaxrl_div.problems.mdp import MDP


@struct.dataclass
class State(environment.EnvState):
    state: Array  # []


class GymnaxMDP(environment.Environment):
    def __init__(self, mdp: MDP, max_steps_in_episode: int) -> None:
        self.mdp, self._limit = mdp, max_steps_in_episode

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=self._limit)

    @property
    def num_actions(self) -> int:
        return self.mdp.num_actions

    def reset_env(self, key: Array, params: Any) -> tuple[Array, State]:
        first = _choose(key, jnp.asarray(self.mdp.start))
        return first, State(time=jnp.int32(0), state=first)

    def step_env(
        self, key: Array, state: State, action: Any, params: Any
    ) -> tuple[Array, State, Array, Array, dict[str, Any]]:
        successors, chances, rewards = (
            jnp.asarray(table)[state.state, action]
            for table in (self.mdp.successors, self.mdp.probabilities, self.mdp.rewards)
        )
        outcome = _choose(key, chances) if len(chances) > 1 else 0
        after = State(time=state.time + 1, state=successors[outcome])
        ended = self.is_terminated(after, params)
        return after.state, after, rewards[outcome], ended, {}

    def observe(self, key: Array, state: State, action: Any, params: Any) -> Array:
        return state.state

    def is_terminated(self, state: State, params: Any) -> Array:
        return jnp.asarray(self.mdp.terminal)[state.state]

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.mdp.num_actions)

    def observation_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.mdp.num_states)

    def state_space(self, params: Any) -> spaces.Dict:
        time = spaces.Discrete(params.max_steps_in_episode + 1)
        return spaces.Dict({"state": self.observation_space(), "time": time})


def _choose(key: Array, chances: Array) -> Array:
    return jax.random.choice(key, len(chances), p=chances).astype(jnp.int32)
