"""Online updates of a linear value function, Q = Σᵢ θᵢ φᵢ (Wiering, 2004).

Each function returns the change of one action's weights θ at a step size of 1, shape
[K]. The weights θ and the features φ have shape [K], and the target y has shape [].
"""

import chex
import jax
from jax import Array


@jax.jit
def standard_update(weights: Array, features: Array, target: Array) -> Array:
    """Return the semi-gradient step (y − Q) φᵢ."""
    chex.assert_rank([weights, features, target], [1, 1, 0])
    return semi_gradient_update((weights * features).sum(), features, target)


@jax.jit
def semi_gradient_update(value: Array, features: Array, target: Array) -> Array:
    """Return `standard_update` for a `value` Q that is known already, shape []."""
    chex.assert_rank([value, features, target], [0, 1, 0])
    return (target - value) * features


@jax.jit
def averaging_update(weights: Array, features: Array, target: Array) -> Array:
    """Return (y − θᵢ) φᵢ, which moves each weight toward the target on its own."""
    chex.assert_rank([weights, features, target], [1, 1, 0])
    return (target - weights) * features
