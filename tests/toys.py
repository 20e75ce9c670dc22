"""Tiny environments whose right values are known in closed form."""

import gymnasium
import gymnax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

import jaxrl_div as jd


@struct.dataclass
class Params(environment.EnvParams):
    max_steps_in_episode: int = 5
    reward: float = 1.0


class OneState(environment.Environment):
    """One state and one action, which earns `reward`. Only the time limit ends it."""

    default_params = Params()

    def observe_time(self, time):
        return jnp.ones(1)

    def reset_env(self, key, params):
        return self.observe_time(0), environment.EnvState(time=0)

    def step_env(self, key, state, action, params):
        state = environment.EnvState(time=state.time + 1)
        return self.observe_time(state.time), state, params.reward, False, {}

    def action_space(self, params):
        return spaces.Discrete(1)

    def observation_space(self, params):
        return spaces.Box(0, 100, (1,))


class Counter(OneState):
    """It observes 0, 1, 2, ... within each episode."""

    def observe_time(self, time):
        return jnp.array([time])


class Staircase(Counter):
    """Step t of an episode has reward t, and the step numbered `reward` ends it."""

    default_params = Params(reward=99.0)

    def step_env(self, key, state, action, params):
        obs, state, end, _, _ = super().step_env(key, state, action, params)
        return obs, state, state.time, state.time == end, {}


@struct.dataclass
class LeverParams(environment.EnvParams):
    max_steps_in_episode: int = 10
    prize: float = 1.0


class Lever(OneState):
    """The manual's example, in which action 1 earns `prize` and action 0 nothing."""

    default_params = LeverParams()

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        return self.observe_time(state.time), state, action * params.prize, False, {}

    def action_space(self, params):
        return spaces.Discrete(2)


def from_gymnasium(name, **options):
    """Return one of Gymnasium's tabular environments as a finite MDP."""
    env = gymnasium.make(name, **options).unwrapped
    size = len(env.P)
    P, R = np.zeros((2, size, env.action_space.n, size))
    terminal = np.zeros(size, bool)
    for state, actions in env.P.items():
        for action, outcomes in actions.items():
            for prob, next_state, reward, terminated in outcomes:
                P[state, action, next_state] += prob
                R[state, action, next_state] = reward
                terminal[next_state] |= terminated
    return jd.MDP(P, R, terminal=terminal, start=env.initial_state_distrib)


gymnax.register("Staircase-test", Staircase)
gymnax.register("OneState-test", OneState)
gymnax.register("Counter-test", Counter)
