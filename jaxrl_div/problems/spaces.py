"""The spaces of gymnax and Gymnasium, and the flattening of observations."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from jax import Array

from jaxrl_div.errors import StudyError
from jaxrl_div.problems import faults
from jaxrl_div.problems.catalogue import continuous_actions_error
from jaxrl_div.problems.faults import Fault, Kind

DISCRETE = spaces.Discrete, gymnasium.spaces.Discrete
BOX = spaces.Box, gymnasium.spaces.Box


def actions(name: str, space: Any) -> range:
    """Return the actions of a discrete space, and refuse any other space."""
    if isinstance(space, DISCRETE) and space.n > 0:
        return _discrete_range(space)
    if isinstance(space, BOX) and jnp.issubdtype(space.dtype, jnp.floating):
        raise continuous_actions_error(name)
    raise StudyError(
        f"the action space of {name} is {space!r}, and it must be one Discrete space "
        "with at least one action. Wrap it, so that each action has one number."
    )


def encode(space: Any, obs: Any) -> Array:
    """Return an observation as one float32 vector, with its discrete parts one-hot."""
    vectors = []
    for subspace, leaf in _leaves_with_spaces(space, obs):
        if not isinstance(subspace, DISCRETE):
            vectors.append(jnp.ravel(leaf).astype(jnp.float32))
        elif jnp.size(leaf) != 1:
            raise StudyError(
                f"the observation space declares {subspace!r}, which is one number, "
                f"and the observation has shape {jnp.shape(leaf)}."
            )
        else:
            start, index = _discrete_range(subspace).start, jnp.squeeze(leaf)
            if jnp.issubdtype(jnp.result_type(index), jnp.floating):
                index = jnp.int32(index)
            index = index - start if start else index
            vectors.append(jax.nn.one_hot(index, int(subspace.n), dtype=jnp.float32))
    return jnp.concatenate(vectors)


def check(space: Any, obs: Any) -> Fault:
    """Return a fault if `encode` would lose part of this observation."""
    candidates = [faults.none()]
    for subspace, leaf in _leaves_with_spaces(space, obs):
        values = jnp.asarray(leaf)
        floats = values.astype(jnp.float32)
        if isinstance(subspace, DISCRETE):
            members = _discrete_range(subspace)
            inside = (members.start <= floats) & (floats < members.stop)
            outside = ~inside | (floats != jnp.round(floats))
            candidates.append(faults.where(outside, Kind.OUTSIDE_SPACE, floats))
        elif jnp.issubdtype(values.dtype, jnp.integer):
            rounded = floats.astype(values.dtype) != values
            candidates.append(faults.where(rounded, Kind.LARGE_INTEGER, floats))
    return faults.first(*candidates)


def _discrete_range(space: Any) -> range:
    start = int(getattr(space, "start", 0))  # only Gymnasium's has one
    return range(start, start + int(space.n))


def _leaves_with_spaces(space: Any, obs: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each array of an observation, after the subspace that describes it."""
    for path, leaf in jax.tree.leaves_with_path(obs):
        subspace = space
        for entry in path:
            children = getattr(subspace, "spaces", {})
            if not hasattr(children, "keys"):
                children = dict(enumerate(children))
            name = jax.tree_util.keystr((entry,), simple=True)
            subspace = {str(key): child for key, child in children.items()}.get(name)
        if jnp.size(leaf):
            yield subspace, leaf
