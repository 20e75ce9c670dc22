"""Bootstrap targets for action values."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


@jax.jit
def q_learning_target(r_t: Array, discount_t: Array, q_t: Array) -> Array:
    """Return the Q-learning target (Watkins, 1989).

        y = r + discount * max_a q[a]

    Args:
        r_t: Reward, shape [].
        discount_t: Zero on termination, otherwise gamma, shape [].
        q_t: Values of the next state, from the target network if any, shape [A].

    Returns:
        The target, shape [], with gradients stopped.
    """
    chex.assert_rank([r_t, discount_t, q_t], [0, 0, 1])
    return jax.lax.stop_gradient(r_t + discount_t * q_t.max())


@jax.jit
def double_q_target(
    r_t: Array, discount_t: Array, q_t: Array, *, selector_t: Array
) -> Array:
    """Return the double Q-learning target (van Hasselt, 2010).

        y = r + discount * q[argmax(selector)]

    Double DQN scores with the target network and selects with the online one. Inverse
    double Q-learning swaps them.

    Args:
        r_t: Reward, shape [].
        discount_t: Zero on termination, otherwise gamma, shape [].
        q_t: Values that score the next action, shape [A].
        selector_t: Values that choose it, shape [A]. Ties go to the first.

    Returns:
        The target, shape [], with gradients stopped.
    """
    chex.assert_rank([r_t, discount_t, q_t], [0, 0, 1])
    chex.assert_equal_shape([q_t, selector_t])
    return jax.lax.stop_gradient(r_t + discount_t * q_t[jnp.argmax(selector_t)])
