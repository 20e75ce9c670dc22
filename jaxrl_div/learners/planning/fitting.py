"""Fit linear weights to the targets y of one sweep (Wiering, 2004).

Both updates need y only as Φᵀy, summed over the samples. Each function takes the sparse
features Φ [S, F], and the matrix `sample_sums` [F, S] that forms this sum. It returns a
pure function from the weights and Φᵀy, each of shape [F, ...], to the new weights. A
feature that no sample activates keeps its weight.
"""

from collections.abc import Callable

import numpy as np
from jax import Array
from scipy import sparse

from jaxrl_div.learners.finite.products import lower_solve, product

Fit = Callable[[Array, Array], Array]


def sum_over_samples(
    features: sparse.csr_array, sample_counts: np.ndarray
) -> sparse.csr_array:
    """Return Φᵀ, with each state counted as often as it is a sample."""
    return sparse.csr_array(features.T @ sparse.diags_array(sample_counts))


def features_overlap(features: sparse.csr_array) -> bool:
    """Return whether any state has more than one active feature."""
    return np.diff(features.indptr).max() > 1


def standard_fit(features: sparse.csr_array, sample_sums: sparse.csr_array) -> Fit:
    """Return the standard update, θᵢ = Σₛ φᵢ (y − Q₋ᵢ) / Σₛ φᵢ².

    Q₋ᵢ is Q without the term of feature i. Features go in index order, and each sees
    the new weights of those before it. With G = ΦᵀΦ, that is one Gauss-Seidel pass:

        θ ← tril(G)⁻¹ (Φᵀy − triu(G, 1) θ)
    """
    if not features_overlap(features):  # G is diagonal, and is never formed.
        return _divide_by(sample_sums.multiply(features.T).sum(1))
    gram = sample_sums @ features
    unused = sparse.diags_array(1.0 * (gram.diagonal() == 0))
    solve = lower_solve(sparse.tril(gram) + unused)
    upper = product(sparse.triu(gram, 1) - unused)
    return lambda weights, target_sums: solve(target_sums - upper(weights))


def averaging_fit(features: sparse.csr_array, sample_sums: sparse.csr_array) -> Fit:
    """Return the averaging update, θᵢ = Σₛ φᵢ y / Σₛ φᵢ. No φᵢ may be negative."""
    return _divide_by(sample_sums.sum(1))


def _divide_by(totals: np.ndarray) -> Fit:
    """Return the fit θᵢ = (Φᵀy)ᵢ / totalᵢ, which keeps θᵢ where the total is 0."""
    unused = totals == 0
    divide = product(sparse.diags_array(1 / np.where(unused, 1, totals)))
    if not unused.any():
        return lambda weights, target_sums: divide(target_sums)
    keep = product(sparse.diags_array(1.0 * unused))
    return lambda weights, target_sums: divide(target_sums) + keep(weights)
