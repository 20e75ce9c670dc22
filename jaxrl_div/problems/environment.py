"""A gymnax environment as learners see it: flat observations, true successors."""

import json
import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div.errors import StudyError
from jaxrl_div.problems import (
    corrections,
    faults,
    packing,
    parameters,
    spaces,
    stepping,
)
from jaxrl_div.problems.catalogue import DISCRETE, MINATAR
from jaxrl_div.problems.faults import Fault, Kind
from jaxrl_div.problems.plugin import PluginRef, fingerprint
from jaxrl_div.problems.registered import Classes, Registration
from jaxrl_div.problems.stepping import TimeStep

Source = str | PluginRef  # a gymnax id, or a user's own
WIDTHS = {"bool": 1, "uint8": 8}  # in bits


class EnvState(NamedTuple):
    """Where an episode stands."""

    obs: Array  # [D]
    state: Any  # gymnax's own
    fault: Fault | None = None  # of the observation, if the environment is checked


@dataclass(frozen=True)
class Environment:
    """The part of an environment that is compiled in.

    Overridden real-valued parameters are not: the methods take them as `traced`, so
    that sweeping one costs no compilation.
    """

    id: Source
    fixed: str  # JSON of the other overrides: counts, switches and arrays
    traced_names: tuple[str, ...]
    obs_shape: tuple[int, ...] = field(compare=False)  # before it is flattened
    actions: range = field(compare=False)  # as the environment numbers them
    max_episode_steps: int = field(compare=False)
    observes_clock: bool = field(compare=False)  # so its time limit is an ending
    packer: packing.Floats = field(compare=False)
    for_workers: Classes | Registration | None = field(compare=False, repr=False)

    @property
    def obs_size(self) -> int:
        return math.prod(self.obs_shape)

    @property
    def num_actions(self) -> int:
        return len(self.actions)

    @property
    def is_checked(self) -> bool:
        """Whether steps look for faults. gymnax's own, as they come, need no check."""
        return self.id not in DISCRETE or self.fixed != "{}" or bool(self.traced_names)

    @property
    def words(self) -> int:
        """That one observation is stored in."""
        return self.packer.words

    def pack(self, env_state: EnvState) -> Array:
        return self.packer.pack(env_state.obs)

    def unpack(self, words: Array) -> Array:
        return self.packer.unpack(words)

    def reset(self, traced: Mapping[str, Array], key: Array) -> EnvState:
        stepper, params = _stepper(self.id, self.fixed)
        env_state = self._env_state(*stepper.reset(key, params.replace(**traced)))
        # Some environments start from Python numbers and step to other types.
        shapes = jax.eval_shape(self.step, traced, key, env_state, jnp.int32(0))
        return jax.tree.map(
            lambda leaf, like: jnp.asarray(leaf, like.dtype),
            env_state,
            shapes.env_state,
        )

    def step(
        self,
        traced: Mapping[str, Array],
        key: Array,
        env_state: EnvState,
        action: Array,
    ) -> TimeStep:
        stepper, params = _stepper(self.id, self.fixed)
        if self.actions.start:
            action = action + self.actions.start
        state = jax.tree.map(jnp.asarray, env_state.state)
        step = stepper.step(
            key, state, action, params.replace(**traced), self._env_state
        )
        if env_state.fault is None or step.fault is None:
            return step._replace(fault=None)
        bad_reward = faults.where(~jnp.isfinite(step.reward), Kind.REWARD, step.reward)
        found = env_state.fault, bad_reward, step.env_state.fault, step.fault
        return step._replace(fault=faults.first(*found))

    def _env_state(self, obs: Any, state: Any) -> EnvState:
        env, params = _instance(self.id, self.fixed)
        space = env.observation_space(params)
        fault = spaces.check(space, obs) if self.is_checked else None
        return EnvState(spaces.encode(space, obs), state, fault)


def without_faults(tree: Any) -> Any:
    """Drop the checks, which are ours, from what a fingerprint covers."""

    def is_fault(node: Any) -> bool:
        return isinstance(node, Fault)

    return jax.tree.map(lambda x: None if is_fault(x) else x, tree, is_leaf=is_fault)


def fingerprints(env: Any) -> list[str]:
    """Of an environment that the user registered with gymnax. Any other has none."""
    if not isinstance(getattr(env, "for_workers", None), Registration):
        return []

    def trial(traced: Mapping[str, Array], seed: Array, action: Array) -> Any:
        key = jax.random.key(seed, impl="threefry2x32")
        first = env.reset(traced, key)
        return without_faults((first, env.step(traced, key, first, action)))

    traced = dict.fromkeys(env.traced_names, np.float32(0))
    with jax.enable_x64(False), jax.default_matmul_precision(None):
        return [fingerprint(env.id, jax.jit(trial).lower(traced, 0, 0))]


