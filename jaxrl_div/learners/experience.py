"""The steps of experience that all online learners take in the same way."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div import operators
from jaxrl_div.learners.protocol import Status
from jaxrl_div.problems import faults
from jaxrl_div.problems.faults import Fault, Kind


class Returns(NamedTuple):
    """Of the episode so far, from unclipped rewards."""

    total: Array  # []
    discounted: Array  # []
    weight: Array  # [], of the next reward
    excess: Array | None  # [], that rounding has added to `total`, in float32

    @classmethod
    def none(cls, dtype: Any) -> "Returns":
        zero = jnp.zeros((), dtype)
        excess = zero if zero.dtype == jnp.float32 else None
        return cls(zero, zero, jnp.ones((), dtype), excess)

    def after(self, reward: Array, gamma: Array) -> "Returns":
        """Add a reward. Kahan's summation keeps a long episode's total right."""
        total, excess = self.total + reward, None
        discounted = self.discounted + self.weight * reward
        if self.excess is not None:
            total = self.total + (added := reward - self.excess)
            excess = total - self.total - added
            discounted = jnp.where(gamma == 1, total, discounted)
        return Returns(total, discounted, self.weight * gamma, excess)


class Guard(NamedTuple):
    """The first fault of a run whose task or network is the user's own."""

    fault: Fault
    length: Array  # [], of the episode so far

    @classmethod
    def none(cls) -> "Guard":
        return cls(faults.none(), jnp.int32(0))

    def noting(self, fault: Fault, step: Array, active: Array) -> "Guard":
        """Keep a fault of step number `step`, unless an earlier step had one."""
        found = fault._replace(kind=fault.kind * active, step=step)
        is_later = (found.kind > 0) & (self.fault.step > step)
        kept = self.fault._replace(kind=jnp.where(is_later, 0, self.fault.kind))
        return self._replace(fault=faults.first(kept, found))

    def after(
        self,
        hypers: Any,
        fault: Fault,
        *,
        step: Array,
        active: Array,
        over: Array,
        limit: int,
        must_end: Array,
    ) -> "Guard":
        """Take in a step's fault. If episodes `must_end`, a longer one is a fault."""
        about_limit = (fault.kind == Kind.FOLDED_LIMIT) | (
            fault.kind == Kind.NO_LAST_OBSERVATION
        )
        harmless = about_limit & hypers.limit_is_terminal
        length = jnp.where(over, 0, self.length + 1)
        fault = faults.first(
            fault._replace(kind=jnp.where(harmless, 0, fault.kind)),
            faults.where(must_end & (length >= limit), Kind.ENDLESS_EPISODE, limit),
        )
        return self.noting(fault, step, active)._replace(length=length)


def spent(hypers: Any, state: Any) -> Array:
    """Of the budget, in its own unit."""
    return jnp.where(hypers.in_episodes, state.episodes, state.steps)


def epsilon(hypers: Any, state: Any) -> Array:
    return operators.linear_decay(
        spent(hypers, state),
        start=hypers.epsilon_start,
        end=hypers.epsilon_end,
        duration=hypers.epsilon_decay,
    )


def is_terminal(hypers: Any, terminated: Array, truncated: Array) -> Array:
    """Whether a step is an ending. A time limit is one only if the settings say so."""
    return terminated | (truncated & hypers.limit_is_terminal)


def discount(hypers: Any, terminated: Array, truncated: Array) -> Array:
    """γ, or 0 at an ending."""
    return jnp.where(is_terminal(hypers, terminated, truncated), 0, hypers.gamma)


def status(hypers: Any, state: Any, updates: Array) -> Status:
    done = (spent(hypers, state) >= hypers.budget) | state.nonfinite
    fault = None if state.guard is None else state.guard.fault
    if fault is not None:
        done |= fault.kind > 0
    fraction = spent(hypers, state) / hypers.budget
    return Status(done, jnp.where(done, 1, fraction), updates, fault)


def restarted(over: Array, fresh: Any, going: Any) -> Any:
    return jax.tree.map(lambda new, old: jnp.where(over, new, old), fresh, going)
