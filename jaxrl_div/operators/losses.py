"""Losses of one temporal-difference error δ. Each maps shape [] to shape []."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax import Array


@jax.jit
def squared_loss(td_error: Array) -> Array:
    """Return δ², whose gradient is 2δ."""
    chex.assert_rank(td_error, 0)
    return jnp.square(td_error)


@jax.jit
def huber_loss(td_error: Array) -> Array:
    """Return δ²/2 up to |δ| = 1, and |δ| − 1/2 beyond it (Huber, 1964).

    The gradient is δ, clipped to [−1, 1].
    """
    size = jnp.abs(td_error)
    return jnp.where(size > 1, size - 0.5, 0.5 * squared_loss(td_error))


@jax.jit
def clipped_loss(td_error: Array) -> Array:
    """Return min(δ², 1), as in the two-tricks study. Past |δ| = 1 its gradient is 0."""
    return jnp.where(jnp.abs(td_error) > 1, 1.0, squared_loss(td_error))


# The names that the setting `loss` takes.
LOSSES: dict[str, Callable[[Array], Array]] = {
    "mse": squared_loss,
    "huber": huber_loss,
    "clipped": clipped_loss,
}
