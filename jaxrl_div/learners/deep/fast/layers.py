"""A network's layers with their derivatives, near the arithmetic peak of a CPU core.

Inside a loop that is compiled as one function, XLA has one fast matrix product: of two
row-major matrices, with rows at least a register long. It computes any other, and any
sum down a column, one number at a time. JAX's own derivatives use both, so these are
written out.

Shapes: x [B, I] with w [I, O]; hidden [B, H] with the head's w [A, H]; action [B].
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import dot, materialize, stack_by_select, take_unchecked

THIN = 16  # inputs or actions that are still worth unrolling
REGISTER = 8  # numbers in a vector register


def affine(x: Array, w: Array, b: Array, first: bool = True) -> Array:
    """x w + b. A thin `first` layer fuses with what follows, and stays in registers."""
    if len(w) > THIN or not first:
        return dot(x, w) + b
    z = b[None]
    for feature, row in zip(x.T, w, strict=True):
        z = z + feature[:, None] * row[None]
    return z


def times_transposed(x: Array, w: Array, thin: int = THIN) -> Array:
    """x wᵀ. Past `thin` rows it needs a transpose, and moves the fewest numbers."""
    if len(w) <= thin:
        return lax.platform_dependent(
            cpu=lambda: stack_by_select(_row_sums([x * row[None] for row in w])).T,
            default=lambda: (x[:, None] * w).sum(2),
        )
    if w.size <= len(x) * sum(w.shape):
        return dot(x, w.T)
    # With no barrier, XLA would turn this into the product of two transposes.
    return lax.optimization_barrier(dot(w, x.T)).T


def _affine_backward(
    first: bool, saved: tuple[Array, Array], dz: Array
) -> tuple[Array, ...]:
    x, w = saved
    ones = jnp.ones(len(dz), dz.dtype)
    return times_transposed(dz, w, thin=REGISTER - 1), dot(x.T, dz), dot(ones, dz)


affine_with_vjp = jax.custom_vjp(affine, (3,))  # `affine` itself keeps forward mode
affine_with_vjp.defvjp(lambda *args: (affine(*args), args[:2]), _affine_backward)


@jax.custom_jvp
def relu(z: Array) -> Array:
    return jnp.where(z < 0, 0, z)  # one instruction, and it keeps NaN


@relu.defjvp
def _relu_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    hidden = relu(*primals)
    return hidden, jnp.where(hidden > 0, *tangents, 0)


def q_values(hidden: Array, w: Array, b: Array) -> Array:
    """Q of every action, [B, A]."""
    return times_transposed(hidden, w) + b


@jax.custom_vjp
def q_taken(hidden: Array, w: Array, b: Array, action: Array) -> Array:
    """Q of the action taken, [B]."""
    return materialize(
        row_dot(hidden, action_rows(w, action)) + take_unchecked(b, action)
    )


def _taken_backward(saved: tuple[Array, ...], dq: Array) -> tuple[Array | None, ...]:
    hidden, w, action = saved
    dq = materialize(dq)
    shares = jnp.where(jnp.arange(len(w), dtype=action.dtype)[:, None] == action, dq, 0)
    return (
        dq[:, None] * action_rows(w, action),
        dot(shares, hidden),
        shares.sum(1),
        None,
    )


q_taken.defvjp(lambda h, w, b, a: (q_taken(h, w, b, a), (h, w, a)), _taken_backward)


def action_rows(w: Array, action: Array) -> Array:
    """`w[action]`. An accelerator would write a gather out, and fuses a select."""
    if len(w) > THIN:
        return take_unchecked(w, action)

    def selected() -> Array:
        found = jnp.broadcast_to(w[0], (len(action), w.shape[1]))
        for index, row in enumerate(w[1:], 1):
            found = jnp.where(action[:, None] == index, row, found)
        return found

    return lax.platform_dependent(
        cpu=lambda: take_unchecked(w, action), default=selected
    )


def row_dot(a: Array, b: Array) -> Array:
    """`(a * b).sum(1)`. A CPU splits a lone long sum into passes, but not a pair."""
    if a.shape[1] % 2:
        return (a * b).sum(1)
    return lax.platform_dependent(
        a * b,
        cpu=lambda terms: jnp.add(*_row_sums(jnp.split(terms, 2, axis=1))),
        default=lambda terms: terms.sum(1),
    )


def _row_sums(matrices: Sequence[Array]) -> tuple[Array, ...]:
    """`m.sum(1)` for each matrix, in one loop that shares their common terms."""
    zeros = (jnp.float32(0),) * len(matrices)
    return lax.reduce(tuple(matrices), zeros, lambda a, b: (*map(lax.add, a, b),), (1,))
