"""Overrides of an environment's parameters: each takes effect or is refused."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_div.errors import StudyError, unknown

# Fields that gymnax stores but does not recompute: name -> (inputs, formula).
DERIVED: dict[str, dict[str, tuple[tuple[str, ...], Callable[..., float]]]] = {
    "CartPole-v1": {
        "total_mass": (("masscart", "masspole"), sum),
        "polemass_length": (("masspole", "length"), math.prod),
    }
}
LIMIT = "max_steps_in_episode"


def split(
    env_id: str, env: Any, defaults: Any, overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, float]]:
    """Check `overrides`, add what follows from them, and return (fixed, traced)."""
    names = [field.name for field in dataclasses.fields(defaults)]
    derived = DERIVED.get(env_id, {})
    feeding = {name for inputs, _ in derived.values() for name in inputs}
    values = {}
    for name, value in overrides.items():
        if name not in names:
            raise unknown(f"{env_id} parameter", name, names)
        if name in derived:
            raise StudyError(
                f"env_params.{name} follows from {' and '.join(derived[name][0])}. "
                "Set those instead."
            )
        if name in _ignored(env) and name not in feeding:
            raise StudyError(f"env_params.{name} would have no effect on {env_id}.")
        values[name] = _like_default(name, value, getattr(defaults, name))

    for name, (inputs, formula) in derived.items():
        if values.keys() & inputs:
            values[name] = formula(values.get(n, getattr(defaults, n)) for n in inputs)

    traced = {n: v for n, v in values.items() if isinstance(v, float) and n != LIMIT}
    return {name: v for name, v in values.items() if name not in traced}, traced


def _like_default(name: str, value: Any, default: Any) -> Any:
    """`value` in the type and shape of `default`, if that loses nothing."""
    # One environment holds its limit as a float, and needs it to stay one.
    expected = np.asarray(int(default) if name == LIMIT else default)
    given = np.asarray(value)
    kind = {"b": "true or false", "f": "a number"}.get(
        expected.dtype.kind, "a whole number below 2³¹"
    )
    if expected.ndim:
        kind = f"a list of {len(expected)} values, each {kind}"
    fits = given.shape == expected.shape and (given.dtype == bool) == (
        expected.dtype == bool
    )
    if fits and expected.dtype.kind in "iu":
        fits = bool(np.all((given % 1 == 0) & (np.abs(given) < 2**31)))
    if not fits:
        raise StudyError(f"env_params.{name} = {value!r}: must be {kind}.")
    if name == LIMIT and value < 1:
        raise StudyError(f"env_params.{name} = {value!r}: must be at least 1.")
    return given.astype(np.asarray(default).dtype).tolist()


@cache
def _ignored(env: Any) -> frozenset[str]:
    """The parameters from which nothing leads to an observation, reward or ending."""
    key, defaults = jax.random.key(0), env.default_params

    def dynamics(params: Any, state: Any) -> Any:
        first_obs, first = env.reset_env(key, params)
        obs, after, reward, ended, _ = env.step_env(key, state, jnp.int32(0), params)
        seen = first_obs, obs, reward, ended, env.is_truncated(after, params)
        return first, after, seen

    state = jax.eval_shape(lambda: env.reset_env(key, defaults)[1])
    jaxpr = jax.make_jaxpr(dynamics)(defaults, state).jaxpr
    size = len(jax.tree.leaves(state))
    # What each variable is made from. A field of the state comes from the step before.
    sources = {id(var): eqn.invars for eqn in jaxpr.eqns for var in eqn.outvars}
    for field, var in enumerate(jaxpr.invars[-size:]):
        sources[id(var)] = [jaxpr.outvars[field], jaxpr.outvars[size + field]]

    needed, frontier = set(), list(jaxpr.outvars[2 * size :])
    while frontier:
        if (var_id := id(frontier.pop())) not in needed:
            needed.add(var_id)
            frontier += sources.get(var_id, [])
    leaves = zip(jax.tree.leaves_with_path(defaults), jaxpr.invars[:-size], strict=True)
    return frozenset(path[0].name for (path, _), var in leaves if id(var) not in needed)
