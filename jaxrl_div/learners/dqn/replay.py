"""Replay memory: a ring with one packed row for each transition.

A row holds both observations, so no sample can join two episodes, or old data and
new. It is one array because XLA then writes it in place; with an array for each
field, it copies some of them whole on every step.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.operators.spelling import below, rows, settled
from jaxrl_div.problems.packing import from_word, to_word


class Experience(NamedTuple):
    """One transition, or several with a leading axis.

    Observations are the environment's packed words on the way in, and [D] when read.
    """

    obs: Array
    next_obs: Array  # n steps later, or at the episode's end
    action: Array  # []
    reward: Array  # [], discounted and summed over those steps
    discount: Array  # [], of the value of `next_obs`


def empty(slots: int, words: int) -> Array:
    """Rows are padded to 32 bytes, so that a short one lies in one cache line."""
    return jnp.zeros((slots, -(-(2 * words + 3) // 8) * 8), jnp.float32)


def write(memory: Array, t: Array, experience: Experience) -> Array:
    """Store the transition that became whole at step t."""
    fields = experience._replace(action=to_word(experience.action))
    row = jnp.concatenate([x.ravel() for x in fields])
    row = jnp.pad(row, (0, memory.shape[1] - len(row)))
    return lax.dynamic_update_index_in_dim(
        memory, row, lax.rem(t, len(memory)), 0, allow_negative_indices=False
    )


def read(memory: Array, slots: Array, env: Any) -> Experience:
    words, scalars = jnp.split(settled(rows(memory, slots)), [2 * env.words], 1)
    both = env.unpack(words.reshape(len(words), 2, env.words))
    return Experience(
        both[:, 0],
        both[:, 1],
        from_word(scalars[:, 0]),
        scalars[:, 1],
        scalars[:, 2],
    )


def remembered(t: Array, capacity: Array, n_step: Array) -> Array:
    """How many transitions can be sampled after step t; 1 until one is whole."""
    return jnp.clip(t + 2 - n_step, 1, capacity)


def slot_of(size: int, t: Array, age: Array) -> Array:
    """Transitions are chosen by age, so no choice depends on the ring's size."""
    slot = lax.rem(t, size) - age
    return jnp.where(slot < 0, slot + size, slot)


def choose_slots(
    size: int, t: Array, bits: Array, *, stored: Array, uniform: Array
) -> Array:
    """The slots to learn from, once step t's transition is stored.

    Args:
        size: Slots in the ring.
        t: The step, shape [].
        bits: Random uint32, shape [B].
        stored: How many transitions are remembered, shape [].
        uniform: Sample with replacement if true, else take the latest B, shape [].
    """
    random_age = below(jnp.minimum(stored, size), bits)
    age = jnp.where(uniform, random_age, jnp.arange(len(bits), dtype=jnp.int32))
    return slot_of(size, t, age)
