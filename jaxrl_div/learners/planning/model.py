"""A sweep over a finite MDP, and measures of its values, for many runs at once."""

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
from jaxrl_div.learners.planning import sweeps
from jaxrl_div.learners.planning.config import Structure

FEW_ACTIONS = 16


class Model(NamedTuple):
    """Pure functions for one run. Under `vmap` they put runs on the last axis."""

    #: (weights) -> Q.
    q_values: Callable[[Array], Array]
    #: (weights) -> V.
    values: Callable[[Array], Array]
    #: (weights, whether to sweep, γ, averaging) -> new weights, old max|V|, max|ΔQ|.
    sweep: Callable[[Array, Array, Array, Array], tuple[Array, Array, Array]]


@lru_cache(8)
def build(structure: Structure) -> Model:
    mdp, features = structure.mdp, structure.features.values
    sums = sweeps.summing(features, np.frombuffer(structure.samples))
    standard = sweeps.standard_sweep(features, sums)
    averaged = sweeps.averaging_sweep(features, sums)
    q_values = product(features)
    # Φᵀy = Φᵀr + γ (ΦᵀP) V, which never forms the targets of all states and actions.
    by_action = sparse.kron(sums, sparse.eye_array(mdp.num_actions), "csr")
    summed_targets = expected_backup(
        (by_action @ mdp.transitions).sorted_indices(), sums @ mdp.expected_rewards
    )

    def largest(weights: Array, of: Callable[[Array], Array]) -> Array:
        """`of(Q).max(1)`. Taken action by action, it is one vectorised pass."""
        if mdp.num_actions > FEW_ACTIONS:
            return of(q_values(weights)).max(1)
        columns = jnp.unstack(
            materialize(weights) if sweeps.overlap(features) else weights, axis=1
        )
        return reduce(fast_maximum, (of(q_values(column)) for column in columns))

    def values(weights: Array) -> Array:
        return materialize(
            jnp.where(mdp.terminal[:, None], 0, largest(weights, lambda q: q))
        )

    def sweep(
        weights: Array, going: Array, gamma: Array, averaging: Array
    ) -> tuple[Array, Array, Array]:
        v = values(weights)
        summed = summed_targets(v, gamma)

        def with_standard(swept: Array) -> Array:
            return jnp.where(averaging, swept, standard(weights, summed))

        swept = averaged(weights, summed)
        if sweeps.overlap(features):  # else it costs less than skipping it would
            swept = run_if(~averaging.all(), with_standard, swept)
        else:
            swept = with_standard(swept)
        swept = jnp.where(going, swept, weights)
        return swept, abs(v).max(0), largest(swept - weights, abs).max(0)

    return Model(q_values, runs_last(values), runs_last(sweep))
