"""Carry a user's environment, and the classes of its pytrees, to a worker process."""

import dataclasses
from contextlib import suppress
from typing import Any

import gymnax
import jax

from jaxrl_div.problems.pickling import Portable


class Classes:
    """Unpickling this makes the dataclasses in `trees` pytrees in that process too.

    A class from a script or notebook arrives as a copy, which is no pytree yet.
    """

    def __init__(self, *trees: Any) -> None:
        self._classes = _dataclasses_in(jax.tree.structure(trees))

    def __reduce__(self) -> tuple[Any, ...]:
        return _register_classes, (self._classes,)


class Registration:
    """Unpickling this registers the environment, if that process does not know it."""

    def __init__(self, env_id: str, env: Any, classes: Classes) -> None:
        self._contents = env_id, Portable(env), classes

    def __reduce__(self) -> tuple[Any, ...]:
        return _register, self._contents


def _register(env_id: str, env: Any, _: None) -> None:
    if env_id not in gymnax.registered_envs:
        gymnax.register(env_id, lambda: env)


def _register_classes(classes: set[type]) -> None:
    for cls in classes:
        fields = dataclasses.fields(cls)
        data = [f.name for f in fields if _is_data(f)]
        static = [f.name for f in fields if f.name not in data]
        with suppress(ValueError):  # an imported class has registered itself
            jax.tree_util.register_dataclass(cls, data, static)


def _is_data(field: dataclasses.Field[Any]) -> bool:
    """flax marks a static field in one way, and JAX in another."""
    return field.metadata.get("pytree_node", not field.metadata.get("static"))


def _dataclasses_in(tree: Any) -> set[type]:
    kind = (tree.node_data() or [None])[0]
    own: set[Any] = {kind} if dataclasses.is_dataclass(kind) else set()
    return own.union(*map(_dataclasses_in, tree.children()))
