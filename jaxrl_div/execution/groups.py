"""Runs that share a compilation, sized before anything is allocated."""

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
    cells: list[int]  # positions in the study
    structure: Any
    hypers: Any  # a leading entry for each of those


def group_cells(learner: Learner, cells: Sequence[Settings]) -> Iterator[Group]:
    members = defaultdict(list)
    for position, settings in enumerate(cells):
        members[learner.group_key(settings)].append(position)
    for positions in members.values():
        yield Group(positions, *learner.configure([cells[cell] for cell in positions]))


def size(learner: Learner, group: Group, block: int) -> tuple[int, Layout]:
    """The bytes that one run needs while it trains, and the layout of its outcome."""
    structure = group.structure

    def arrays(hypers: Any) -> tuple[Any, ...]:
        carry = loop.begin(learner, structure, hypers, jnp.uint32(0))
        drawn = learner.draw(structure, hypers, carry.state, jnp.int32(0))
        return (hypers, carry), drawn, loop.finish(learner, structure, hypers, carry)

    first = jax.tree.map(lambda leaf: leaf[0], group.hypers)
    held, drawn, outcome = jax.eval_shape(arrays, first)
    # Hashing a block's random numbers takes a few arrays of their size.
    passing = 4 * block * nbytes(drawn) + learner.tuning(structure).scratch_bytes
    layout = {name: ArraySpec(x.shape, x.dtype.str) for name, x in outcome.items()}
    return nbytes((held, outcome)) + passing, layout


def fingerprints(learner: Learner, groups: Iterable[Group]) -> list[str]:
    """Of the user's code in them: see `Learner`."""
    of_one = learner.fingerprints or (lambda structure: ())
    return sorted({line for group in groups for line in of_one(group.structure)})


def nbytes(shapes: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
