"""The unit of experience that a deep learner trains on."""

from typing import NamedTuple

from jax import Array


class Transition(NamedTuple):
    """One transition, or a batch of them with a leading axis.

    On the way into a replay buffer, observations are the environment's packed words.
    On the way out they are flat float32 vectors, of shape [D].
    """

    obs: Array
    next_obs: Array  # n steps later, or at the episode's end if that comes sooner
    action: Array  # []
    reward: Array  # [], the discounted sum over those steps
    discount: Array  # [], the factor of the value of `next_obs`; 0 at a termination
