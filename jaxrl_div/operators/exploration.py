"""Choosing actions. Random numbers are arguments, so they can be drawn in bulk."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.operators.spelling import below, cumulative, total


@jax.jit
def epsilon_greedy(
    q: Array, epsilon: Array, *, coin: Array, random_action: Array
) -> Array:
    """`random_action` if coin < ε, otherwise argmax(q); ties go to the first.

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


def greedy_actions(q: Array) -> Array:
    """Return whether each action has the greatest value, shape [A].

    XLA may compute `q` twice and round the copies differently, so that no entry equals
    the maximum. The argmax therefore counts in any case.
    """
    first = jax.lax.argmax(q, 0, jnp.int32)
    return (q >= q.max()) | (jnp.arange(len(q), dtype=jnp.int32) == first)


def fair_epsilon_greedy(q: Array, epsilon: Array, *, coin: Array, bits: Array) -> Array:
    """Return an ε-greedy action, with ties broken at random.

    An action whose value is −∞ is illegal, and exploration does not take it.

    Args:
        q: Action values, shape [A].
        epsilon: The probability of exploring, shape [].
        coin: Uniform on [0, 1), shape [].
        bits: A random uint32, shape [].
    """
    candidates = jnp.where(coin < epsilon, q != -jnp.inf, greedy_actions(q))
    counts = cumulative(candidates.astype(jnp.int32))
    passed = (counts <= below(counts[-1], bits)).astype(jnp.int32)
    return total(passed[:-1]).astype(jnp.int32)


@jax.jit
def linear_decay(count: Array, *, start: Array, end: Array, duration: Array) -> Array:
    """start + (end − start) · count / duration, and `end` from count = duration on.

    Every argument has shape [].
    """
    chex.assert_rank([count, start, end, duration], 0)
    falling = start + (end - start) * count / jnp.maximum(duration, 1)
    return jnp.where(count < duration, falling, end)
