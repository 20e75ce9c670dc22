"""Overrides of an environment's parameters. Each takes effect or is refused."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems import corrections

TIME_LIMIT = "max_steps_in_episode"


def split(
    env_id: str,
    defaults: Any,
    overrides: Mapping[str, Any],
    get_unused: Callable[[], frozenset[str]],
) -> tuple[dict[str, Any], dict[str, float]]:
    """Check the overrides, add those that follow from them, and split them in two.

    Args:
        env_id: The environment's name, for messages.
        defaults: Its default parameters.
        overrides: The setting `env_params`.
        get_unused: A function that returns the names that have no effect. It is slow,
            so it is called only if there is an override.

    Returns:
        The values to compile in, and the real values, which can be traced.
    """
    names = [field.name for field in dataclasses.fields(defaults)]
    derived = corrections.derived_parameters(defaults)
    inputs_of_derived = {name for inputs, _ in derived.values() for name in inputs}
    values = {}
    for name, value in overrides.items():
        if name not in names:
            raise unknown_name(f"{env_id} parameter", name, names)
        if name in derived:
            raise StudyError(
                f"env_params.{name} follows from {' and '.join(derived[name][0])}. "
                "Set those instead."
            )
        if name in get_unused() and name not in inputs_of_derived:
            raise StudyError(f"env_params.{name} would have no effect on {env_id}.")
        values[name] = _convert_like_default(name, value, getattr(defaults, name))

    for name, (inputs, formula) in derived.items():
        if values.keys() & inputs:
            values[name] = formula(values.get(n, getattr(defaults, n)) for n in inputs)

    traced = {
        n: v for n, v in values.items() if isinstance(v, float) and n != TIME_LIMIT
    }
    return {name: v for name, v in values.items() if name not in traced}, traced


def _convert_like_default(name: str, value: Any, default: Any) -> Any:
    """Return `value` with the type and shape of `default`, if that loses nothing."""
    # A time limit must be whole. But one environment holds it as a float, and needs it
    # to stay one.
    expected = np.asarray(int(default) if name == TIME_LIMIT else default)
    given = np.asarray(value)
    description = {"b": "true or false", "f": "a number"}.get(
        expected.dtype.kind, "a whole number below 2³¹"
    )
    if expected.ndim:
        description = f"a list of {len(expected)} values, each {description}"
    fits = given.shape == expected.shape and (given.dtype == bool) == (
        expected.dtype == bool
    )
    if fits and expected.dtype.kind in "iu":
        fits = bool(np.all((given % 1 == 0) & (np.abs(given) < 2**31)))
    if not fits:
        raise StudyError(f"env_params.{name} = {value!r}: must be {description}.")
    if name == TIME_LIMIT and value < 1:
        raise StudyError(f"env_params.{name} = {value!r}: must be at least 1.")
    return given.astype(np.asarray(default).dtype).tolist()


def find_unused(stepper: Any, defaults: Any) -> frozenset[str]:
    """Return the parameters on which no observation, reward or ending depends.

    It traces a reset and a step, and walks the jaxpr backwards from those outputs.
    """
    key = jax.random.key(0)

    def dynamics(params: Any, state: Any) -> Any:
        first_obs, first_state = stepper.reset(key, params)
        step = stepper.step(key, state, jnp.int32(0), params, lambda *pair: pair)
        obs, next_state = step.env_state
        return (
            first_state,
            next_state,
            (first_obs, obs, step.reward, step.terminated, step.truncated),
        )

    state = jax.eval_shape(lambda: stepper.reset(key, defaults)[1])
    jaxpr = jax.make_jaxpr(dynamics)(defaults, state).jaxpr
    state_size = len(jax.tree.leaves(state))
    dependencies = _add_dependencies(jaxpr, defaultdict(list))
    # Each field of the state comes from a reset, or from the step before.
    for field, var in enumerate(jaxpr.invars[-state_size:]):
        dependencies[id(var)] = [
            jaxpr.outvars[field],
            jaxpr.outvars[state_size + field],
        ]

    needed, frontier = set(), list(jaxpr.outvars[2 * state_size :])
    while frontier:
        if (var_id := id(frontier.pop())) not in needed:
            needed.add(var_id)
            frontier += dependencies.get(var_id, [])
    leaves = zip(
        jax.tree.leaves_with_path(defaults), jaxpr.invars[:-state_size], strict=True
    )
    return frozenset(path[0].name for (path, _), var in leaves if id(var) not in needed)


def _add_dependencies(
    jaxpr: Any, dependencies: dict[int, list[Any]]
) -> dict[int, list[Any]]:
    """Record what each variable is computed from, looking inside `jax.jit` too."""
    for eqn in jaxpr.eqns:
        links = [(var, source) for var in eqn.outvars for source in eqn.invars]
        if eqn.primitive.name == "jit":
            inner = eqn.params["jaxpr"].jaxpr
            _add_dependencies(inner, dependencies)
            links = [
                *zip(eqn.outvars, inner.outvars, strict=True),
                *zip(inner.invars, eqn.invars, strict=True),
            ]
        for var, source in links:
            dependencies[id(var)].append(source)
    return dependencies
