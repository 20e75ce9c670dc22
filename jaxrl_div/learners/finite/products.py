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

Function = Callable[[Array], Array]

TERMS = 4, 16  # the range of the number of terms that one pass adds up
DENSE_SHARE = 0.2  # of entries that are not zero, above which indices do not pay


def product(matrix: Any, shape: tuple[int, ...] = (-1,)) -> Function:
    """x -> matrix @ x, with its rows arranged in `shape`."""
    matrix = sparse.csr_array(matrix)
    count, columns = matrix.shape
    width = np.diff(matrix.indptr).max()
    most = np.clip(2 * -(-matrix.nnz // count), *TERMS)
    if count == columns and len(shape) == 1 and is_diagonal(matrix):
        return partial(_scaled, matrix.diagonal())
    if width > TERMS[0] and is_dense(matrix):
        return partial(_dense_product, matrix.toarray().reshape(*shape, columns))
    if width > most:  # in stages, so that a long row such as a bias's pads no other
        pieces, joins = _cut(matrix, -(-width // -(-width // most)))
        first, second = product(pieces), product(joins, shape)
        return lambda x: second(materialize(first(x)))
    index, values = (a.T.reshape(a.shape[1], *shape) for a in padded(matrix))
    return partial(_indexed_product, index, values)


def lower_solve(matrix: Any) -> Function:
    """b -> matrix⁻¹ b, for a lower triangular matrix."""
    matrix = sparse.csr_array(matrix)
    unscale = sparse.diags_array(1 / matrix.diagonal())
    if is_diagonal(matrix):
        return product(unscale)
    if is_dense(matrix + matrix.T):
        identity = np.eye(matrix.shape[0])
        inverse = linalg.solve_triangular(matrix.toarray(), identity, lower=True)
        return partial(_dense_product, inverse)

    first, packets = product(unscale), _packets(unscale @ sparse.tril(matrix, -1))

    def substitute(x: Array, packet: Any) -> tuple[Array, None]:
        row, column, value = packet
        return x.at[row].add(-_scaled(value, take_unchecked(x, column))), None

    return lambda b: lax.scan(substitute, first(b), packets)[0]


def padded(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each row's columns and values, as two arrays of shape [rows, longest row]."""
    lengths = np.diff(matrix.indptr)
    held = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    index, values = np.zeros(held.shape, np.int32), np.zeros(held.shape)
    index[held], values[held] = matrix.indices, matrix.data
    return index, values


def is_diagonal(matrix: sparse.csr_array) -> bool:
    return np.count_nonzero(matrix.diagonal()) == np.count_nonzero(matrix.data)


def is_dense(matrix: sparse.csr_array) -> bool:
    return matrix.nnz > DENSE_SHARE * matrix.shape[0] * matrix.shape[1]


def _scaled(factors: Any, x: Array) -> Array:
    if isinstance(factors, np.ndarray) and (factors == factors.flat[0]).all():
        return factors.flat[0] * x
    return jnp.expand_dims(factors, range(factors.ndim, x.ndim)) * x


def _dense_product(matrix: np.ndarray, x: Array) -> Array:
    return jnp.tensordot(matrix, x, 1, precision=lax.Precision.HIGHEST)


def _indexed_product(index: np.ndarray, values: np.ndarray, x: Array) -> Array:
    """Column by column: XLA does not vectorise a sum over an axis of a gather."""
    carried = tuple(range(index.ndim - 1, index.ndim + x.ndim - 2))
    layout = lax.GatherDimensionNumbers(carried, (0,), (0,))

    def fetch(column: np.ndarray) -> Array:
        """`x[column]`. Unsigned indices leave XLA only one end of each to clamp."""
        unsigned = column[..., None].astype(np.uint32)
        return lax.gather(
            x, unsigned, layout, (1, *x.shape[1:]), mode="promise_in_bounds"
        )

    terms = (_scaled(v, fetch(i)) for i, v in zip(index, values, strict=True))
    return reduce(jnp.add, terms)


def _cut(matrix: sparse.csr_array, width: int) -> tuple[sparse.csr_array, ...]:
    """Rows cut into pieces of at most `width`, and the matrix that adds them up."""
    counts = -(-np.diff(matrix.indptr) // width)
    ends = np.append(0, counts.cumsum())
    owner, piece = np.repeat(np.arange(len(counts)), counts), np.arange(ends[-1])
    starts = matrix.indptr[owner] + width * (piece - ends[owner])
    contents = matrix.data, matrix.indices, np.append(starts, matrix.nnz)
    return (
        sparse.csr_array(contents, (len(piece), matrix.shape[1])),
        sparse.csr_array((np.ones(len(piece)), piece, ends), (len(counts), len(piece))),
    )


def _packets(below: Any) -> tuple[np.ndarray, ...]:
    """Rows, columns and values in equal packets, each of which needs only those before.

    A row's level is one above that of the rows it needs. No packet spans two levels.
    """
    below = sparse.csr_array(below)
    level = np.zeros(below.shape[0], int)
    for row, needs in enumerate(np.split(below.indices, below.indptr[1:-1])):
        level[row] = level[needs].max(initial=-1) + 1
    entries = below.tocoo()
    by_level = sparse.csr_array(
        (entries.data, (level[entries.row], np.arange(below.nnz)))
    )
    entry, values = padded(_cut(by_level, -(-below.nnz // level.max()))[0])
    return entries.row[entry].astype(np.int32), entries.col[entry], values
