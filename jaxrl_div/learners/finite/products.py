"""Constant matrices as functions on JAX arrays, in time linear in their entries.

Each function acts on the first axis of its argument and carries any others along. With
runs on the last axis, one index fetches a whole vector register of values.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import linalg, sparse

from jaxrl_div._xla import materialize, take_unchecked
from jaxrl_div.arithmetic import ceil_div

LinearMap = Callable[[Array], Array]

MIN_TERMS, MAX_TERMS = 4, 16  # the bounds on the terms that one pass adds up in a row
DENSE_SHARE = 0.2  # With more nonzero entries than this, a dense product is faster.


def product(matrix: Any, shape: tuple[int, ...] = (-1,)) -> LinearMap:
    """Return the function x -> matrix @ x, with its result's rows in `shape`."""
    matrix = sparse.csr_array(matrix)
    rows, columns = matrix.shape
    longest_row = np.diff(matrix.indptr).max()
    terms = np.clip(2 * ceil_div(matrix.nnz, rows), MIN_TERMS, MAX_TERMS)
    if rows == columns and len(shape) == 1 and is_diagonal(matrix):
        return partial(_scaled, matrix.diagonal())
    if longest_row > MIN_TERMS and is_dense(matrix):
        return partial(_dense_product, matrix.toarray().reshape(*shape, columns))
    if longest_row > terms:
        # Sum in stages, so that a long row, such as a bias's, does not pad the others.
        width = ceil_div(longest_row, ceil_div(longest_row, terms))
        pieces, joins = _split_rows(matrix, width)
        first, second = product(pieces), product(joins, shape)
        return lambda x: second(materialize(first(x)))
    index, values = (a.T.reshape(a.shape[1], *shape) for a in padded_rows(matrix))
    return partial(_indexed_product, index, values)


def lower_solve(matrix: Any) -> LinearMap:
    """Return the function b -> matrix⁻¹ b, for a lower triangular matrix."""
    matrix = sparse.csr_array(matrix)
    inverse_diagonal = sparse.diags_array(1 / matrix.diagonal())
    if is_diagonal(matrix):
        return product(inverse_diagonal)
    if is_dense(matrix + matrix.T):
        identity = np.eye(matrix.shape[0])
        inverse = linalg.solve_triangular(matrix.toarray(), identity, lower=True)
        return partial(_dense_product, inverse)

    # Forward substitution, with a packet of independent entries in each pass.
    scale = product(inverse_diagonal)
    packets = _packets(inverse_diagonal @ sparse.tril(matrix, -1))

    def substitute(x: Array, packet: Any) -> tuple[Array, None]:
        row, column, value = packet
        return x.at[row].add(-_scaled(value, take_unchecked(x, column))), None

    return lambda b: lax.scan(substitute, scale(b), packets)[0]


def padded_rows(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's columns and values, padded with 0 to [rows, longest row]."""
    lengths = np.diff(matrix.indptr)
    occupied = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    index, values = np.zeros(occupied.shape, np.int32), np.zeros(occupied.shape)
    index[occupied], values[occupied] = matrix.indices, matrix.data
    return index, values


def is_diagonal(matrix: sparse.csr_array) -> bool:
    """Return whether all nonzero entries are on the diagonal."""
    return np.count_nonzero(matrix.diagonal()) == np.count_nonzero(matrix.data)


def is_dense(matrix: sparse.csr_array) -> bool:
    """Return whether so many entries are nonzero that a dense form is faster."""
    return matrix.nnz > DENSE_SHARE * matrix.shape[0] * matrix.shape[1]


def _scaled(factors: Any, x: Array) -> Array:
    """Multiply the leading axes of x by `factors`, or by one if all are equal."""
    if isinstance(factors, np.ndarray) and (factors == factors.flat[0]).all():
        return factors.flat[0] * x
    return jnp.expand_dims(factors, range(factors.ndim, x.ndim)) * x


def _dense_product(matrix: np.ndarray, x: Array) -> Array:
    return jnp.tensordot(matrix, x, 1, precision=lax.Precision.HIGHEST)


def _indexed_product(index: np.ndarray, values: np.ndarray, x: Array) -> Array:
    """Add up a sparse product one term at a time, for all rows at once.

    XLA would not vectorise a sum over an axis of a single gather.
    """
    offset_dims = tuple(range(index.ndim - 1, index.ndim + x.ndim - 2))
    layout = lax.GatherDimensionNumbers(offset_dims, (0,), (0,))

    def fetch(column: np.ndarray) -> Array:
        """Return `x[column]`. XLA clamps an unsigned index at only one end."""
        unsigned = column[..., None].astype(np.uint32)
        return lax.gather(
            x, unsigned, layout, (1, *x.shape[1:]), mode="promise_in_bounds"
        )

    terms = (_scaled(v, fetch(i)) for i, v in zip(index, values, strict=True))
    return reduce(jnp.add, terms)


def _split_rows(matrix: sparse.csr_array, width: int) -> tuple[sparse.csr_array, ...]:
    """Return the rows in pieces of at most `width`, and the matrix that sums those."""
    counts = ceil_div(np.diff(matrix.indptr), width)
    ends = np.append(0, counts.cumsum())
    row, piece = np.repeat(np.arange(len(counts)), counts), np.arange(ends[-1])
    starts = matrix.indptr[row] + width * (piece - ends[row])
    contents = matrix.data, matrix.indices, np.append(starts, matrix.nnz)
    return (
        sparse.csr_array(contents, (len(piece), matrix.shape[1])),
        sparse.csr_array((np.ones(len(piece)), piece, ends), (len(counts), len(piece))),
    )


def _packets(below: Any) -> tuple[np.ndarray, ...]:
    """Group a strictly lower triangular matrix's entries into packets of equal size.

    A packet depends only on those before it: a row's level is one above the levels of
    the rows that it reads, and no packet spans two levels.

    Returns:
        The entries' rows, columns and values, each of shape [packets, size].
    """
    below = sparse.csr_array(below)
    level = np.zeros(below.shape[0], int)
    for row, reads in enumerate(np.split(below.indices, below.indptr[1:-1])):
        level[row] = level[reads].max(initial=-1) + 1
    entries = below.tocoo()
    by_level = sparse.csr_array(
        (entries.data, (level[entries.row], np.arange(below.nnz)))
    )
    packets, _ = _split_rows(by_level, ceil_div(below.nnz, level.max()))
    entry, values = padded_rows(packets)
    return entries.row[entry].astype(np.int32), entries.col[entry], values
