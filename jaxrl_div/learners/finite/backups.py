"""The Bellman backup of a finite MDP."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div.learners.finite.products import product


def expected_backup(
    transitions: Any, rewards: np.ndarray
) -> Callable[[Array, Array], Array]:
    """Return the backup y(s, a) = r(s, a) + γ Σ P(s′ | s, a) V(s′).

    Args:
        transitions: The probabilities P, shape [S·A, S], dense or sparse.
        rewards: The expected rewards r, shape [S, A].

    Returns:
        A pure function from V [S, ...] and γ [...] to y [S, A, ...].
    """
    expectation = product(transitions, rewards.shape)

    def backup(values: Array, gamma: Array) -> Array:
        next_values = expectation(values)
        return (
            jnp.expand_dims(rewards, range(2, next_values.ndim)) + gamma * next_values
        )

    return backup
