"""Bootstrap targets."""

import chex
import jax
from jax import Array


@jax.jit
def q_learning_target(r_t: Array, discount_t: Array, q_t: Array) -> Array:
    """Q-learning target (Watkins, 1989).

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
