"""One sweep of fitted Q-value iteration on a finite MDP."""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from jaxrl_div._xla import fast_maximum, materialize, run_if, runs_last
from jaxrl_div.learners.finite.backups import expected_backup
from jaxrl_div.learners.finite.products import product
from jaxrl_div.learners.planning import fitting
from jaxrl_div.learners.planning.config import Structure

MAX_UNROLLED_ACTIONS = 16


class ValueIteration(NamedTuple):
    """The pure functions of one run.

    Attributes:
        q_values: Takes the weights [F, A], and returns Q [S, A].
        values: Takes the weights, and returns V [S], which is 0 in terminal states.
        sweep: Takes the weights, whether to sweep at all, γ, and whether to average. It
            returns the new weights, max|V| before the sweep, and max|ΔQ|.
    """

    q_values: Callable[[Array], Array]
    values: Callable[[Array], Array]
    sweep: Callable[[Array, Array, Array, Array], tuple[Array, Array, Array]]


@lru_cache(8)
def build(structure: Structure) -> ValueIteration:
    """Return a structure's functions. Inside them, runs are on every last axis."""
    mdp, features = structure.mdp, structure.features.values
    overlap = fitting.features_overlap(features)
    sample_sums = fitting.sum_over_samples(features, np.frombuffer(structure.samples))
    standard_fit = fitting.standard_fit(features, sample_sums)
    averaging_fit = fitting.averaging_fit(features, sample_sums)
    q_values = product(features)
    # Φᵀy = Φᵀr + γ (ΦᵀP) V, which never forms the targets of all states and actions.
    by_action = sparse.kron(sample_sums, sparse.eye_array(mdp.num_actions), "csr")
    sum_targets = expected_backup(
        (by_action @ mdp.transitions).sorted_indices(),
        sample_sums @ mdp.expected_rewards,
    )

    def max_over_actions(weights: Array, function: Callable[[Array], Array]) -> Array:
        """Return `function(Q).max(1)`. Action by action, it is one vectorised pass."""
        if mdp.num_actions > MAX_UNROLLED_ACTIONS:
            return function(q_values(weights)).max(1)
        columns = jnp.unstack(materialize(weights) if overlap else weights, axis=1)
        return reduce(fast_maximum, (function(q_values(column)) for column in columns))

    def values(weights: Array) -> Array:
        best = max_over_actions(weights, lambda q: q)
        return materialize(jnp.where(mdp.terminal[:, None], 0, best))

    def sweep(
        weights: Array, active: Array, gamma: Array, averaging: Array
    ) -> tuple[Array, Array, Array]:
        v = values(weights)
        target_sums = sum_targets(v, gamma)

        def choose_fit(averaged: Array) -> Array:
            return jnp.where(averaging, averaged, standard_fit(weights, target_sums))

        averaged = averaging_fit(weights, target_sums)
        if overlap:
            fitted = run_if(~averaging.all(), choose_fit, averaged)
        else:  # The standard fit then costs less than skipping it would.
            fitted = choose_fit(averaged)
        fitted = jnp.where(active, fitted, weights)
        return fitted, abs(v).max(0), max_over_actions(fitted - weights, abs).max(0)

    return ValueIteration(q_values, runs_last(values), runs_last(sweep))
