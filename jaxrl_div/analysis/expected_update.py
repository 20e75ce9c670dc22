"""The expected update of a linear algorithm, as matrices: x ← x + b − A x."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.linear.moments import Moments
from jaxrl_div.learners.linear.settings import LinearSettings
from jaxrl_div.problems import solving
from jaxrl_div.problems.mdp import MDP

MAX_WEIGHTS = 4096
RANK_TOLERANCE = 1e-11  # An eigenvalue under this share of the largest counts as 0.
SHIFT = 1e-8  # the distance from the eigenvalue 1 at which inverse iteration solves


def stationary_distribution(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """Return the long-run share of steps in each state [S], over many episodes."""
    terminal, start = sparse.csr_array(1.0 * mdp.terminal[:, None]), mdp.start[None]
    # Episodes restart through one more state, which keeps the matrix sparse.
    chain = sparse.block_array(
        [[solving.transition_matrix(mdp, policy), terminal], [start, None]]
    )
    # Inverse iteration from the start suits periodic and reducible chains too.
    solve = linalg.factorized(
        (sparse.eye_array(chain.shape[0]) - (1 - SHIFT) * chain.T).tocsc()
    )
    visits = np.append(mdp.start, 0)
    for _ in range(4):
        visits = solve(visits) * SHIFT
    negligible = visits[:-1] < 1e-20 * visits.max()
    visits = np.where(mdp.terminal | negligible, 0, visits[:-1])
    return visits / visits.sum()


@dataclass(frozen=True)
class ExpectedUpdate:
    """The expected update of the algorithm in `settings`, with these moments.

    The vector x holds the flattened weights, and then any secondary weights.
    """

    settings: LinearSettings
    moments: Moments

    def __post_init__(self) -> None:
        num_weights = self.moments.features.shape[1]
        if num_weights > MAX_WEIGHTS:
            raise StudyError(
                f"the update has {num_weights:,} weights, and jd.stability takes at "
                f"most {MAX_WEIGHTS:,}."
            )

    @cached_property
    def basis(self) -> sparse.csr_array | np.ndarray:
        """Orthonormal columns that span the directions in which x can move."""
        grams = self.settings.definition.update_grams(self.moments)
        bases = [_range_basis(gram) for gram in grams]
        if len(bases) == 1:
            return bases[0]
        return sparse.block_diag([sparse.csr_array(basis) for basis in bases], "csr")

    @property
    def period(self) -> int:
        """The number of updates between target updates: 1 with no target network."""
        return self.settings.target_period if self.settings.has_target_network else 1

    def matrices(self, gamma: float) -> tuple[np.ndarray, np.ndarray]:
        """Return A and b of one update, at this discount."""
        return self.settings.definition.matrices(
            self.moments,
            gamma=gamma,
            alpha=self.settings.learning_rate,
            beta=self.settings.correction_rate,
        )

    def decay(self, gamma: float) -> np.ndarray:
        """Return I − M in `basis`, where M is the linear map of one whole period."""
        A, _ = self.matrices(gamma)
        return self._period_sum @ (self.basis.T @ A @ self.basis)

    @cached_property
    def _period_sum(self) -> sparse.dia_array | np.ndarray:
        """Σₖ (I − α E[φφᵀ])ᵏ over a period: how far updates to a fixed target get."""
        period = self.period
        if period == 1:
            return sparse.eye_array(self.basis.shape[1])
        gram = self.basis.T @ self.moments.phi_phi @ self.basis
        rates, vectors = np.linalg.eigh(self.settings.learning_rate * gram)
        # Each eigenvalue λ has the geometric sum (1 − (1 − λ)ⁿ) / λ. The numerator is
        # computed in two ways: to keep the digits of a small λ, and not to overflow.
        with np.errstate(all="ignore"):
            below_one = -np.expm1(period * np.log1p(-rates))
            log_power = np.minimum(period * np.log(abs(1 - rates)), 300)
            from_one = 1 - (-1) ** period * np.exp(log_power)
            numerators = np.where(rates < 1, below_one, from_one)
            sums = np.where(rates == 0, period, numerators / rates)
        return vectors * sums @ vectors.T


def _range_basis(gram: np.ndarray) -> sparse.csr_array | np.ndarray:
    """Return a basis of a Gram matrix's range. A diagonal one gets coordinate axes."""
    diagonal = gram.diagonal()
    if np.count_nonzero(gram) == np.count_nonzero(diagonal):
        return sparse.eye_array(len(gram), format="csr")[:, diagonal > 0]
    eigenvalues, vectors = np.linalg.eigh(gram)
    return vectors[:, eigenvalues > RANK_TOLERANCE * eigenvalues.max()]
