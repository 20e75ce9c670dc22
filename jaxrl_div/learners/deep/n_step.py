"""The n-step buffer, which turns one-step transitions into n-step ones.

Rewards are summed as they arrive, so an n-step transition costs no more to sample from
the replay buffer than a one-step transition does.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import take_unchecked
from jaxrl_div.learners.deep.transition import Transition


class NStepBuffer(NamedTuple):
    """A ring of the latest transitions, which wait for their later rewards."""

    transitions: Transition  # each field has a leading axis of the ring's size
    growing: Array  # whether each one's episode is still going


def init(size: int, words: int) -> NStepBuffer:
    """Return an empty ring of `size` transitions, with `words` in an observation."""
    obs, zeros = jnp.zeros((size, words), jnp.float32), jnp.zeros(size, jnp.float32)
    transitions = Transition(
        obs=obs,
        next_obs=obs,
        action=jnp.zeros(size, jnp.int32),
        reward=zeros,
        discount=zeros,
    )
    return NStepBuffer(transitions, growing=jnp.zeros(size, bool))


def push(
    buffer: NStepBuffer, t: Array, latest: Transition, *, done: Array, n: Array
) -> tuple[NStepBuffer, Transition]:
    """Add step t, and return the transition of step t − n + 1, which is now complete.

        reward = r₁ + γ r₂ + … + γᵐ⁻¹ rₘ        discount = γᵐ, or 0 after a termination

    Here m is n, or fewer if the episode is `done` sooner. There is no correction for
    the exploring actions among those steps.
    """
    waiting, growing = buffer
    size = len(growing)
    grown = waiting._replace(
        next_obs=latest.next_obs,
        reward=waiting.reward + waiting.discount * latest.reward,
        discount=waiting.discount * latest.discount,
    )
    is_new = jnp.arange(size, dtype=jnp.int32) == lax.rem(t, size)

    def by_row(old: Array, extended: Array, new: Array) -> Array:
        shape = (size,) + (1,) * new.ndim
        kept = jnp.where(growing.reshape(shape), extended, old)
        return jnp.where(is_new.reshape(shape), new, kept)

    waiting = jax.tree.map(by_row, waiting, grown, latest)
    oldest = lax.rem(t + size + 1 - n, size)
    complete = jax.tree.map(lambda field: take_unchecked(field, oldest), waiting)
    return NStepBuffer(waiting, (growing | is_new) & ~done), complete
