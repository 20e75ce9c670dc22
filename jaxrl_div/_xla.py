"""Ordinary operations, written in the form that XLA compiles best.

Each function gives the same values as the plain expression in its docstring. It is
tuned for CPUs unless it says otherwise.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

MAX_UNROLLED = 8  # the most terms that are written out, in place of a loop

# Accelerators would otherwise round the operands to TF32 or bfloat16.
dot = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def materialize(x: Array) -> Array:
    """Return `x`, and make XLA compute it only once. Infinities become NaN.

    XLA repeats cheap arithmetic inside every loop that uses its result, and ignores
    `optimization_barrier` while doing so. It never repeats a division.
    """
    return x / (x * 0 + 1)


@jax.custom_vjp
def materialize_with_grad(x: Array) -> Array:
    """Return `materialize(x)`, and make XLA compute its gradient only once too."""
    return materialize(x)


materialize_with_grad.defvjp(
    lambda x: (materialize(x), None), lambda _, gradient: (materialize(gradient),)
)


def barrier(tree: Any) -> Any:
    """Return `tree`. An accelerator computes it here, and not in later kernels."""
    return lax.platform_dependent(
        tree, cpu=lambda tree: tree, default=lax.optimization_barrier
    )


def take_unchecked(table: ArrayLike, index: Any) -> Array:
    """Return `table[index]`, for indices that are known to be in range."""
    entries = jnp.asarray(table).at[index]
    return entries.get(mode="promise_in_bounds", wrap_negative_indices=False)


def take_constant(table: np.ndarray, *index: Array) -> Array:
    """Return `table[index]` for a NumPy table, and scalar indices that are in range.

    If every index would give the same result, no lookup is compiled.
    """
    entries = table.reshape(-1, *table.shape[len(index) :])
    if (entries == entries[0]).all():
        return jnp.asarray(entries[0])
    return take_unchecked(table, index)


def stack_by_select(vectors: Sequence[Array]) -> Array:
    """Return `jnp.stack(vectors)`, without a concatenation.

    XLA does not vectorise a loop that a concatenation is fused into.
    """
    position = jnp.arange(len(vectors), dtype=jnp.int32)[:, None]
    stacked = vectors[0][None]
    for index, vector in enumerate(vectors[1:], 1):
        stacked = jnp.where(position == index, vector[None], stacked)
    return stacked


def extremes_and_means(x: Array, y: Array) -> tuple[Array, ...]:
    """Return `x.min()`, `x.max()`, `x.mean()` and `y.mean()`, in one loop.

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
    """Return `jnp.sort(x)[..., -n]`, for float32 with no NaN and a small n.

    A sort or `lax.top_k` would keep the loop around it from being fused. The numbers
    are compared as integers of the same order, since only those reductions vectorise.
    """

    def sortable(bits: Array) -> Array:
        return bits ^ ((bits >> 31) & 0x7FFFFFFF)  # This map is its own inverse.

    def combine(a: Sequence[Array], b: Sequence[Array]) -> tuple[Array, Array]:
        return a[0] + b[0], lax.max(a[1], b[1])

    keys = sortable(lax.bitcast_convert_type(x, jnp.int32))
    limits = jnp.iinfo(jnp.int32)
    neutral = jnp.int32(0), jnp.int32(limits.min)

    def step_down(_: Array, level: Array) -> Array:
        """Go down to the next value, unless n values are at this level or above."""
        above = keys >= level[..., None]
        terms = above.astype(jnp.int32), jnp.where(above, neutral[1], keys)
        count, next_value = lax.reduce(terms, neutral, combine, (x.ndim - 1,))
        return jnp.where(count >= n, level, next_value)

    highest = jnp.full(x.shape[:-1], limits.max, jnp.int32)
    found = lax.fori_loop(0, n, step_down, highest)
    return lax.bitcast_convert_type(sortable(found), jnp.float32)


def randint_from_bits(n: Array | int, bits: Array) -> Array:
    """Return an integer that is uniform on 0 .. n − 1 to within 2⁻³², from a uint32.

    It is ⌊n · bits / 2³²⌋, which needs no division. The product is formed from 16-bit
    halves, since JAX 0.10 cannot shard `lax.mulhi`.
    """
    scale = jnp.asarray(n, jnp.uint32)
    (bits_high, bits_low), (n_high, n_low) = (
        (x >> 16, x & 0xFFFF) for x in (bits, scale)
    )
    first_cross = bits_high * n_low + (bits_low * n_low >> 16)
    second_cross = bits_low * n_high + (first_cross & 0xFFFF)
    high_word = bits_high * n_high + (first_cross >> 16) + (second_cross >> 16)
    return high_word.astype(jnp.int32)


