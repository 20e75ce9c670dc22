"""Q(s, a) and its gradient, for one hidden layer with few inputs and few actions.

    h = relu(obs w1 + b1)        Q(s, a) = h · w2[a] + b2[a]

The backward pass scales the few inputs by the incoming gradient, where `layers` scales
the whole hidden layer. That saves a pass over the layer, and leaves only vector-matrix
products.

An inactive unit's weight in w2 is never read. So if that weight is not finite, Q(s, a)
stays finite where the plain network gives NaN. The run is still found to be non-finite:
by any sample in which the unit is active, by its TD targets, or by its last check.

Shapes: obs [B, D], w1 [D, H], b1 [H], w2 [A, H], b2 [A], action [B].
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div._xla import dot, materialize, stack_by_select, take_unchecked
from jaxrl_div.learners.deep.fast import layers


@jax.custom_vjp
def q_taken(
    obs: Array, w1: Array, b1: Array, w2: Array, b2: Array, action: Array
) -> Array:
    """Return Q(s, a), shape [B]."""
    return _forward(obs, w1, b1, w2, b2, action)[0]


def _forward(
    obs: Array, w1: Array, b1: Array, w2: Array, b2: Array, action: Array
) -> tuple[Array, tuple[Array, ...]]:
    hidden = layers.relu(layers.affine(obs, w1, b1))
    # The derivative of Q by each hidden unit's input, shape [B, H].
    slope = jnp.where(hidden > 0, layers.action_rows(w2, action), 0)
    # This equals hidden · w2[a] + b2[a], since an inactive unit adds 0 either way.
    q = layers.row_dot(hidden, slope) + take_unchecked(b2, action)
    return materialize(q), (obs, w1, b2, action, hidden, slope)


def _backward(saved: tuple[Array, ...], dq: Array) -> tuple[Array | None, ...]:
    obs, w1, b2, action, hidden, slope = saved
    dq = materialize(dq)
    by_action = [materialize(jnp.where(action == a, dq, 0)) for a in range(len(b2))]
    # `stack_by_select` is `jnp.stack`, in a form that keeps the loop vectorised.
    d_obs = dq[:, None] * layers.times_transposed(slope, w1)
    d_w1 = stack_by_select([dot(dq * feature, slope) for feature in obs.T])
    d_b1 = dot(dq, slope)
    d_w2 = stack_by_select([dot(dq_a, hidden) for dq_a in by_action])
    d_b2 = jnp.stack([dq_a.sum() for dq_a in by_action])
    return d_obs, d_w1, d_b1, d_w2, d_b2, None  # The action has no gradient.


q_taken.defvjp(_forward, _backward)
