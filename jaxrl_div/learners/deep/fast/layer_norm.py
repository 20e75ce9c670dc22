"""Layer normalisation of a thin first layer, with no pass over its activations.

With x = (obs, 1), and W = (w, b) centred over the H units, a row's variance is
xᵀ(WWᵀ/H)x, and the layer gives (x/σ)(W·gain) + offset. That is a plain layer with one
more input, so `shallow` computes it.

Shapes: W [K, H], gain [H], x [K, B].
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
    """The weights [K, H], biases [H] and inputs [B, K] of the plain layer."""
    return _forward(w, b, gain, offset, obs)[0]


def _forward(
    w: Array, b: Array, gain: Array, offset: Array, obs: Array
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    w = _centred(materialize(stack_by_select([*w, b])))
    x = materialize(stack_by_select([*obs.T, jnp.ones(len(obs), obs.dtype)]))
    half_slope = materialize(_gram_times(w, w, x) / w.shape[1])  # of the variance by x
    variance = jnp.maximum(_summed(x * half_slope), 0)
    scale = 1 / lax.sqrt(variance + VARIANCE_FLOOR)
    plain = materialize(w * gain), offset, materialize(x * scale).T
    return plain, (w, gain, x, half_slope, scale)


def _backward(saved: tuple[Array, ...], given: tuple[Array, ...]) -> tuple[Array, ...]:
    w, gain, x, half_slope, scale = saved
    dw, d_offset, dx = materialize(given[0]), given[1], materialize(given[2].T)
    shrink = materialize(
        _summed(dx * x) * scale**3
    )  # −2 × the gradient by the variance
    through_variance = _gram_times(materialize(x * shrink), x, w) / w.shape[1]
    raw = _centred(materialize(dw * gain - through_variance))
    d_obs = dx * scale - shrink * half_slope
    return raw[:-1], raw[-1], _summed(dw * w), d_offset, d_obs[:-1].T


fold_layer_norm.defvjp(_forward, _backward)


def _centred(w: Array) -> Array:
    share = jnp.full(w.shape[1], 1 / w.shape[1], w.dtype)
    return materialize(w - dot(w, share)[:, None])


def _gram_times(a: Array, b: Array, c: Array) -> Array:
    """a bᵀ c, by matrix-vector products."""
    terms = (dot(a, row)[:, None] * other for row, other in zip(b, c, strict=True))
    return reduce(jnp.add, terms)


def _summed(x: Array) -> Array:
    """`x.sum(0)`, which XLA would do one number at a time."""
    return reduce(jnp.add, x)
