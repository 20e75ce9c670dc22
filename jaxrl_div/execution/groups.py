"""Group the runs that share a compilation, and size them without allocating."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_div.learners import loop
from jaxrl_div.learners.protocol import Learner
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.store.columns import ArraySpec, Layout


class Group(NamedTuple):
    """The cells of a study that have one structure, and so share a compilation.

    Attributes:
        cells: The indices of the cells in the study. A cell is one combination of
            settings, which is run once for each seed.
        structure: The static settings that they share.
        hypers: Their traced settings. Each leaf has a leading entry for each cell.
    """

    cells: list[int]
    structure: Any
    hypers: Any


def group_cells(learner: Learner, cells: Sequence[Settings]) -> Iterator[Group]:
    """Yield the groups that these cells form, in the order of their first cells."""
    members = defaultdict(list)
    for index, settings in enumerate(cells):
        members[learner.group_key(settings)].append(index)
    for indices in members.values():
        yield Group(indices, *learner.configure([cells[index] for index in indices]))


def measure_run(
    learner: Learner, group: Group, block_length: int
) -> tuple[int, Layout]:
    """Return the bytes that one run needs as it trains, and its outcome's layout."""
    structure = group.structure

    def arrays(hypers: Any) -> tuple[Any, ...]:
        carry = loop.begin(learner, structure, hypers, jnp.uint32(0))
        noise = learner.draw(structure, hypers, carry.state, jnp.int32(0))
        return (hypers, carry), noise, loop.finish(learner, structure, hypers, carry)

    first_cell = jax.tree.map(lambda leaf: leaf[0], group.hypers)
    persistent, noise, outcome = jax.eval_shape(arrays, first_cell)
    # Generating a block's random numbers takes a few arrays of their size.
    noise_bytes = 4 * block_length * nbytes(noise)
    temporary_bytes = noise_bytes + learner.tuning(structure).scratch_bytes
    layout = {name: ArraySpec(x.shape, x.dtype.str) for name, x in outcome.items()}
    return nbytes((persistent, outcome)) + temporary_bytes, layout


def fingerprints(learner: Learner, groups: Iterable[Group]) -> list[str]:
    """Return the sorted fingerprints of the user's code in these groups."""
    if learner.fingerprints is None:
        return []
    return sorted(
        {line for group in groups for line in learner.fingerprints(group.structure)}
    )


def nbytes(tree: Any) -> int:
    """Return the total size of a pytree of arrays, or of their shapes and types."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
