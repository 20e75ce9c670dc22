"""One step of a gymnax environment, with the true successor at an episode's end.

gymnax's public `step` resets a finished episode, which hides its last observation.
Where `step` is gymnax's own, `Direct` calls the `step_env` inside it, which gives the
same transitions and lets a learner draw its resets in bulk. Any other `step`, such as a
wrapper's, may do anything, so `Public` calls it as it is.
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
    """What one step gave. Each array has shape []."""

    env_state: Any  # the true successor, even when the episode is over
    reward: Array
    terminated: Array
    truncated: Array
    fault: Fault | None = None  # if the environment is checked
    restart: Any = None  # if it resets itself: the env_state that the next episode has


# Makes a env_state of an observation and a state.
Place = Callable[[Any, Any], Any]


class Direct(NamedTuple):
    """An environment whose `reset` and `step` are gymnax's own."""

    env: Any

    def reset(self, key: Array, params: Any) -> tuple[Any, Any]:
        return self.env.reset_env(key, params)

    def step(
        self, key: Array, state: Any, action: Array, params: Any, place: Place
    ) -> TimeStep:
        obs, after, reward, ended, _ = self.env.step_env(key, state, action, params)
        successor, reward, terminated = place(obs, after), _real(reward), _flag(ended)
        truncated = _flag(self.env.is_truncated(after, params))
        # Unless the ending depends on the limit, XLA merges this step with the first.
        unlimited = self.env.step_env(key, state, action, _one_step_longer(params))
        folded = faults.where(terminated & ~_flag(unlimited[3]), Kind.FOLDED_LIMIT)
        return TimeStep(successor, reward, terminated, truncated, folded)


class PublicState(NamedTuple):
    """The environment's own state, and what its steps have shown about it."""

    state: Any
    # Whether info["final_observation"] has equalled the observation within episodes.
    # It does not under a wrapper that changes only the observation.
    has_final_observation: Array


class Public(NamedTuple):
    """An environment with a `reset` or `step` of its own, which resets itself.

    The episode's last observation is info["final_observation"]. If the wrappers do not
    keep that up, it is what the same step observes when the time limit is one later.
    """

    env: Any

    def reset(self, key: Array, params: Any) -> tuple[Any, PublicState]:
        obs, state = self.env.reset(key, params)
        return obs, PublicState(state, jnp.array(True))

    def step(
        self, key: Array, state: PublicState, action: Array, params: Any, place: Place
    ) -> TimeStep:
        call = partial(self._call, key, state.state, action)
        obs, after, reward, terminated, truncated, final_obs = call(params)
        later_obs, _, _, *later_flags, later_final_obs = call(_one_step_longer(params))
        goes_on = ~(later_flags[0] | later_flags[1])

        trusted = state.has_final_observation & (
            ~goes_on | _equal(later_obs, later_final_obs)
        )
        if not _have_one_shape(obs, final_obs):
            trusted, final_obs = jnp.array(False), obs
        last_obs = _select(trusted, final_obs, later_obs)

        folded = terminated & ~later_flags[0]
        unknown = truncated & ~terminated & ~trusted & ~goes_on
        fault = faults.first(
            faults.where(folded, Kind.FOLDED_LIMIT),
            faults.where(unknown, Kind.NO_LAST_OBSERVATION),
        )
        after = PublicState(after, trusted)
        successor = place(_select(terminated | truncated, last_obs, obs), after)
        return TimeStep(
            successor, _real(reward), terminated, truncated, fault, place(obs, after)
        )

    def _call(self, key: Array, state: Any, action: Array, params: Any) -> Any:
        """Call `step`, which before gymnax 1.1 had one flag for both kinds of end."""
        obs, state, reward, *flags, info = self.env.step(key, state, action, params)
        if len(flags) == 1:
            timed_out = _flag(info.get("truncated", False))
            timed_out &= ~_flag(info.get("terminated", False))
            flags = [_flag(flags[0]) & ~timed_out, _flag(flags[0]) & timed_out]
        terminated, truncated = map(_flag, flags)
        return obs, state, reward, terminated, truncated, info.get("final_observation")


def stepper(name: str, env: Any) -> Direct | Public:
    """Return the way to step `env` that gives what its public methods give."""
    if not all(map(_is_from_gymnax, (env.reset, env.step))):
        return Public(env)
    # A wrapper passes the methods that it lacks to the environment inside it.
    inner = env.step.__self__
    for method in ("reset_env", "step_env", "is_truncated"):
        if getattr(env, method) != getattr(inner, method):
            raise StudyError(
                f"{name} wraps an environment and defines `{method}`, which the public "
                "`reset` and `step` of a wrapper never call. Define those instead."
            )
    return Direct(inner)


def _is_from_gymnax(method: Any) -> bool:
    """Whether it is the method of one of gymnax's environments, and no wrapper's."""
    module = getattr(method, "__module__", None) or ""
    return hasattr(method, "__self__") and module.startswith("gymnax.environments.")


def _one_step_longer(params: Any) -> Any:
    return params.replace(max_steps_in_episode=params.max_steps_in_episode + 1)


def _real(value: Any) -> Array:
    return jnp.asarray(value, jnp.float32).reshape(())


def _flag(value: Any) -> Array:
    return jnp.asarray(value, bool).reshape(())


def _select(condition: Array, one: Any, other: Any) -> Any:
    def choose(a: Array, b: Array) -> Array:
        return jnp.where(condition, a, b).astype(jnp.result_type(b))

    return jax.tree.map(choose, one, other)


def _have_one_shape(one: Any, other: Any) -> bool:
    return jax.tree.map(jnp.shape, one) == jax.tree.map(jnp.shape, other)


def _equal(one: Any, other: Any) -> Array:
    if not _have_one_shape(one, other):
        return jnp.array(False)
    # XLA may round two copies of one calculation differently.
    close = jax.tree.map(partial(jnp.allclose, rtol=1e-6, atol=0), one, other)
    return jnp.stack(jax.tree.leaves(close)).all()
