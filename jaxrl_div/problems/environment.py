"""A gymnax environment as learners see it: flat float32 observations, no auto-reset."""

import json
import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.spaces import Discrete
from jax import Array

from jaxrl_div.problems import packing, parameters
from jaxrl_div.problems.catalogue import DISCRETE, MINATAR, continuous_actions
from jaxrl_div.problems.plugin import Code, fingerprint
from jaxrl_div.problems.registered import Classes, Registration

Source = str | Code  # a gymnax id, or a user's own
WIDTHS = {"bool": 1, "uint8": 8}  # in bits


class Position(NamedTuple):
    """Where an episode stands."""

    obs: Array  # [D]
    state: Any  # gymnax's own


class Transition(NamedTuple):
    position: Position  # the true successor, even when the episode is over
    reward: Array  # []
    terminated: Array  # []
    truncated: Array  # []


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
    num_actions: int = field(compare=False)
    max_episode_steps: int = field(compare=False)
    packer: packing.Floats = field(compare=False)
    for_workers: Classes | Registration | None = field(compare=False, repr=False)

    @property
    def obs_size(self) -> int:
        return math.prod(self.obs_shape)

    @property
    def words(self) -> int:
        """That one observation is stored in."""
        return self.packer.words

    def pack(self, position: Position) -> Array:
        return self.packer.pack(position.obs)

    def unpack(self, words: Array) -> Array:
        return self.packer.unpack(words)

    def reset(self, traced: Mapping[str, Array], key: Array) -> Position:
        env, params = _instance(self.id, self.fixed)
        obs, state = env.reset_env(key, params.replace(**traced))
        position = Position(_encode(env.observation_space(params), obs), state)
        # Some environments start from Python numbers and step to other types.
        shapes = jax.eval_shape(self.step, traced, key, position, jnp.int32(0))
        return jax.tree.map(
            lambda leaf, like: jnp.asarray(leaf, like.dtype), position, shapes.position
        )

    def step(
        self, traced: Mapping[str, Array], key: Array, position: Position, action: Array
    ) -> Transition:
        env, fixed_params = _instance(self.id, self.fixed)
        params = fixed_params.replace(**traced)
        state = jax.tree.map(jnp.asarray, position.state)
        obs, state, reward, terminated, _ = env.step_env(key, state, action, params)
        return Transition(
            Position(_encode(env.observation_space(fixed_params), obs), state),
            jnp.asarray(reward, jnp.float32).reshape(()),
            jnp.asarray(terminated, bool).reshape(()),
            jnp.asarray(env.is_truncated(state, params), bool).reshape(()),
        )


def fingerprints(env: Any) -> list[str]:
    """Of an environment that the user registered with gymnax. Any other has none."""
    if not isinstance(getattr(env, "for_workers", None), Registration):
        return []

    def trial(traced: Mapping[str, Array], seed: Array, action: Array) -> Any:
        key = jax.random.key(seed, impl="threefry2x32")
        first = env.reset(traced, key)
        return first, env.step(traced, key, first, action)

    traced = dict.fromkeys(env.traced_names, np.float32(0))
    with jax.enable_x64(False):
        return [fingerprint(env.id, jax.jit(trial).lower(traced, 0, 0))]


def box(env: Environment, traced: Mapping[str, float]) -> tuple[np.ndarray, ...] | None:
    """The least and greatest of each number observed, or None if it is one-hot."""
    instance, params = _instance(env.id, env.fixed)
    space = instance.observation_space(params.replace(**traced))
    if isinstance(space, Discrete):
        return None
    return tuple(
        np.resize(np.asarray(getattr(space, end, default), float), env.obs_size)
        for end, default in (("low", -np.inf), ("high", np.inf))
    )


def make(
    source: Source, overrides: Mapping[str, Any]
) -> tuple[Environment, dict[str, float]]:
    """The environment with `overrides` applied, and the values to pass as `traced`."""
    fault = "does not work as an environment"
    with source.blamed(fault) if isinstance(source, Code) else nullcontext():
        env, defaults = _instance(source, "{}")
        fixed, traced = parameters.split(_name(source), env, defaults, overrides)
        fixed_text = json.dumps(fixed, sort_keys=True)
        return _describe(source, fixed_text, tuple(sorted(traced))), traced


def _name(source: Source) -> str:
    return source if isinstance(source, str) else repr(source.name)


@lru_cache(1024)
def _describe(source: Source, fixed: str, traced_names: tuple[str, ...]) -> Environment:
    env, params = _instance(source, fixed)
    actions = env.action_space(params)
    if not isinstance(actions, Discrete):
        raise continuous_actions(_name(source))
    space, key = env.observation_space(params), jax.random.key(0)
    obs, state = jax.eval_shape(lambda: env.reset_env(key, params))
    size = jax.eval_shape(lambda obs: _encode(space, obs), obs).size
    is_array = hasattr(obs, "shape") and not isinstance(space, Discrete)

    packer = packing.Floats(size)
    if isinstance(space, Discrete):
        packer = packing.OneHot(size)
    elif source in MINATAR:
        packer = packing.Bits(size, 1)
    elif is_array and obs.dtype.name in WIDTHS:
        packer = packing.Bits(size, WIDTHS[obs.dtype.name])

    for_workers: Any = None
    if isinstance(source, str) and source not in DISCRETE:
        for_workers = Registration(source, env, Classes(state, params))
    elif isinstance(source, Code) and source.value is not None:
        for_workers = Classes(state, params)
    return Environment(
        id=source,
        fixed=fixed,
        traced_names=traced_names,
        obs_shape=obs.shape if is_array else (size,),
        num_actions=int(actions.n),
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


def _own(code: Code) -> tuple[Any, Any]:
    """From an environment, or a class or function that makes it, or it and params."""
    made = code.load()
    made = made() if callable(made) else made
    return made if isinstance(made, tuple) else (made, made.default_params)


def _encode(space: Any, obs: Any) -> Array:
    """One-hot for a discrete observation; otherwise its numbers in a row."""
    if isinstance(space, Discrete):
        return jax.nn.one_hot(jnp.squeeze(obs), space.n, dtype=jnp.float32)
    leaves = [jnp.ravel(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(obs)]
    return jnp.concatenate(leaves)
