"""Carry an environment added with `gymnax.register` to a worker process."""

import dataclasses
from contextlib import suppress
from typing import Any

import gymnax
import jax


class Registration:
    """Unpickling this registers the environment, if that process does not know it."""

    def __init__(self, env_id: str, env: Any) -> None:
        _, state = jax.eval_shape(
            lambda: env.reset_env(jax.random.key(0), env.default_params)
        )
        tree = jax.tree.structure((state, env.default_params))
        self._contents = env_id, env, _dataclasses_in(tree)

    def __reduce__(self) -> tuple[Any, ...]:
        return _register, self._contents


def _register(env_id: str, env: Any, classes: set[type]) -> None:
    if env_id in gymnax.registered_envs:
        return
    gymnax.register(env_id, lambda: env)
    # A class from a script or notebook arrives as a copy, which is no pytree yet.
    for cls in classes:
        fields = dataclasses.fields(cls)
        data = [f.name for f in fields if f.metadata.get("pytree_node", True)]
        static = [f.name for f in fields if f.name not in data]
        with suppress(ValueError):  # an imported class has registered itself
            jax.tree_util.register_dataclass(cls, data, static)


def _dataclasses_in(tree: Any) -> set[type]:
    kind = (tree.node_data() or [None])[0]
    own: set[Any] = {kind} if dataclasses.is_dataclass(kind) else set()
    return own.union(*map(_dataclasses_in, tree.children()))
