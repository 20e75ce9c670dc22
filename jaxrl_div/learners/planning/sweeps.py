"""A sweep of sample-based value iteration (Wiering, 2004): weights fitted to targets y.

Both updates need y only as Φᵀy, summed over the samples. Each function takes the
features Φ, sparse and of shape [S, F], and that sum as a matrix, from `summing`. It
returns a pure function from the weights and Φᵀy, each [F, ...], to new weights. A
feature that no sample activates keeps its value.
"""

from collections.abc import Callable

import numpy as np
from jax import Array
from scipy import sparse

from jaxrl_div.learners.finite.products import lower_solve, product

Sweep = Callable[[Array, Array], Array]


def summing(features: sparse.csr_array, samples: np.ndarray) -> sparse.csr_array:
    """Φᵀ, with each state counted as often as it is a sample."""
    return sparse.csr_array(features.T @ sparse.diags_array(samples))


def overlap(features: sparse.csr_array) -> bool:
    """Whether any state has two features."""
    return np.diff(features.indptr).max() > 1


def standard_sweep(features: sparse.csr_array, sums: sparse.csr_array) -> Sweep:
    """θᵢ = Σₛ φᵢ (y − Q₋ᵢ) / Σₛ φᵢ², in index order, each seeing those before it.

    With G = ΦᵀΦ, that is θ ← tril(G)⁻¹ (Φᵀy − triu(G, 1) θ).
    """
    if not overlap(features):  # G is diagonal, and is never formed
        return _independent(sums.multiply(features.T).sum(1))
    gram = sums @ features
    idle = sparse.diags_array(1.0 * (gram.diagonal() == 0))
    solve = lower_solve(sparse.tril(gram) + idle)
    later = product(sparse.triu(gram, 1) - idle)
    return lambda weights, summed: solve(summed - later(weights))


def averaging_sweep(features: sparse.csr_array, sums: sparse.csr_array) -> Sweep:
    """θᵢ = Σₛ φᵢ y / Σₛ φᵢ, for features that are not negative."""
    return _independent(sums.sum(1))


def _independent(totals: np.ndarray) -> Sweep:
    idle = totals == 0
    scale = product(sparse.diags_array(1 / np.where(idle, 1, totals)))
    if not idle.any():
        return lambda weights, summed: scale(summed)
    keep = product(sparse.diags_array(1.0 * idle))
    return lambda weights, summed: scale(summed) + keep(weights)
