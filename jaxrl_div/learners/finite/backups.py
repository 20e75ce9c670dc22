"""The Bellman backup of a finite model."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div.learners.finite.products import product


def expected_backup(
    transitions: Any, rewards: np.ndarray
) -> Callable[[Array, Array], Array]:
    """y(s, a) = r(s, a) + γ Σ P(s′ | s, a) V(s′).

    Args:
        transitions: Shape [S·A, S], dense or sparse.
        rewards: Expected rewards, shape [S, A].

    Returns:
        A pure function from V [S, ...] and γ [...] to y [S, A, ...].
    """
    expect = product(transitions, rewards.shape)

    def backup(values: Array, gamma: Array) -> Array:
        onward = expect(values)
        return jnp.expand_dims(rewards, range(2, onward.ndim)) + gamma * onward

    return backup
