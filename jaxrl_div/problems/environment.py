"""A gymnax environment as learners see it.

Observations are flat float32 vectors of D numbers. A step returns the true successor
even at the end of an episode, and the learner then starts the next one.
"""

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
from jaxrl_div.problems.registered import PytreeClasses, Registration
from jaxrl_div.problems.stepping import TimeStep

Source = str | PluginRef  # a gymnax id, or a user's own environment
BITS_OF_DTYPE = {"bool": 1, "uint8": 8}


class EnvState(NamedTuple):
    """The current observation and state of an episode."""

    obs: Array  # [D], the flat float32 observation
    state: Any  # the environment's own state
    fault: Fault | None = None  # of the observation, if the environment is checked


@dataclass(frozen=True)
class Environment:
    """The part of an environment that is compiled in, and its pure functions.

    Overrides of real-valued parameters are not compiled in. The methods take them as
    `traced`, so that sweeping one costs no compilation.

    Attributes:
        id: Where the environment comes from.
        fixed: JSON of the other overrides: counts, switches and arrays.
        traced_names: The keys of `traced`.
        obs_shape: The shape of an observation before it is flattened.
        actions: The actions, as the environment numbers them. Learners count from 0.
        max_episode_steps: The time limit.
        observes_clock: Whether the agent sees the time, so that the limit is an ending.
        packer: How an observation is stored in a replay buffer.
        worker_setup: For a user's environment, an object whose unpickling registers it
            and its classes in a worker process.
    """

    id: Source
    fixed: str
    traced_names: tuple[str, ...]
    obs_shape: tuple[int, ...] = field(compare=False)
    actions: range = field(compare=False)
    max_episode_steps: int = field(compare=False)
    observes_clock: bool = field(compare=False)
    packer: packing.Packing = field(compare=False)
    worker_setup: PytreeClasses | Registration | None = field(compare=False, repr=False)

    @property
    def obs_size(self) -> int:
        """The length of a flat observation, D."""
        return math.prod(self.obs_shape)

    @property
    def num_actions(self) -> int:
        """The number of actions."""
        return len(self.actions)

    @property
    def is_checked(self) -> bool:
        """Whether steps look for faults. gymnax's own, unchanged, need no check."""
        return self.id not in DISCRETE or self.fixed != "{}" or bool(self.traced_names)

    @property
    def words(self) -> int:
        """The number of float32 words that one observation takes in a replay buffer."""
        return self.packer.words

    def pack(self, env_state: EnvState) -> Array:
        """Return the current observation as it is stored, shape [words]."""
        return self.packer.pack(env_state.obs)

    def unpack(self, words: Array) -> Array:
        """Return the flat observations [..., D] that these words [..., words] hold."""
        return self.packer.unpack(words)

    def reset(self, traced: Mapping[str, Array], key: Array) -> EnvState:
        """Return the first state of an episode."""
        stepper, params = _stepper(self.id, self.fixed)
        env_state = self._make_env_state(*stepper.reset(key, params.replace(**traced)))
        # Some environments start from Python numbers and step to other types.
        shapes = jax.eval_shape(self.step, traced, key, env_state, jnp.int32(0))
        return jax.tree.map(
            lambda leaf, expected: jnp.asarray(leaf, expected.dtype),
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
        """Take one action, numbered from 0, and return what follows from it."""
        stepper, params = _stepper(self.id, self.fixed)
        if self.actions.start:
            action = action + self.actions.start
        state = jax.tree.map(jnp.asarray, env_state.state)
        step = stepper.step(
            key, state, action, params.replace(**traced), self._make_env_state
        )
        if env_state.fault is None or step.fault is None:
            return step._replace(fault=None)
        bad_reward = faults.where(~jnp.isfinite(step.reward), Kind.REWARD, step.reward)
        candidates = env_state.fault, bad_reward, step.env_state.fault, step.fault
        return step._replace(fault=faults.first(*candidates))

    def _make_env_state(self, obs: Any, state: Any) -> EnvState:
        """Flatten and check one of the environment's own observations."""
        env, params = _instantiate(self.id, self.fixed)
        space = env.observation_space(params)
        fault = spaces.check(space, obs) if self.is_checked else None
        return EnvState(spaces.encode(space, obs), state, fault)


def without_faults(tree: Any) -> Any:
    """Return a pytree without its faults, so that no fingerprint covers our checks."""

    def is_fault(node: Any) -> bool:
        return isinstance(node, Fault)

    return jax.tree.map(lambda x: None if is_fault(x) else x, tree, is_leaf=is_fault)


def fingerprints(env: Any) -> list[str]:
    """Return the fingerprint of an environment that the user registered with gymnax.

    The list is empty for any other environment.
    """
    if not isinstance(getattr(env, "worker_setup", None), Registration):
        return []

    # Stored fingerprints depend on this function's name, operations and outputs.
    def trial(traced: Mapping[str, Array], seed: Array, action: Array) -> Any:
        key = jax.random.key(seed, impl="threefry2x32")
        first = env.reset(traced, key)
        return without_faults((first, env.step(traced, key, first, action)))

    traced = dict.fromkeys(env.traced_names, np.float32(0))
    with jax.enable_x64(False), jax.default_matmul_precision(None):
        return [fingerprint(env.id, jax.jit(trial).lower(traced, 0, 0))]


def observation_bounds(
    env: Environment, traced: Mapping[str, float]
) -> tuple[np.ndarray, ...] | None:
    """Return the least and the greatest observation, each of shape [D].

    It returns None if the observation is a one-hot state number.
    """
    instance, params = _instantiate(env.id, env.fixed)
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
    """Return the environment with `overrides` applied, and its `traced` values.

    Raises:
        StudyError: If an override cannot take effect, or a user's environment fails.
    """
    failure = "does not work as an environment"
    with source.on_failure(failure) if isinstance(source, PluginRef) else nullcontext():
        _, defaults = _instantiate(source, "{}")
        fixed, traced = parameters.split(
            _display_name(source),
            defaults,
            overrides,
            get_unused=partial(_unused_parameters, source),
        )
        fixed_json = json.dumps(fixed, sort_keys=True)
        return _build(source, fixed_json, tuple(sorted(traced))), traced


@lru_cache(1024)
def _unused_parameters(source: Source) -> frozenset[str]:
    with jax.enable_x64(False):
        return parameters.find_unused(*_stepper(source, "{}"))


def _display_name(source: Source) -> str:
    return source if isinstance(source, str) else repr(source.name)


@lru_cache(1024)
def _build(source: Source, fixed: str, traced_names: tuple[str, ...]) -> Environment:
    """Trace a reset and a step, to learn the shapes and types of observations."""
    env, params = _instantiate(source, fixed)
    stepper, _ = _stepper(source, fixed)
    actions = spaces.actions(_display_name(source), env.action_space(params))
    space = env.observation_space(params)

    def reset_and_step() -> tuple[Any, Any, Any]:
        key = jax.random.key(0)
        obs, state = stepper.reset(key, params)
        state = jax.tree.map(jnp.asarray, state)
        step = stepper.step(key, state, jnp.int32(0), params, lambda obs, state: obs)
        return obs, state, step.env_state

    with jax.enable_x64(False):
        obs, state, next_obs = jax.eval_shape(reset_and_step)
    size = jax.eval_shape(lambda obs: spaces.encode(space, obs), obs).size
    is_array = hasattr(obs, "shape") and not isinstance(space, spaces.DISCRETE)

    packer = packing.Packing(size)
    if isinstance(space, spaces.DISCRETE):
        packer = packing.OneHot(size)
    elif source in MINATAR:
        packer = packing.Bits(size, width=1)
    elif is_array and obs.dtype == next_obs.dtype and obs.dtype.name in BITS_OF_DTYPE:
        packer = packing.Bits(size, width=BITS_OF_DTYPE[obs.dtype.name])

    worker_setup: Any = None
    if isinstance(source, str) and source not in DISCRETE:
        worker_setup = Registration(source, env, PytreeClasses(state, params))
    elif isinstance(source, PluginRef) and source.value is not None:
        worker_setup = PytreeClasses(state, params)
    return Environment(
        id=source,
        fixed=fixed,
        traced_names=traced_names,
        obs_shape=obs.shape if is_array else (size,),
        actions=actions,
        observes_clock=corrections.observes_clock(params),
        max_episode_steps=int(params.max_steps_in_episode),
        packer=packer,
        worker_setup=worker_setup,
    )


@lru_cache(1024)
def _instantiate(source: Source, fixed: str) -> tuple[Any, Any]:
    """Return gymnax's object, and its parameters with the `fixed` overrides."""
    # The first call may come while tracing, and a cached tracer would leak.
    with jax.ensure_compile_time_eval(), jax.enable_x64(False):
        env, defaults = (
            gymnax.make(source) if isinstance(source, str) else _load_plugin(source)
        )
        overrides = {
            name: jnp.asarray(value, getattr(defaults, name).dtype)
            if isinstance(value, list)
            else value
            for name, value in json.loads(fixed).items()
        }
    return env, defaults.replace(**overrides)


def _stepper(
    source: Source, fixed: str
) -> tuple[stepping.DirectStepper | stepping.PublicStepper, Any]:
    env, params = _instantiate(source, fixed)
    return stepping.make_stepper(_display_name(source), env), params


def _load_plugin(ref: PluginRef) -> tuple[Any, Any]:
    """Return a user's environment and its default parameters.

    The plug-in is an environment, a pair of one and its parameters, or a class or
    function that makes either.
    """
    loaded = ref.load()
    loaded = loaded() if callable(loaded) else loaded
    if isinstance(loaded, tuple):
        return loaded
    if not hasattr(loaded, "default_params"):
        raise StudyError(
            f"{ref.name!r} is not a gymnax environment: it has no default_params. One "
            "that keeps its own state, as Gymnasium's and dm_env's do, cannot be "
            "compiled. If it wraps a gymnax environment, give that one."
        )
    return loaded, loaded.default_params