def box(env: Environment, traced: Mapping[str, float]) -> tuple[np.ndarray, ...] | None:
    """The least and greatest of each number observed, or None if it is one-hot."""
    instance, params = _instance(env.id, env.fixed)
    params = params.replace(**traced)
    space = instance.observation_space(params)
    if isinstance(space, spaces.DISCRETE):
        return None
    low, high = (
        np.resize(np.asarray(getattr(space, end, default), float), env.obs_size)
        for end, default in (("low", -np.inf), ("high", np.inf))
    )
    # A wrapper that declares a space of its own has changed the observations.
    if instance.observation_space.__module__.startswith("gymnax."):
        for entries, least, greatest in corrections.true_ranges(params):
            low[entries], high[entries] = least, greatest
    return low, high


def make(
    source: Source, overrides: Mapping[str, Any]
) -> tuple[Environment, dict[str, float]]:
    """The environment with `overrides` applied, and the values to pass as `traced`."""
    fault = "does not work as an environment"
    with source.blamed(fault) if isinstance(source, PluginRef) else nullcontext():
        defaults, unused = _instance(source, "{}")[1], partial(_unused, source)
        fixed, traced = parameters.split(_name(source), defaults, overrides, unused)
        fixed_text = json.dumps(fixed, sort_keys=True)
        return _describe(source, fixed_text, tuple(sorted(traced))), traced


@lru_cache(1024)
def _unused(source: Source) -> frozenset[str]:
    with jax.enable_x64(False):
        return parameters.unused_by(*_stepper(source, "{}"))


def _name(source: Source) -> str:
    return source if isinstance(source, str) else repr(source.name)


@lru_cache(1024)
def _describe(source: Source, fixed: str, traced_names: tuple[str, ...]) -> Environment:
    env, params = _instance(source, fixed)
    stepper, _ = _stepper(source, fixed)
    actions = spaces.actions(_name(source), env.action_space(params))
    space = env.observation_space(params)

    def first_two() -> tuple[Any, Any, Any]:
        key = jax.random.key(0)
        obs, state = stepper.reset(key, params)
        state = jax.tree.map(jnp.asarray, state)
        step = stepper.step(key, state, jnp.int32(0), params, lambda obs, state: obs)
        return obs, state, step.env_state

    with jax.enable_x64(False):
        obs, state, next_obs = jax.eval_shape(first_two)
    size = jax.eval_shape(lambda obs: spaces.encode(space, obs), obs).size
    is_array = hasattr(obs, "shape") and not isinstance(space, spaces.DISCRETE)

    packer = packing.Floats(size)
    if isinstance(space, spaces.DISCRETE):
        packer = packing.OneHot(size)
    elif source in MINATAR:
        packer = packing.Bits(size, 1)
    elif is_array and obs.dtype == next_obs.dtype and obs.dtype.name in WIDTHS:
        packer = packing.Bits(size, WIDTHS[obs.dtype.name])

    for_workers: Any = None
    if isinstance(source, str) and source not in DISCRETE:
        for_workers = Registration(source, env, Classes(state, params))
    elif isinstance(source, PluginRef) and source.value is not None:
        for_workers = Classes(state, params)
    return Environment(
        id=source,
        fixed=fixed,
        traced_names=traced_names,
        obs_shape=obs.shape if is_array else (size,),
        actions=actions,
        observes_clock=corrections.observes_clock(params),
        max_episode_steps=int(params.max_steps_in_episode),
        packer=packer,
        for_workers=for_workers,
    )


@lru_cache(1024)
def _instance(source: Source, fixed: str) -> tuple[Any, Any]:
    # The first call may come while tracing, and a cached tracer would leak.
    with jax.ensure_compile_time_eval(), jax.enable_x64(False):
        env, defaults = gymnax.make(source) if isinstance(source, str) else _own(source)
        overrides = {
            name: jnp.asarray(value, getattr(defaults, name).dtype)
            if isinstance(value, list)
            else value
            for name, value in json.loads(fixed).items()
        }
    return env, defaults.replace(**overrides)


def _stepper(
    source: Source, fixed: str
) -> tuple[stepping.Direct | stepping.Public, Any]:
    env, params = _instance(source, fixed)
    return stepping.stepper(_name(source), env), params


def _own(code: PluginRef) -> tuple[Any, Any]:
    """From an environment, or a class or function that makes it, or it and params."""
    made = code.load()
    made = made() if callable(made) else made
    if isinstance(made, tuple):
        return made
    if not hasattr(made, "default_params"):
        raise StudyError(
            f"{code.name!r} is not a gymnax environment: it has no default_params. One "
            "that keeps its own state, as Gymnasium's and dm_env's do, cannot be "
            "compiled. If it wraps a gymnax environment, give that one."
        )
    return made, made.default_params
