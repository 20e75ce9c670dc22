"""Keeping the first fault of a run whose environment or network is the user's own.

Compiled code cannot raise an error. So a fault, such as a reward of NaN, is kept in the
run's state. It ends the run, and the caller raises it after the block of steps.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_div.problems import faults
from jaxrl_div.problems.faults import Fault, Kind


class Guard(NamedTuple):
    """The first fault of a run, and the length of its current episode."""

    fault: Fault
    episode_length: Array  # []

    @classmethod
    def init(cls) -> "Guard":
        """Return the guard of a run that has taken no step."""
        return cls(faults.none(), jnp.int32(0))

    def note(self, fault: Fault, step: Array, active: Array) -> "Guard":
        """Keep a fault of step number `step`, unless an earlier step had one."""
        found = fault._replace(kind=fault.kind * active, step=step)
        is_later = (found.kind > 0) & (self.fault.step > step)
        kept = self.fault._replace(kind=jnp.where(is_later, 0, self.fault.kind))
        return self._replace(fault=faults.first(kept, found))

    def after_step(
        self,
        fault: Fault,
        *,
        step: Array,
        active: Array,
        done: Array,
        limit_is_terminal: Array,
        episode_limit: int,
        must_end: Array,
    ) -> "Guard":
        """Return the guard after one step of the environment.

        Args:
            fault: What the environment found wrong with the step, if anything.
            step: The step's number, counted from 1.
            active: Whether the run was still going.
            done: Whether the step ended an episode.
            limit_is_terminal: Whether the time limit counts as a termination. If so, an
                environment that cannot tell the two apart does no harm.
            episode_limit: The environment's time limit.
            must_end: Whether an episode that outlasts that limit is a fault.
        """
        about_limit = (fault.kind == Kind.LIMIT_AS_TERMINATION) | (
            fault.kind == Kind.NO_LAST_OBSERVATION
        )
        harmless = about_limit & limit_is_terminal
        length = jnp.where(done, 0, self.episode_length + 1)
        endless = must_end & (length >= episode_limit)
        fault = faults.first(
            fault._replace(kind=jnp.where(harmless, 0, fault.kind)),
            faults.where(endless, Kind.ENDLESS_EPISODE, episode_limit),
        )
        return self.note(fault, step, active)._replace(episode_length=length)
