"""The expected update of a linear method, as matrices: x ← x + b − A x."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.linear.settings import ACTION_VALUES, GRADIENT, LinearSettings
from jaxrl_div.problems import solving
from jaxrl_div.problems.mdp import MDP

MAX_WEIGHTS = 4096
DEPENDENT = 1e-11  # an eigenvalue of ΦᵀDΦ this far below the largest counts as 0


def visits(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """The long-run share of steps in each state, as episodes follow one another."""
    ends, start = sparse.csr_array(1.0 * mdp.terminal[:, None]), mdp.start[None]
    # Episodes restart through one more state, which keeps the matrix sparse.
    moves = sparse.block_array([[solving.chain(mdp, policy), ends], [start, None]])
    # Inverse iteration, from the start: it suits periodic and reducible chains too.
    solve = linalg.factorized(
        (sparse.eye_array(moves.shape[0]) - (1 - 1e-8) * moves.T).tocsc()
    )
    shares = np.append(mdp.start, 0)
    for _ in range(4):
        shares = solve(shares) * 1e-8
    shares = np.where(
        mdp.terminal | (shares[:-1] < 1e-20 * shares.max()), 0, shares[:-1]
    )
    return shares / shares.sum()


@dataclass(frozen=True)
class ExpectedUpdate:
    """Its rows are states, or state-action pairs for the methods with action values."""

    settings: LinearSettings
    features: sparse.csr_array  # X: [rows, weights]
    following: sparse.csr_array  # the expected X of what each row bootstraps from
    rewards: np.ndarray  # [rows]
    shares: np.ndarray  # [rows], the diagonal of D

    @classmethod
    def of(
        cls,
        settings: LinearSettings,
        features: sparse.csr_array,
        target: np.ndarray,
        behaviour: np.ndarray,
        shares: np.ndarray,
    ) -> "ExpectedUpdate":
        mdp = settings.mdp
        features = sparse.diags_array(1.0 * ~mdp.terminal) @ features
        choose, rewards = solving.choices(target), mdp.expected_rewards.ravel()
        if settings.algorithm in ACTION_VALUES:
            features = sparse.kron(features, sparse.eye_array(mdp.num_actions), "csr")
            following = mdp.transitions @ (choose @ features)
            shares = (shares[:, None] * behaviour).ravel()
        else:
            following, rewards = choose @ mdp.transitions @ features, choose @ rewards
        if settings.algorithm == "monte-carlo":
            following = 0 * following
            rewards = solving.state_values(mdp, settings.gamma, target)
        if features.shape[1] > MAX_WEIGHTS:
            raise StudyError(
                f"the update has {features.shape[1]:,} weights, and jd.stability takes "
                f"at most {MAX_WEIGHTS:,}."
            )
        return cls(settings, features, following, rewards, shares)

    def _moment(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        return (left.T @ sparse.diags_array(self.shares) @ right).toarray()

    @cached_property
    def _moments(self) -> tuple[np.ndarray, ...]:
        """XᵀDX, XᵀDX′ and X′ᵀDX′. Averaging pulls on each weight by itself."""
        here, there = self.features, self.following
        own = self._moment(here, here)
        if self.settings.averaging:
            own = np.diag(here.T @ self.shares)
        return own, self._moment(here, there), self._moment(there, there)

    @cached_property
    def basis(self) -> sparse.csr_array | np.ndarray:
        """Orthonormal columns for the directions in which x can move at all."""
        own, _, onward = self._moments
        moved = _span(own + onward if self.settings.algorithm in GRADIENT else own)
        if self.settings.algorithm == "tdc":
            return sparse.block_diag([sparse.csr_array(moved), _span(own)], "csr")
        return moved

    def system(self, gamma: float) -> tuple[np.ndarray, np.ndarray]:
        """A and b of one update. TDC's second weights follow the first in x."""
        settings, (own, cross, onward) = self.settings, self._moments
        alpha, beta = settings.learning_rate, settings.correction_rate
        A, b = own - gamma * cross, self.features.T @ (self.shares * self.rewards)
        if settings.algorithm == "residual-gradient":
            A = A - gamma * cross.T + gamma**2 * onward
            b = b - gamma * self.following.T @ (self.shares * self.rewards)
        if settings.algorithm == "tdc":
            A = np.block([[alpha * A, alpha * gamma * cross.T], [beta * A, beta * own]])
            return A, np.append(alpha * b, beta * b)
        return alpha * A, alpha * b

    def decay(self, gamma: float) -> np.ndarray:
        """I minus the map of one period between copies of the target, in `basis`."""
        return self._held @ (self.basis.T @ self.system(gamma)[0] @ self.basis)

    @property
    def period(self) -> int:
        return self.settings.target_period if self.settings.has_target_network else 1

    @cached_property
    def _held(self) -> sparse.dia_array | np.ndarray:
        """Σ (I − αXᵀDX)ᵏ over a period: how far updates toward a frozen target get."""
        if self.period == 1:
            return sparse.eye_array(self.basis.shape[1])
        own = self.basis.T @ self._moments[0] @ self.basis
        rates, vectors = np.linalg.eigh(self.settings.learning_rate * own)
        with np.errstate(all="ignore"):
            left = self.period * np.log(abs(1 - rates))
            small = -np.expm1(self.period * np.log1p(-rates))
            large = 1 - (-1) ** self.period * np.exp(np.minimum(left, 300))
            sums = np.where(
                rates == 0, self.period, np.where(rates < 1, small, large) / rates
            )
        return vectors * sums @ vectors.T


def _span(gram: np.ndarray) -> sparse.csr_array | np.ndarray:
    """A basis for a Gram matrix's range: of plain coordinates, where those will do."""
    diagonal = gram.diagonal()
    if np.count_nonzero(gram) == np.count_nonzero(diagonal):
        return sparse.eye_array(len(gram), format="csr")[:, diagonal > 0]
    sizes, vectors = np.linalg.eigh(gram)
    return vectors[:, sizes > DEPENDENT * sizes.max()]
