"""Overrides of an environment's parameters: each takes effect or is refused."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems import corrections

LIMIT = "max_steps_in_episode"


def split(
    env_id: str,
    defaults: Any,
    overrides: Mapping[str, Any],
    unused: Callable[[], frozenset[str]],
) -> tuple[dict[str, Any], dict[str, float]]:
    """Check `overrides`, add what follows from them, and return (fixed, traced).

    `unused` gives the names that have no effect. It is slow, so it is asked late.
    """
    names = [field.name for field in dataclasses.fields(defaults)]
    derived = corrections.derived_parameters(defaults)
    feeding = {name for inputs, _ in derived.values() for name in inputs}
    values = {}
    for name, value in overrides.items():
        if name not in names:
            raise unknown_name(f"{env_id} parameter", name, names)
        if name in derived:
            raise StudyError(
                f"env_params.{name} follows from {' and '.join(derived[name][0])}. "
                "Set those instead."
            )
        if name in unused() and name not in feeding:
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


def unused_by(stepper: Any, defaults: Any) -> frozenset[str]:
    """The parameters from which nothing leads to an observation, reward or ending."""
    key = jax.random.key(0)

    def dynamics(params: Any, state: Any) -> Any:
        first_obs, first = stepper.reset(key, params)
        step = stepper.step(key, state, jnp.int32(0), params, lambda *pair: pair)
        obs, after = step.env_state
        return (
            first,
            after,
            (first_obs, obs, step.reward, step.terminated, step.truncated),
        )

    state = jax.eval_shape(lambda: stepper.reset(key, defaults)[1])
    jaxpr = jax.make_jaxpr(dynamics)(defaults, state).jaxpr
    size = len(jax.tree.leaves(state))
    sources = _sources(jaxpr, defaultdict(list))
    for field, var in enumerate(jaxpr.invars[-size:]):  # from the step before
        sources[id(var)] = [jaxpr.outvars[field], jaxpr.outvars[size + field]]

    needed, frontier = set(), list(jaxpr.outvars[2 * size :])
    while frontier:
        if (var_id := id(frontier.pop())) not in needed:
            needed.add(var_id)
            frontier += sources.get(var_id, [])
    leaves = zip(jax.tree.leaves_with_path(defaults), jaxpr.invars[:-size], strict=True)
    return frozenset(path[0].name for (path, _), var in leaves if id(var) not in needed)


def _sources(jaxpr: Any, found: dict[int, list[Any]]) -> dict[int, list[Any]]:
    """Add to `found` what each variable is made from, looking inside `jax.jit`."""
    for eqn in jaxpr.eqns:
        links = [(var, source) for var in eqn.outvars for source in eqn.invars]
        if eqn.primitive.name == "jit":
            inner = eqn.params["jaxpr"].jaxpr
            _sources(inner, found)
            links = [
                *zip(eqn.outvars, inner.outvars, strict=True),
                *zip(inner.invars, eqn.invars, strict=True),
            ]
        for var, source in links:
            found[id(var)].append(source)
    return found
