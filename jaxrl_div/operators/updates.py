"""Online updates of a linear value function, Q = Σᵢ θᵢ φᵢ (Wiering, 2004).

Each takes the weights θ and features φ of one action, shape [K], and the target y,
shape []. It returns the change of θ at a step size of 1, shape [K].
"""

import chex
import jax
from jax import Array

from jaxrl_div._xla import unrolled_sum


@jax.jit
def standard_update(weights: Array, features: Array, target: Array) -> Array:
    """(y − Q) φᵢ: the semi-gradient step."""
    chex.assert_rank([weights, features, target], [1, 1, 0])
    return (target - unrolled_sum(weights * features)) * features


@jax.jit
def averaging_update(weights: Array, features: Array, target: Array) -> Array:
    """(y − θᵢ) φᵢ: each weight moves toward the target on its own."""
    chex.assert_rank([weights, features, target], [1, 1, 0])
    return (target - weights) * features
