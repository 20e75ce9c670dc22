"""One step of a gymnax environment, with the true successor at an episode's end.

gymnax's public `step` resets a finished episode, which hides its last observation.
Where `step` is gymnax's own, `DirectStepper` calls the `step_env` inside it, which
gives the same transitions and lets a learner draw its resets in bulk. Any other `step`,
such as a wrapper's, may do anything, so `PublicStepper` calls it as it is.

A step also reports any fault of the environment, such as a time limit that it calls a
termination. A fault ends the run, and the user gets the error that `faults` has for it.

Do not rename the fields of `TimeStep` or `PublicState`. Stored results identify a
user's environment by a digest of its traced step, which includes those names. After a
renaming, every such environment would look edited.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.errors import StudyError
from jaxrl_div.problems import faults
from jaxrl_div.problems.faults import Fault, Kind


class TimeStep(NamedTuple):
    """The result of one step. The reward and the flags have shape []."""

    env_state: Any  # the true successor, even when the episode is over
    reward: Array
    terminated: Array
    truncated: Array
    fault: Fault | None = None  # if the environment is checked
    restart: Any = None  # the next episode's env_state, if the step reset itself


# It turns an environment's own observation and state into `TimeStep.env_state`.
MakeEnvState = Callable[[Any, Any], Any]


class DirectStepper(NamedTuple):
    """The stepper for an environment whose `reset` and `step` are gymnax's own."""

    env: Any

    def reset(self, key: Array, params: Any) -> tuple[Any, Any]:
        """Return the first observation and state of an episode."""
        return self.env.reset_env(key, params)

    def step(
        self,
        key: Array,
        state: Any,
        action: Array,
        params: Any,
        make_env_state: MakeEnvState,
    ) -> TimeStep:
        """Take one step, with no reset if the episode ends."""
        obs, next_state, reward, done, _ = self.env.step_env(key, state, action, params)
        successor = make_env_state(obs, next_state)
        reward, terminated = _as_scalar(reward), _as_bool(done)
        truncated = _as_bool(self.env.is_truncated(next_state, params))
        # A termination that goes away under a later limit is really a truncation.
        # Unless the ending depends on the limit, XLA merges this step with the first.
        later_params = _one_step_longer(params)
        *_, later_done, _ = self.env.step_env(key, state, action, later_params)
        fault = faults.where(
            terminated & ~_as_bool(later_done), Kind.LIMIT_AS_TERMINATION
        )
        return TimeStep(successor, reward, terminated, truncated, fault)


class PublicState(NamedTuple):
    """The environment's own state, and what its steps have shown about it."""

    state: Any
    # Whether info["final_observation"] can be trusted: it has equalled the observation
    # within episodes. It does not under a wrapper that changes only the observation.
    has_final_observation: Array


class PublicStepper(NamedTuple):
    """The stepper for an environment with its own `reset` or `step`.

    Such an environment resets itself, and the episode's last observation is
    info["final_observation"]. If the wrappers do not keep that up, it is what the same
    step observes when the time limit is one step later.
    """

    env: Any

    def reset(self, key: Array, params: Any) -> tuple[Any, PublicState]:
        """Return the first observation and state of an episode."""
        obs, state = self.env.reset(key, params)
        return obs, PublicState(state, jnp.array(True))

    def step(
        self,
        key: Array,
        state: PublicState,
        action: Array,
        params: Any,
        make_env_state: MakeEnvState,
    ) -> TimeStep:
        """Take one step, and return both its true successor and the state after it."""
        call = partial(self._call, key, state.state, action)
        obs, next_state, reward, terminated, truncated, final_obs = call(params)
        later = call(_one_step_longer(params))
        later_obs, _, _, later_terminated, later_truncated, later_final_obs = later
        continues_later = ~(later_terminated | later_truncated)

        trusted = state.has_final_observation & (
            ~continues_later | _all_close(later_obs, later_final_obs)
        )
        if not _same_shapes(obs, final_obs):
            trusted, final_obs = jnp.array(False), obs
        last_obs = _select(trusted, final_obs, later_obs)

        # A termination that goes away under a later limit is really a truncation.
        limit_as_termination = terminated & ~later_terminated
        last_obs_unknown = truncated & ~terminated & ~trusted & ~continues_later
        fault = faults.first(
            faults.where(limit_as_termination, Kind.LIMIT_AS_TERMINATION),
            faults.where(last_obs_unknown, Kind.NO_LAST_OBSERVATION),
        )
        next_state = PublicState(next_state, trusted)
        successor = make_env_state(
            _select(terminated | truncated, last_obs, obs), next_state
        )
        return TimeStep(
            env_state=successor,
            reward=_as_scalar(reward),
            terminated=terminated,
            truncated=truncated,
            fault=fault,
            restart=make_env_state(obs, next_state),
        )

    def _call(self, key: Array, state: Any, action: Array, params: Any) -> Any:
        """Call `step`, which before gymnax 1.1 had one flag for both kinds of end."""
        obs, state, reward, *flags, info = self.env.step(key, state, action, params)
        if len(flags) == 1:
            timed_out = _as_bool(info.get("truncated", False))
            timed_out &= ~_as_bool(info.get("terminated", False))
            flags = [_as_bool(flags[0]) & ~timed_out, _as_bool(flags[0]) & timed_out]
        terminated, truncated = map(_as_bool, flags)
        return obs, state, reward, terminated, truncated, info.get("final_observation")


def make_stepper(name: str, env: Any) -> DirectStepper | PublicStepper:
    """Return the way to step `env` that gives what its public methods give."""
    if not all(map(_is_from_gymnax, (env.reset, env.step))):
        return PublicStepper(env)
    # A wrapper passes the methods that it lacks to the environment inside it.
    inner = env.step.__self__
    for method in ("reset_env", "step_env", "is_truncated"):
        if getattr(env, method) != getattr(inner, method):
            raise StudyError(
                f"{name} wraps an environment and defines `{method}`, which the public "
                "`reset` and `step` of a wrapper never call. Define those instead."
            )
    return DirectStepper(inner)


def _is_from_gymnax(method: Any) -> bool:
    """Return whether a method is that of a gymnax environment, and no wrapper's."""
    module = getattr(method, "__module__", None) or ""
    return hasattr(method, "__self__") and module.startswith("gymnax.environments.")


def _one_step_longer(params: Any) -> Any:
    return params.replace(max_steps_in_episode=params.max_steps_in_episode + 1)


def _as_scalar(value: Any) -> Array:
    return jnp.asarray(value, jnp.float32).reshape(())


def _as_bool(value: Any) -> Array:
    return jnp.asarray(value, bool).reshape(())


def _select(condition: Array, one: Any, other: Any) -> Any:
    def choose(a: Array, b: Array) -> Array:
        return jnp.where(condition, a, b).astype(jnp.result_type(b))

    return jax.tree.map(choose, one, other)


def _same_shapes(one: Any, other: Any) -> bool:
    return jax.tree.map(jnp.shape, one) == jax.tree.map(jnp.shape, other)


def _all_close(one: Any, other: Any) -> Array:
    if not _same_shapes(one, other):
        return jnp.array(False)
    # XLA may round two copies of one calculation differently.
    close = jax.tree.map(partial(jnp.allclose, rtol=1e-6, atol=0), one, other)
    return jnp.stack(jax.tree.leaves(close)).all()
