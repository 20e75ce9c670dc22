"""Objects that register a user's environment and classes in a worker process.

They do their work when they are unpickled, so they need only travel with a task.
"""

import dataclasses
from contextlib import suppress
from typing import Any

import gymnax
import jax

from jaxrl_div.problems.pickling import Portable


class PytreeClasses:
    """The dataclasses in some pytrees, which unpickling registers as pytree nodes.

    A class from a script or notebook reaches a worker as a copy, which JAX does not
    know.
    """

    def __init__(self, *trees: Any) -> None:
        self._classes = _dataclasses_in(jax.tree.structure(trees))

    def __reduce__(self) -> tuple[Any, ...]:
        return _register_classes, (self._classes,)


class Registration:
    """An environment that unpickling registers with gymnax, if its id is unknown."""

    def __init__(self, env_id: str, env: Any, classes: PytreeClasses) -> None:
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
        with suppress(ValueError):  # An imported class has registered itself.
            jax.tree_util.register_dataclass(cls, data, static)


def _is_data(field: dataclasses.Field[Any]) -> bool:
    """Return whether a field is traced. Flax and JAX mark static ones differently."""
    return field.metadata.get("pytree_node", not field.metadata.get("static"))


def _dataclasses_in(tree: Any) -> set[type]:
    node_type = (tree.node_data() or [None])[0]
    classes: set[Any] = {node_type} if dataclasses.is_dataclass(node_type) else set()
    return classes.union(*map(_dataclasses_in, tree.children()))
