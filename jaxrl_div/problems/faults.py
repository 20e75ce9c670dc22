"""Faults of a task that show only while it runs, such as a reward of NaN.

Compiled code cannot raise, so it passes a `Fault` along, and the host raises an error.
Such a run says nothing about divergence, and never becomes a result.
"""

from enum import IntEnum, auto
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl_div.errors import StudyError


class Kind(IntEnum):
    """The kinds of fault. Their numbers start at 1, since 0 stands for no fault."""

    REWARD = auto()
    OBSERVATION = auto()
    OUTSIDE_SPACE = auto()
    LARGE_INTEGER = auto()
    LIMIT_AS_TERMINATION = auto()
    NO_LAST_OBSERVATION = auto()
    ENDLESS_EPISODE = auto()
    NEGATIVE_FEATURE = auto()
    FINITE_MASK = auto()


MESSAGES = {
    Kind.REWARD: "the environment gave a reward of {value:g}. Rewards must be finite.",
    Kind.OBSERVATION: "the environment's observation held {value:g}. Observations must "
    "be finite.",
    Kind.OUTSIDE_SPACE: "the environment observed {value:g}, which is outside the "
    "Discrete space that its observation_space declares.",
    Kind.LARGE_INTEGER: "the environment observed a whole number of about {value:g}, "
    "which float32 would round. Scale it, or observe it in parts.",
    Kind.LIMIT_AS_TERMINATION: "the environment reported its time limit as "
    "termination, so "
    "nothing can bootstrap through it. Leave max_steps_in_episode out of `done`, since "
    "gymnax applies the limit itself. If the limit is part of the task, set "
    'time_limit = "terminal".',
    Kind.NO_LAST_OBSERVATION: "the environment cut an episode short and did not give "
    'its last observation. Each wrapper must treat info["final_observation"] as it '
    'treats the observation. Or set time_limit = "terminal".',
    Kind.ENDLESS_EPISODE: "an episode went on past the limit of {value:,.0f} steps, "
    "and may never end. The environment must add 1 to state.time on each step, and "
    "max_steps_in_episode must cover its longest episode.",
    Kind.NEGATIVE_FEATURE: "averaging and normalising need features that are not "
    "negative, and the environment observed {value:g}.",
    Kind.FINITE_MASK: "the untrained network gave an action the value {value:g}. To "
    "mask an illegal action, give it -jnp.inf, which exploration then avoids.",
}


class Fault(NamedTuple):
    """A record of one fault, or of none. Every field has shape []."""

    kind: Array  # a `Kind`, or 0 for none
    value: Array  # the number at fault, for the message
    step: Array  # the run's step, counted from 1, or 0 until a learner fills it in


def none() -> Fault:
    """Return the absence of a fault."""
    return Fault(jnp.int32(0), jnp.float32(0), jnp.int32(0))


def where(is_faulty: ArrayLike, kind: Kind, values: ArrayLike = 0) -> Fault:
    """Return a fault if any entry `is_faulty`, with the first such of `values`."""
    mask, numbers = (x.ravel() for x in jnp.broadcast_arrays(is_faulty, values))
    value = numbers[jax.lax.argmax(mask, 0, jnp.int32)].astype(jnp.float32)
    return Fault(mask.any() * jnp.int32(kind), value, jnp.int32(0))


def check_observations(values: Array) -> Fault:
    """Return a fault if any of these observed numbers is not finite."""
    return where(~jnp.isfinite(values), Kind.OBSERVATION, values)


def first(*faults: Fault) -> Fault:
    """Return the first of the arguments that is a fault, if any is."""

    def earlier(one: Fault, other: Fault) -> Fault:
        return jax.tree.map(partial(jnp.where, one.kind > 0), one, other)

    return reduce(earlier, faults)


def raise_any(faults: Fault, seeds: Any) -> None:
    """Raise a `StudyError` for the first run that has a fault.

    `seeds` and each field of `faults` have one entry for each run.
    """
    columns = (jax.device_get(x).ravel().tolist() for x in (*faults, seeds))
    for kind, value, step, seed in zip(*columns, strict=True):
        if kind:
            reason = MESSAGES[Kind(kind)].format(value=value)
            raise StudyError(f"at step {step:,} of a run with seed {seed}, {reason}")
