"""Ordinary operations, spelled the way XLA compiles best.

Each gives the values of its plain form. Unless it says otherwise, it is tuned for CPUs.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

SHORT = 8

# Accelerators would otherwise round the operands to TF32 or bfloat16.
dot = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def materialize(x: Array) -> Array:
    """`x`, computed once. Infinities become NaN.

    XLA repeats cheap arithmetic inside every loop that uses its result, and ignores
    `optimization_barrier` while doing so. It never repeats a division.
    """
    return x / (x * 0 + 1)


@jax.custom_vjp
def materialize_with_grad(x: Array) -> Array:
    """`once`, for a value that is differentiated: its gradient is computed once too."""
    return materialize(x)


materialize_with_grad.defvjp(
    lambda x: (materialize(x), None), lambda _, gradient: (materialize(gradient),)
)


def barrier(tree: Any) -> Any:
    """`tree`, which an accelerator computes here, and not again in later kernels."""
    return lax.platform_dependent(
        tree, cpu=lambda tree: tree, default=lax.optimization_barrier
    )


def take_unchecked(table: ArrayLike, index: Any) -> Array:
    """`table[index]`, for indices known to be in range."""
    entries = jnp.asarray(table).at[index]
    return entries.get(mode="promise_in_bounds", wrap_negative_indices=False)


def stack_by_select(vectors: Sequence[Array]) -> Array:
    """`jnp.stack(vectors)`. A concatenation turns the loop it is fused into scalar."""
    position = jnp.arange(len(vectors), dtype=jnp.int32)[:, None]
    stacked = vectors[0][None]
    for index, vector in enumerate(vectors[1:], 1):
        stacked = jnp.where(position == index, vector[None], stacked)
    return stacked


def extremes_and_means(x: Array, y: Array) -> tuple[Array, ...]:
    """`x.min()`, `x.max()`, `x.mean()` and `y.mean()`, in one loop.

    The first two are unspecified if `x` holds NaN, which makes them much cheaper. The
    means are finite if all entries are.
    """

    def combine(a: Sequence[Array], b: Sequence[Array]) -> tuple[Array, ...]:
        least = jnp.where(a[0] < b[0], a[0], b[0])
        return least, fast_maximum(a[1], b[1]), a[2] + b[2], a[3] + b[3]

    neutral = tuple(map(jnp.float32, (jnp.inf, -jnp.inf, 0, 0)))
    share = 1 / len(x)
    return lax.reduce((x, x, x * share, y * share), neutral, combine, (0,))


def nth_largest(x: Array, n: int) -> Array:
    """`jnp.sort(x)[..., -n]`, for float32 with no NaN and a small n.

    A sort or `lax.top_k` would keep the loop around it from being fused. The numbers
    are compared as integers of the same order, since only those reductions vectorise.
    """

    def reordered(bits: Array) -> Array:
        return bits ^ ((bits >> 31) & 0x7FFFFFFF)  # it is its own inverse

    def combine(a: Sequence[Array], b: Sequence[Array]) -> tuple[Array, Array]:
        return a[0] + b[0], lax.max(a[1], b[1])

    keys, limits = (
        reordered(lax.bitcast_convert_type(x, jnp.int32)),
        jnp.iinfo(jnp.int32),
    )
    neutral = jnp.int32(0), jnp.int32(limits.min)

    def lowered(_: Array, level: Array) -> Array:
        """Go down to the next value, unless n values are at this level or above."""
        above = keys >= level[..., None]
        terms = above.astype(jnp.int32), jnp.where(above, neutral[1], keys)
        count, next_value = lax.reduce(terms, neutral, combine, (x.ndim - 1,))
        return jnp.where(count >= n, level, next_value)

    found = lax.fori_loop(0, n, lowered, jnp.full(x.shape[:-1], limits.max, jnp.int32))
    return lax.bitcast_convert_type(reordered(found), jnp.float32)


def randint_from_bits(n: Array | int, bits: Array) -> Array:
    """⌊n · bits / 2³²⌋: uniform on 0 .. n − 1 to within 2⁻³², with no division.

    It multiplies by halves, since JAX 0.10 cannot shard `lax.mulhi`.
    """
    scale = jnp.asarray(n, jnp.uint32)
    (a, b), (c, d) = ((x >> 16, x & 0xFFFF) for x in (bits, scale))
    one = a * d + (b * d >> 16)
    other = b * c + (one & 0xFFFF)
    return (a * c + (one >> 16) + (other >> 16)).astype(jnp.int32)


@custom_vmap
def add_at(table: Array, index: Array, column: Array, values: Array) -> Array:
    """`table.at[index, column].add(values)`. A scatter would keep a loop unfused."""

    def add(k: Array, table: Array) -> Array:
        at, plain = (index[k], column), {"allow_negative_indices": False}
        total = lax.dynamic_slice(table, at, (1, 1), **plain) + values[k]
        return lax.dynamic_update_slice(table, total, at, **plain)

    return lax.fori_loop(0, len(index), add, table, unroll=len(index) <= SHORT)


@add_at.def_vmap
def _add_at_once(
    count: int, batched: Sequence[bool], *args: Array
) -> tuple[Array, bool]:
    return _scatter("add", batched)(*args), True


@custom_vmap
def set_at(table: Array, index: Array, column: Array, values: Array) -> Array:
    """`table.at[index, column].set(values)`, for places known to be in range."""

    def put(k: Array, table: Array) -> Array:
        entry, row, place = (take_unchecked(x, k) for x in (values, index, column))
        return lax.dynamic_update_slice(
            table, entry[None, None], (row, place), allow_negative_indices=False
        )

    return lax.platform_dependent(
        cpu=lambda: lax.fori_loop(0, len(index), put, table),
        default=lambda: table.at[index, column].set(values),
    )


@set_at.def_vmap
def _set_at_once(
    count: int, batched: Sequence[bool], *args: Array
) -> tuple[Array, bool]:
    return _scatter("set", batched)(*args), True


def _scatter(how: str, batched: Sequence[bool]) -> Callable[..., Array]:
    def one(table: Array, index: Array, column: Array, values: Array) -> Array:
        return getattr(table.at[index, column], how)(values)

    return jax.vmap(one, [0 if has else None for has in batched])


def uniform_from_bits(bits: Array) -> Array:
    """Uniform on [0, 1), from random uint32, in single precision."""
    return (bits >> 8).astype(jnp.float32) * 2**-24


def uniform64_from_bits(bits: Array) -> Array:
    """Uniform on (0, 1), from random uint32, in double precision."""
    return (bits.astype(float) + 0.5) * 2**-32


def categorical_from_bits(cumulative: Array, bits: Array) -> Array:
    """An index drawn from cumulative probabilities, shape [K]."""
    return unrolled_sum(
        (cumulative[:-1] < uniform64_from_bits(bits)).astype(jnp.int32)
    ).astype(jnp.int32)


def unrolled_sum(x: Array) -> Array:
    """`x.sum(0)`. A short sum is written out, since a loop would cost more than it."""
    return reduce(jnp.add, x) if 0 < len(x) <= SHORT else x.sum(0)


def unrolled_cumsum(x: Array) -> Array:
    """`x.cumsum(0)`, written out if it is short, as `total` is."""
    if len(x) > SHORT:
        return x.cumsum(0)
    sums = [x[0]]
    for term in x[1:]:
        sums.append(sums[-1] + term)
    return jnp.stack(sums)


def fast_maximum(a: Array, b: Array) -> Array:
    """`jnp.maximum(a, b)` in one instruction. Unspecified if either is NaN."""
    return jnp.where(a > b, a, b)


def runs_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """For one run, a function whose arguments and results have runs on their last axis.

    `vmap` would put runs first, where a gather fetches their values one by one.
    """

    @custom_vmap
    def one(*args: Array) -> Any:
        results = function(*(arg[..., None] for arg in args))
        return jax.tree.map(lambda result: result[..., 0], results)

    @one.def_vmap
    def many(count: int, batched: Sequence[bool], *args: Array) -> tuple[Any, Any]:
        results = function(
            *(
                jnp.moveaxis(arg, 0, -1)
                if has
                else jnp.repeat(arg[..., None], count, -1)
                for arg, has in zip(args, batched, strict=True)
            )
        )
        results = jax.tree.map(lambda result: jnp.moveaxis(result, -1, 0), results)
        return results, jax.tree.map(lambda _: True, results)

    return one


def run_if(condition: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """`function(value) if condition else value`, as a loop of one pass or none.

    Unlike `lax.cond` it copies nothing, and under `vmap` it is skipped unless some run
    needs it.
    """

    def one_pass(looped: tuple[Array, Any]) -> tuple[Array, Any]:
        held = looped[1]
        chosen = jax.tree.map(partial(jnp.where, condition), function(held), held)
        return jnp.array(False), chosen

    first = max_over_runs(condition), value
    return lax.while_loop(lambda looped: looped[0], one_pass, first)[1]


@custom_vmap
def max_over_runs(count: Array) -> Array:
    """`count`, or under `vmap` its maximum over the runs: a length for all their loops.

    Given one for each run, a loop copies its whole state on each pass, and XLA moves
    work out of it that would mostly have been skipped.
    """
    return count


@max_over_runs.def_vmap
def _most_of(runs: int, batched: Sequence[bool], count: Array) -> tuple[Array, bool]:
    return max_over_runs(count.max()), False
