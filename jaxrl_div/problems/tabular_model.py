"""The interface of a finite MDP, for the modules that `MDP` itself calls."""

from typing import Any, Protocol

import numpy as np


class TabularModel(Protocol):
    """The arrays of a `jd.MDP`, in which each state-action pair has K outcomes.

    In traced code, read an array at each use and do not keep it. Every access gives a
    fresh view, so that JAX converts it to the precision of the code being traced.
    """

    @property
    def num_states(self) -> int:
        """The number of states, S."""

    @property
    def num_actions(self) -> int:
        """The number of actions, A."""

    @property
    def successors(self) -> np.ndarray:
        """The possible next states, shape [S, A, K]."""

    @property
    def probabilities(self) -> np.ndarray:
        """The probability of each successor, shape [S, A, K]."""

    @property
    def transitions(self) -> Any:
        """The same probabilities as a sparse array of shape [S·A, S]."""

    @property
    def rewards(self) -> np.ndarray:
        """The reward that comes with each successor, shape [S, A, K]."""

    @property
    def expected_rewards(self) -> np.ndarray:
        """The mean reward of each state and action, shape [S, A]."""

    @property
    def terminal(self) -> np.ndarray:
        """Whether each state ends an episode, shape [S]."""

    @property
    def start(self) -> np.ndarray:
        """The distribution of an episode's first state, shape [S]."""

    @property
    def layout(self) -> object:
        """The picture of a maze, or None for any other MDP."""

    def describe(self, state: int) -> str:
        """Return the words by which a message names a state."""
