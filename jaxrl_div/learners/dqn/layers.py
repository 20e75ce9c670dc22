"""A network's layers with their derivatives, near the arithmetic peak of a CPU core.

Inside a loop that is compiled as one function, XLA has one fast matrix product: of two
row-major matrices, with rows at least a register long. It computes any other, and any
sum down a column, one number at a time. So the backward passes are written out.

Shapes: x [B, I] with w [I, O]; hidden [B, H] with the head's w [A, H]; action [B].
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.operators.spelling import dot, once, row_dot, row_sums, rows, stack

THIN = 16  # inputs or actions that are still worth unrolling


def affine(x: Array, w: Array, b: Array) -> Array:
    """x w + b. With few inputs it fuses with what follows, and stays in registers."""
    if len(w) > THIN:
        return dot(x, w) + b
    z = b[None]
    for feature, row in zip(x.T, w, strict=True):
        z = z + feature[:, None] * row[None]
    return z


def times_transposed(x: Array, w: Array) -> Array:
    """x wᵀ. Where a transpose is needed, it moves the fewest numbers."""
    if len(w) <= THIN:
        return stack(row_sums([x * row[None] for row in w])).T
    if w.size <= len(x) * sum(w.shape):
        return dot(x, _apart(w.T))
    return _apart(_apart(dot(w, _apart(x.T))).T)


def _affine_backward(saved: tuple[Array, Array], dz: Array) -> tuple[Array, ...]:
    x, w = saved
    ones = jnp.ones(len(dz), dz.dtype)
    return times_transposed(dz, w), dot(_apart(x.T), dz), dot(ones, dz)


trained_affine = jax.custom_vjp(affine)  # `affine` itself keeps forward mode
trained_affine.defvjp(lambda x, w, b: (affine(x, w, b), (x, w)), _affine_backward)


@jax.custom_jvp
def relu(z: Array) -> Array:
    return jnp.where(z < 0, 0, z)  # one instruction, and it keeps NaN


@relu.defjvp
def _relu_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    hidden = relu(*primals)
    return hidden, jnp.where(hidden > 0, *tangents, 0)


def values(hidden: Array, w: Array, b: Array) -> Array:
    """Q of every action, [B, A]."""
    return times_transposed(hidden, w) + b


@jax.custom_vjp
def taken(hidden: Array, w: Array, b: Array, action: Array) -> Array:
    """Q of the action taken, [B]."""
    return once(row_dot(hidden, rows(w, action)) + rows(b, action))


def _taken_backward(saved: tuple[Array, ...], dq: Array) -> tuple[Array | None, ...]:
    hidden, w, action = saved
    dq = once(dq)
    shares = jnp.where(jnp.arange(len(w), dtype=action.dtype)[:, None] == action, dq, 0)
    return dq[:, None] * rows(w, action), dot(shares, hidden), shares.sum(1), None


taken.defvjp(lambda h, w, b, a: (taken(h, w, b, a), (h, w, a)), _taken_backward)


def _apart(x: Array) -> Array:
    """`x`, laid out by rows on a CPU. XLA would fold a transpose into its product."""
    return lax.platform_dependent(x, cpu=lax.optimization_barrier, default=lambda x: x)
