"""ε-greedy exploration with random ties, for values that can be equal or masked."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div._xla import randint_from_bits, unrolled_cumsum, unrolled_sum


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
    counts = unrolled_cumsum(candidates.astype(jnp.int32))
    # Take the candidate of a random rank. Its index is the number of actions before it.
    rank = randint_from_bits(counts[-1], bits)
    is_before = (counts <= rank).astype(jnp.int32)
    return unrolled_sum(is_before[:-1]).astype(jnp.int32)
