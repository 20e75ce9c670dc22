"""One step of a finite MDP, in traced code."""

from typing import Protocol

import numpy as np
from jax import Array

from jaxrl_div._xla import take_constant


class FiniteDynamics(Protocol):
    """The arrays of a `jd.MDP`, in which each state-action pair has K outcomes.

    Read them from the MDP at each use, and do not keep them. Every access gives a fresh
    view, so that JAX converts it to the precision of the code that is being traced.
    """

    @property
    def num_states(self) -> int:
        """The number of states, S."""

    @property
    def num_actions(self) -> int:
        """The number of actions, A."""

    @property
    def successors(self) -> np.ndarray:
        """The next state of each outcome, shape [S, A, K]."""

    @property
    def probabilities(self) -> np.ndarray:
        """The probability of each outcome, shape [S, A, K]."""

    @property
    def rewards(self) -> np.ndarray:
        """The reward of each outcome, shape [S, A, K]."""

    @property
    def terminal(self) -> np.ndarray:
        """The mask of the states that end an episode, shape [S]."""

    @property
    def start(self) -> np.ndarray:
        """The distribution of first states, shape [S]."""


def step(
    mdp: FiniteDynamics, state: Array, action: Array, outcome: Array
) -> tuple[Array, Array, Array]:
    """Return the next state, the reward, and whether the next state is terminal.

    The caller draws `outcome` from `mdp.probabilities[state, action]`, with a random
    stream of its own. Every argument but the MDP, and every result, has shape [].
    """
    next_state = take_constant(mdp.successors, state, action, outcome)
    reward = take_constant(mdp.rewards, state, action, outcome)
    return next_state, reward, take_constant(mdp.terminal, next_state)
