"""An environment's spaces, of gymnax or Gymnasium, and observations as flat vectors."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from jax import Array

from jaxrl_div.errors import StudyError
from jaxrl_div.problems import faults
from jaxrl_div.problems.catalogue import continuous_actions
from jaxrl_div.problems.faults import Fault, Kind

DISCRETE = spaces.Discrete, gymnasium.spaces.Discrete
BOX = spaces.Box, gymnasium.spaces.Box


def actions(name: str, space: Any) -> range:
    """Return the actions of a discrete space, and refuse any other space."""
    if isinstance(space, DISCRETE) and space.n > 0:
        return _members(space)
    if isinstance(space, BOX) and jnp.issubdtype(space.dtype, jnp.floating):
        raise continuous_actions(name)
    raise StudyError(
        f"the action space of {name} is {space!r}, and it must be one Discrete space "
        "with at least one action. Wrap it, so that each action has one number."
    )


def encode(space: Any, obs: Any) -> Array:
    """Return an observation as one float32 vector, with its discrete parts one-hot."""
    vectors = []
    for part, leaf in _parts(space, obs):
        if not isinstance(part, DISCRETE):
            vectors.append(jnp.ravel(leaf).astype(jnp.float32))
        elif jnp.size(leaf) != 1:
            raise StudyError(
                f"the observation space declares {part!r}, which is one number, and "
                f"the observation has shape {jnp.shape(leaf)}."
            )
        else:
            start, index = _members(part).start, jnp.squeeze(leaf)
            if jnp.issubdtype(jnp.result_type(index), jnp.floating):
                index = jnp.int32(index)
            index = index - start if start else index
            vectors.append(jax.nn.one_hot(index, int(part.n), dtype=jnp.float32))
    return jnp.concatenate(vectors)


def check(space: Any, obs: Any) -> Fault:
    """Return the fault of an observation that `encode` would alter."""
    found = [faults.none()]
    for part, leaf in _parts(space, obs):
        values = jnp.asarray(leaf)
        floats = values.astype(jnp.float32)
        if isinstance(part, DISCRETE):
            members = _members(part)
            inside = (members.start <= floats) & (floats < members.stop)
            outside = ~inside | (floats != jnp.round(floats))
            found.append(faults.where(outside, Kind.OUTSIDE_SPACE, floats))
        elif jnp.issubdtype(values.dtype, jnp.integer):
            rounded = floats.astype(values.dtype) != values
            found.append(faults.where(rounded, Kind.LARGE_INTEGER, floats))
    return faults.first(*found)


def _members(space: Any) -> range:
    start = int(getattr(space, "start", 0))  # only Gymnasium's has one
    return range(start, start + int(space.n))


def _parts(space: Any, obs: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each array of an observation, after the subspace that describes it."""
    for path, leaf in jax.tree.leaves_with_path(obs):
        part = space
        for entry in path:
            children = getattr(part, "spaces", {})
            if not hasattr(children, "keys"):
                children = dict(enumerate(children))
            name = jax.tree_util.keystr((entry,), simple=True)
            part = {str(key): child for key, child in children.items()}.get(name)
        if jnp.size(leaf):
            yield part, leaf
