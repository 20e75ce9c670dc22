"""Ordinary operations, spelled the way XLA's CPU back end compiles best.

Each gives the values of its plain form.
"""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

# Accelerators would otherwise round the operands to TF32 or bfloat16.
dot = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def once(x: Array) -> Array:
    """`x`, computed once. Infinities become NaN.

    XLA repeats cheap arithmetic inside every loop that uses its result, and ignores
    `optimization_barrier` while doing so. It never repeats a division.
    """
    return x / (x * 0 + 1)


def rows(table: Array, index: Array) -> Array:
    """`table[index]`, for indices known to be in range."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def stack(vectors: Sequence[Array]) -> Array:
    """`jnp.stack(vectors)`. A concatenation turns the loop it is fused into scalar."""
    position = jnp.arange(len(vectors), dtype=jnp.int32)[:, None]
    stacked = vectors[0][None]
    for index, vector in enumerate(vectors[1:], 1):
        stacked = jnp.where(position == index, vector[None], stacked)
    return stacked


def row_sums(matrices: Sequence[Array]) -> tuple[Array, ...]:
    """`m.sum(1)` for each matrix, in one loop that shares their common terms."""
    zeros = (jnp.float32(0),) * len(matrices)
    return lax.reduce(tuple(matrices), zeros, lambda a, b: (*map(lax.add, a, b),), (1,))


def row_dot(a: Array, b: Array) -> Array:
    """`(a * b).sum(1)`. XLA splits a lone long sum into passes, but not a pair."""
    if a.shape[1] % 2:
        return (a * b).sum(1)
    left, right = row_sums(jnp.split(a * b, 2, axis=1))
    return left + right


def extremes(x: Array, *, check: Array) -> tuple[Array, Array, Array]:
    """`x.min()`, `x.max()` and whether `check` is finite, in one loop.

    The first two are unspecified if `x` holds NaN, which makes them much cheaper.
    """

    def combine(a: Sequence[Array], b: Sequence[Array]) -> tuple[Array, ...]:
        low, high = (
            jnp.where(a[0] < b[0], a[0], b[0]),
            jnp.where(a[1] > b[1], a[1], b[1]),
        )
        return low, high, a[2] + b[2]

    neutral = jnp.float32(jnp.inf), jnp.float32(-jnp.inf), jnp.float32(0)
    low, high, zero = lax.reduce((x, x, check * 0), neutral, combine, (0,))
    return low, high, zero == 0
