"""ε-greedy exploration. Random numbers are arguments, so they can be drawn in bulk."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


@jax.jit
def epsilon_greedy(
    q: Array, epsilon: Array, *, coin: Array, random_action: Array
) -> Array:
    """Return `random_action` if coin < ε, or else argmax(q). Ties go to the first.

    Args:
        q: Action values, shape [A].
        epsilon: The probability of exploring, shape [].
        coin: Uniform on [0, 1), shape [].
        random_action: Uniform on 0 .. A − 1, shape [].

    Returns:
        The action, shape [].
    """
    chex.assert_rank([q, epsilon, coin, random_action], [1, 0, 0, 0])
    greedy = jax.lax.argmax(q, 0, random_action.dtype)
    return jnp.where(coin < epsilon, random_action, greedy)


@jax.jit
def linear_decay(count: Array, *, start: Array, end: Array, duration: Array) -> Array:
    """Return a value that moves linearly from `start` to `end`, and then stays there.

        value = start + (end − start) · min(count / duration, 1)

    Every argument has shape []. With a duration of 0, the value is always `end`.
    """
    chex.assert_rank([count, start, end, duration], 0)
    interpolated = start + (end - start) * count / jnp.maximum(duration, 1)
    return jnp.where(count < duration, interpolated, end)
