"""A sum tree, from which prioritised replay samples (Schaul et al., 2016).

Each leaf holds a priority, and each other node holds the sum of its children. The tree
is one array of shape [rows, FAN_OUT], with a row for the children of each node and the
leaves' rows first. A node is always summed afresh from its children, so rounding cannot
accumulate. Empty branches add exact zeros, so a larger tree draws the same leaves.
"""

from functools import reduce
from itertools import accumulate
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import set_at, take_unchecked, uniform_from_bits
from jaxrl_div.arithmetic import ceil_div

SHIFT = 4
FAN_OUT = 2**SHIFT  # A row is one cache line, and a million leaves take five levels.


def level_sizes(size: int) -> list[int]:
    """Return the number of rows in each level, from the `size` leaves upward."""
    count = ceil_div(size, FAN_OUT)
    return [1] if count == 1 else [count, *level_sizes(count)]


def init(size: int) -> Array:
    """Return a tree of `size` leaves, all of which are zero."""
    return jnp.zeros((sum(level_sizes(size)), FAN_OUT), jnp.float32)


def get(tree: Array, leaves: Array) -> Array:
    """Return the priorities of these leaves."""
    return take_unchecked(tree, (leaves >> SHIFT, leaves & (FAN_OUT - 1)))


def put(tree: Array, size: int, leaves: Array, priorities: Array) -> Array:
    """Return the tree with these priorities. Repeats of a leaf must agree."""

    def up(carry: Any, first_row: Array) -> tuple[Any, None]:
        tree, nodes, sums = carry
        row = first_row + (nodes >> SHIFT)
        tree = set_at(tree, row, nodes & (FAN_OUT - 1), sums)
        parent_sums = reduce(jnp.add, take_unchecked(tree, row).T)
        return (tree, nodes >> SHIFT, parent_sums), None

    (tree, _, _), _ = lax.scan(up, (tree, leaves, priorities), _first_rows(size))
    return tree


def sample(tree: Array, size: int, bits: Array) -> Array:
    """Draw leaves [B] in proportion to their priorities, from `bits` [levels, B].

    Each level takes a random number of its own, since one float32 cannot tell a million
    leaves apart. A child is chosen only if it holds something, whatever the rounding.
    """

    def down(nodes: Array, level: tuple[Array, Array]) -> tuple[Array, None]:
        first_row, random = level
        children = list(take_unchecked(tree, first_row + nodes).T)
        *before, total = accumulate(children)
        point = total * uniform_from_bits(random)
        chosen = jnp.zeros_like(nodes)
        for index, (child, start) in enumerate(zip(children[1:], before, strict=True)):
            chosen = jnp.where((child > 0) & (start <= point), index + 1, chosen)
        return nodes * FAN_OUT + chosen, None

    root = jnp.zeros(bits.shape[1], jnp.int32)
    return lax.scan(down, root, (_first_rows(size), bits), reverse=True)[0]


def _first_rows(size: int) -> Array:
    return jnp.array([0, *accumulate(level_sizes(size)[:-1])], jnp.int32)
