"""Dense layers with hand-written backward passes, near the peak speed of a CPU core.

Inside a loop that is compiled as one function, XLA has only one fast matrix product:
that of two row-major matrices whose rows are at least a vector register long. It
computes any other product, and any sum down a column, one number at a time. JAX's own
derivatives use both, so the derivatives are written out here.

Shapes: x [B, I] meets w [I, O]. The head's input `hidden` [B, H] meets its w [A, H],
and `action` is [B].
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import dot, materialize, stack_by_select, take_unchecked

THIN = 16  # Up to this many inputs or actions, an unrolled sum beats a product.
REGISTER = 8  # The number of float32 in a vector register.


def affine(x: Array, w: Array, b: Array, first: bool = True) -> Array:
    """Return x w + b, shape [B, O].

    A `first` layer with few inputs is unrolled into multiply-adds. XLA fuses those with
    what follows, so the result stays in registers.
    """
    if len(w) > THIN or not first:
        return dot(x, w) + b
    z = b[None]
    for feature, row in zip(x.T, w, strict=True):
        z = z + feature[:, None] * row[None]
    return z


def times_transposed(x: Array, w: Array, thin: int = THIN) -> Array:
    """Return x wᵀ.

    If w has at most `thin` rows, each is a sum along the rows of x. Otherwise some
    operand must be transposed, and the one that moves the fewest numbers is chosen.
    """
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


# This is a second function, so that `affine` still supports forward-mode derivatives.
affine_with_vjp = jax.custom_vjp(affine, (3,))
affine_with_vjp.defvjp(lambda *args: (affine(*args), args[:2]), _affine_backward)


@jax.custom_jvp
def relu(z: Array) -> Array:
    """Return max(z, 0) in a form that takes one instruction, and keeps NaN."""
    return jnp.where(z < 0, 0, z)


@relu.defjvp
def _relu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    hidden = relu(*primals)
    return hidden, jnp.where(hidden > 0, *tangents, 0)


def q_values(hidden: Array, w: Array, b: Array) -> Array:
    """Return Q(s, ·) = hidden wᵀ + b, shape [B, A]."""
    return times_transposed(hidden, w) + b


@jax.custom_vjp
def q_taken(hidden: Array, w: Array, b: Array, action: Array) -> Array:
    """Return Q(s, a) = hidden · w[a] + b[a], shape [B]."""
    return materialize(
        row_dot(hidden, action_rows(w, action)) + take_unchecked(b, action)
    )


def _taken_backward(saved: tuple[Array, ...], dq: Array) -> tuple[Array | None, ...]:
    hidden, w, action = saved
    dq = materialize(dq)
    actions = jnp.arange(len(w), dtype=action.dtype)[:, None]
    dq_by_action = jnp.where(actions == action, dq, 0)  # [A, B]
    return (
        dq[:, None] * action_rows(w, action),
        dot(dq_by_action, hidden),
        dq_by_action.sum(1),
        None,
    )


q_taken.defvjp(lambda h, w, b, a: (q_taken(h, w, b, a), (h, w, a)), _taken_backward)


def action_rows(w: Array, action: Array) -> Array:
    """Return `w[action]`, shape [B, H].

    An accelerator would write the result of a gather to memory. With few actions it
    gets a chain of selects instead, which it fuses with what follows.
    """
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
    """Return `(a * b).sum(1)`.

    On a CPU, XLA splits one long sum into several passes, but leaves a pair of sums in
    one loop. So each row is summed in two halves.
    """
    if a.shape[1] % 2:
        return (a * b).sum(1)
    return lax.platform_dependent(
        a * b,
        cpu=lambda terms: jnp.add(*_row_sums(jnp.split(terms, 2, axis=1))),
        default=lambda terms: terms.sum(1),
    )


def _row_sums(matrices: Sequence[Array]) -> tuple[Array, ...]:
    """Return `m.sum(1)` for each matrix, in one loop that shares their common terms."""
    zeros = (jnp.float32(0),) * len(matrices)
    return lax.reduce(tuple(matrices), zeros, lambda a, b: (*map(lax.add, a, b),), (1,))
