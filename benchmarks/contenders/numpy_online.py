"""Linear Q-learning in NumPy, either as a plain loop or vectorised over the runs.

The plain loop draws its random numbers ahead. Neither version records anything.
In both environments every reward is −1, and `features` returns the indices of the
active features. `step` takes one state, and `step_all` takes an array of them.
"""

import math

import numpy as np
from protocol import serve

import jaxrl_div as jd

ALPHA, GAMMA, EPSILON = 0.1, 0.99, 0.1


class Maze:
    """The empty maze, in which a state is the number of a square."""

    actions, limit = 4, 1000

    def __init__(self, features):
        mdp = jd.problem("empty-maze")
        phi = jd.features(mdp, features)
        self.size, self.active = phi.shape[1], phi.indices.reshape(mdp.num_states, -1)
        self.successors, self.terminal = mdp.successors[..., 0], mdp.terminal

    def reset(self, rng, shape):
        return rng.integers(1, len(self.terminal), shape)

    def features(self, state):
        return self.active[state]

    def step(self, state, action):
        state = self.successors[state, action]
        return state, self.terminal[state]

    step_all = step


class MountainCar:
    """MountainCar with 8 tilings of 8 × 8 tiles.

    A state is the complex number position + i · velocity.
    """

    actions, limit, size = 3, 200, 8 * 81
    tilings = np.arange(8)
    offsets = tilings / 8, tilings * 3 % 8 / 8

    def reset(self, rng, shape):
        return rng.uniform(-0.6, -0.4, shape) + 0j

    def features(self, state):
        state = state[:, None] if isinstance(state, np.ndarray) else state
        x = ((state.real + 1.2) * (8 / 1.8) + self.offsets[0]).astype(int)
        v = ((state.imag + 0.07) * (8 / 0.14) + self.offsets[1]).astype(int)
        return self.tilings * 81 + x * 9 + v

    def step(self, state, action):
        v = state.imag + (int(action) - 1) * 0.001 - 0.0025 * math.cos(3 * state.real)
        v = min(max(v, -0.07), 0.07)
        x = min(max(state.real + v, -1.2), 0.6)
        return complex(x, 0 if x == -1.2 else v), x >= 0.5

    def step_all(self, state, action):
        v = state.imag + (action - 1) * 0.001 - 0.0025 * np.cos(3 * state.real)
        v = v.clip(-0.07, 0.07)
        x = (state.real + v).clip(-1.2, 0.6)
        return x + 1j * v * (x > -1.2), x >= 0.5


def train_one(env, rng, steps):
    """Train one run, with a Python loop over its steps."""
    theta = np.zeros((env.size, env.actions))
    state, episode_step = env.reset(rng, None), 0
    active = env.features(state)
    feature_value = 1 / len(active)
    draws = rng.random(steps).tolist(), rng.integers(env.actions, size=steps).tolist()
    for coin, random_action in zip(*draws, strict=True):
        q = theta[active].sum(0)
        action = random_action if coin < EPSILON else q.argmax()
        state, terminated = env.step(state, action)
        next_active, episode_step = env.features(state), episode_step + 1
        next_value = 0 if terminated else GAMMA * theta[next_active].sum(0).max()
        theta[active, action] += (
            ALPHA * feature_value * (feature_value * (next_value - q[action]) - 1)
        )
        if terminated or episode_step == env.limit:
            state, episode_step = env.reset(rng, None), 0
            next_active = env.features(state)
        active = next_active


def train_all(env, rng, steps, seeds):
    """Train all runs together, with their weights stacked in one array."""
    theta, runs = np.zeros((seeds * env.size, env.actions)), np.arange(seeds)
    row_offset = runs[:, None] * env.size
    state, episode_step = env.reset(rng, seeds), np.zeros(seeds, int)
    for _ in range(steps):
        active = env.features(state) + row_offset
        feature_value, q = 1 / active.shape[1], theta.take(active.T, 0).sum(0)
        explores = rng.random(seeds) < EPSILON
        action = np.where(explores, rng.integers(env.actions, size=seeds), q.argmax(1))
        state, terminated = env.step_all(state, action)
        next_value = theta.take((env.features(state) + row_offset).T, 0).sum(0).max(1)
        error = feature_value * (GAMMA * next_value * ~terminated - q[runs, action]) - 1
        theta[active, action[:, None]] += ALPHA * feature_value * error[:, None]
        done = terminated | (episode_step + 1 == env.limit)
        state = np.where(done, env.reset(rng, seeds), state)
        episode_step = np.where(done, 0, episode_step + 1)


def prepare(features, steps, seeds, vectorised):
    """Return a function that trains the runs. There is nothing to compile."""
    env = MountainCar() if features == "tiles" else Maze(features)

    def train():
        rng = np.random.default_rng(0)
        if vectorised:
            train_all(env, rng, steps, seeds)
        else:
            for _ in range(seeds):
                train_one(env, rng, steps)
        return steps * seeds

    return train, float("nan")


serve(prepare)