@custom_vmap
def add_at(table: Array, index: Array, column: Array, values: Array) -> Array:
    """Return `table.at[index, column].add(values)`, for places that are in range.

    A scatter would keep the loop around it from being fused, so one is used only under
    `vmap`.
    """

    def add(k: Array, table: Array) -> Array:
        at, options = (index[k], column), {"allow_negative_indices": False}
        total = lax.dynamic_slice(table, at, (1, 1), **options) + values[k]
        return lax.dynamic_update_slice(table, total, at, **options)

    return lax.fori_loop(0, len(index), add, table, unroll=len(index) <= MAX_UNROLLED)


@add_at.def_vmap
def _add_at_batched(
    count: int, batched: Sequence[bool], *args: Array
) -> tuple[Array, bool]:
    return _scatter("add", batched)(*args), True


@custom_vmap
def set_at(table: Array, index: Array, column: Array, values: Array) -> Array:
    """Return `table.at[index, column].set(values)`, for places that are in range."""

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
def _set_at_batched(
    count: int, batched: Sequence[bool], *args: Array
) -> tuple[Array, bool]:
    return _scatter("set", batched)(*args), True


def _scatter(method: str, batched: Sequence[bool]) -> Callable[..., Array]:
    """Return a scatter with this method of `.at`, mapped over the batched arguments."""

    def scatter(table: Array, index: Array, column: Array, values: Array) -> Array:
        return getattr(table.at[index, column], method)(values)

    return jax.vmap(scatter, [0 if is_batched else None for is_batched in batched])


def uniform_from_bits(bits: Array) -> Array:
    """Return float32 numbers that are uniform on [0, 1), from random uint32."""
    return (bits >> 8).astype(jnp.float32) * 2**-24


def uniform64_from_bits(bits: Array) -> Array:
    """Return float64 numbers that are uniform on (0, 1), from random uint32."""
    return (bits.astype(float) + 0.5) * 2**-32


def categorical_from_bits(cumulative: Array, bits: Array) -> Array:
    """Draw an index from cumulative probabilities [K], with one random uint32."""
    is_below = cumulative[:-1] < uniform64_from_bits(bits)
    return unrolled_sum(is_below.astype(jnp.int32)).astype(jnp.int32)


def unrolled_sum(x: Array) -> Array:
    """Return `x.sum(0)`. A short sum is written out, which costs less than a loop."""
    return reduce(jnp.add, x) if 0 < len(x) <= MAX_UNROLLED else x.sum(0)


def unrolled_cumsum(x: Array) -> Array:
    """Return `x.cumsum(0)`. A short sum is written out, as in `unrolled_sum`."""
    if len(x) > MAX_UNROLLED:
        return x.cumsum(0)
    sums = [x[0]]
    for term in x[1:]:
        sums.append(sums[-1] + term)
    return jnp.stack(sums)


def fast_maximum(a: Array, b: Array) -> Array:
    """Return `jnp.maximum(a, b)` in one instruction. It is unspecified for NaN."""
    return jnp.where(a > b, a, b)


def runs_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of many runs into a function of one run, for use under `vmap`.

    The arguments and results of `function` have the runs on their last axis, and they
    stay there under `vmap`. By itself `vmap` would put the runs first, where a gather
    fetches their values one by one.
    """

    @custom_vmap
    def one_run(*args: Array) -> Any:
        results = function(*(arg[..., None] for arg in args))
        return jax.tree.map(lambda result: result[..., 0], results)

    @one_run.def_vmap
    def many_runs(count: int, batched: Sequence[bool], *args: Array) -> tuple[Any, Any]:
        results = function(
            *(
                jnp.moveaxis(arg, 0, -1)
                if is_batched
                else jnp.repeat(arg[..., None], count, -1)
                for arg, is_batched in zip(args, batched, strict=True)
            )
        )
        results = jax.tree.map(lambda result: jnp.moveaxis(result, -1, 0), results)
        return results, jax.tree.map(lambda _: True, results)

    return one_run


def run_if(condition: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """Return `function(value) if condition else value`, by a loop of one pass or none.

    Unlike `lax.cond` it copies nothing, and under `vmap` it is skipped unless some run
    needs it.
    """

    def one_pass(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        current = carry[1]
        chosen = jax.tree.map(partial(jnp.where, condition), function(current), current)
        return jnp.array(False), chosen

    first = max_over_runs(condition), value
    return lax.while_loop(lambda carry: carry[0], one_pass, first)[1]


@custom_vmap
def max_over_runs(count: Array) -> Array:
    """Return `count`, or under `vmap` its maximum over the runs.

    Use it as a loop's length. With a different length for each run, a loop copies its
    whole state on each pass, and XLA hoists work out of it that would mostly have been
    skipped. For a boolean it gives "true in any run", which lets `lax.cond` branch.
    """
    return count


@max_over_runs.def_vmap
def _max_over_runs_batched(
    runs: int, batched: Sequence[bool], count: Array
) -> tuple[Array, bool]:
    return max_over_runs(count.max()), False
