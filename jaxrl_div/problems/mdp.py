"""A finite Markov decision process, checked when it is made."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_div.problems import arrays

if TYPE_CHECKING:
    from jaxrl_div.problems.gymnax_adapter import FiniteEnv


@dataclass(frozen=True)
class Layout:
    """The picture of a maze. The cells that are not blocked are its states, by row."""

    rows: tuple[str, ...]
    walls: tuple[tuple[tuple[int, int], tuple[int, int]], ...] = ()  # pairs of (x, y)

    @cached_property
    def cells(self) -> np.ndarray:
        """The character of each cell, shape [height, width]."""
        return np.array([list(row) for row in self.rows])


class _FreshView:
    """An array attribute that gives a new view of the same numbers at each access.

    JAX remembers its conversion of a NumPy array by the array's identity, whatever the
    precision was. So an array that DQN or the user had traced in float32 would reach
    the linear learners, which compute in float64, as float32.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, mdp: object, array: np.ndarray) -> None:
        array.flags.writeable = False
        vars(mdp)[self._name] = array

    def __get__(self, mdp: object, owner: type | None = None) -> np.ndarray:
        if mdp is None:
            raise AttributeError(self._name)
        return vars(mdp)[self._name].view()


class MDP:
    """A finite MDP with S states and A actions.

    It is stored sparsely, as the K possible successors of each state and action.

    Args:
        P: Transition probabilities, shape [S, A, S]. A terminal state's may be zero.
        R: Rewards, shape [S, A], or P's shape if they depend on the next state.
        terminal: The states that end an episode and are worth 0: their numbers, or a
            boolean mask.
        start: The first state of an episode, or a distribution over states. The default
            is uniform over those that are not terminal.
        coordinates: Where each state lies, shape [S] or [S, D]. Features are functions
            of these. The default is the state's number.
        successors: For a large, sparse MDP: the next states, shape [S, A, K]. P then
            has that shape, and holds the probability of each.
        name: Its label in a study.

    Raises:
        StudyError: If an array is wrong. The message names the entry at fault.
    """

    layout: Layout | None = None
    successors = _FreshView()  # [S, A, K]
    probabilities = _FreshView()  # [S, A, K]
    rewards = _FreshView()  # [S, A, K]
    expected_rewards = _FreshView()  # [S, A]
    terminal = _FreshView()  # [S]
    start = _FreshView()  # [S]
    coordinates = _FreshView()  # [S, D]

    def __init__(
        self,
        P: ArrayLike,
        R: ArrayLike,
        *,
        terminal: ArrayLike = (),
        start: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        successors: ArrayLike | None = None,
        name: str = "",
    ) -> None:
        next_states, probs, rewards = arrays.as_dynamics(P, R, successors)
        num_states = len(probs)
        self.terminal = arrays.as_terminal_mask(terminal, num_states)
        self.start = arrays.as_start_distribution(start, self.terminal)
        self.coordinates = arrays.as_coordinates(coordinates, num_states)
        self.successors, self.probabilities, self.rewards = arrays.compact_dynamics(
            next_states, probs, rewards, self.terminal
        )
        self.expected_rewards = (self.probabilities * self.rewards).sum(2)
        self.name = name

    @property
    def num_states(self) -> int:
        """The number of states, S, which includes the terminal ones."""
        return self.successors.shape[0]

    @property
    def num_actions(self) -> int:
        """The number of actions, A."""
        return self.successors.shape[1]

    @cached_property
    def reward_unit(self) -> float:
        """The scale of tolerances: the largest |reward| if it is in (0, 1), else 1."""
        return min(float(abs(self.rewards).max()), 1.0) or 1.0

    @cached_property
    def transitions(self) -> Any:
        """The transition probabilities as a SciPy sparse array of shape [S·A, S]."""
        from scipy import sparse

        num_states, num_actions, num_successors = self.successors.shape
        pairs = np.arange(num_states * num_actions).repeat(num_successors)
        entries = self.probabilities.ravel(), (pairs, self.successors.ravel())
        matrix = sparse.csr_array(entries, (num_states * num_actions, num_states))
        matrix.eliminate_zeros()
        return matrix

    def q_star(self, gamma: float) -> np.ndarray:
        """Return the optimal action values, shape [S, A]. A terminal state's are 0."""
        from jaxrl_div.problems.solving import action_values

        return action_values(self, gamma)

    def to_gymnax(self, max_steps_in_episode: int = 1000) -> "FiniteEnv":
        """Return a gymnax environment whose observation is the state's number."""
        from jaxrl_div.problems.gymnax_adapter import FiniteEnv

        return FiniteEnv(self, max_steps_in_episode)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arguments that rebuild this MDP, as its `.npz` file has them."""
        return {
            "P": self.probabilities,
            "R": self.rewards,
            "successors": self.successors,
            "terminal": self.terminal,
            "start": self.start,
            "coordinates": self.coordinates,
        }

    def describe(self, state: int) -> str:
        """Return the words by which a message names a state."""
        if self.layout is None:
            return f"state {state}"
        x, y = self.coordinates[state].astype(int)
        return f"the cell at x = {x}, y = {y}"

    @cached_property
    def digest(self) -> str:
        """A hash of the contents, which ignores the MDP's name and source."""
        sha = hashlib.sha256(repr((self.successors.shape, self.layout)).encode())
        for array in self.to_arrays().values():
            sha.update(array.tobytes())
        return sha.hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MDP) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<MDP of {self.num_states:,} states and {self.num_actions:,} actions>"
