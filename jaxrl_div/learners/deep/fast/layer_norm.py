"""Layer normalisation of a first layer with few inputs, folded into its weights.

Let x = (obs, 1), and let W = (w, b) with each row centred over the H units. Then x W is
the centred pre-activation, its variance is σ² = x (W Wᵀ / H) xᵀ, and the normalised
layer gives (x / σ)(W · gain) + offset. That is an ordinary dense layer with one more
input. So `shallow` can compute it, and no pass over the activations is needed.

Shapes: K = D + 1 inputs. W is [K, H], `gain` is [H], and x is held as [K, B].
"""

from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import dot, materialize, stack_by_select
from jaxrl_div.learners.deep.networks import VARIANCE_FLOOR


@jax.custom_vjp
def fold_layer_norm(
    w: Array, b: Array, gain: Array, offset: Array, obs: Array
) -> tuple[Array, ...]:
    """Return the weights [K, H], biases [H] and inputs [B, K] of the dense layer."""
    return _forward(w, b, gain, offset, obs)[0]


def _forward(
    w: Array, b: Array, gain: Array, offset: Array, obs: Array
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    w = _centred(materialize(stack_by_select([*w, b])))
    x = materialize(stack_by_select([*obs.T, jnp.ones(len(obs), obs.dtype)]))
    # This is half the derivative of the variance by x.
    half_slope = materialize(_gram_times(w, w, x) / w.shape[1])
    variance = jnp.maximum(_column_sums(x * half_slope), 0)
    scale = 1 / lax.sqrt(variance + VARIANCE_FLOOR)
    folded = materialize(w * gain), offset, materialize(x * scale).T
    return folded, (w, gain, x, half_slope, scale)


def _backward(
    saved: tuple[Array, ...], cotangents: tuple[Array, ...]
) -> tuple[Array, ...]:
    w, gain, x, half_slope, scale = saved
    dw, d_offset, dx = (
        materialize(cotangents[0]),
        cotangents[1],
        materialize(cotangents[2].T),
    )
    # This is −2 times the gradient by the variance.
    shrink = materialize(_column_sums(dx * x) * scale**3)
    through_variance = _gram_times(materialize(x * shrink), x, w) / w.shape[1]
    raw = _centred(materialize(dw * gain - through_variance))
    d_obs = dx * scale - shrink * half_slope
    return raw[:-1], raw[-1], _column_sums(dw * w), d_offset, d_obs[:-1].T


fold_layer_norm.defvjp(_forward, _backward)


def _centred(w: Array) -> Array:
    share = jnp.full(w.shape[1], 1 / w.shape[1], w.dtype)
    return materialize(w - dot(w, share)[:, None])


def _gram_times(a: Array, b: Array, c: Array) -> Array:
    """Return a bᵀ c, by matrix-vector products."""
    terms = (dot(a, row)[:, None] * other for row, other in zip(b, c, strict=True))
    return reduce(jnp.add, terms)


def _column_sums(x: Array) -> Array:
    """Return `x.sum(0)`, which XLA would do one number at a time."""
    return reduce(jnp.add, x)
