"""The one training loop, for one run of any learner. Everything here is pure."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxrl_div.learners.protocol import MONITOR_STEPS, Learner, Status
from jaxrl_div.operators.spelling import settled


class Carry(NamedTuple):
    state: Any
    record: Any


def begin(learner: Learner, structure: Any, hypers: Any, seed: Array) -> Carry:
    return Carry(
        learner.init(structure, hypers, seed), learner.blank(structure, hypers)
    )


def advance(
    learner: Learner,
    structure: Any,
    length: int,
    hypers: Any,
    carry: Carry,
    start: Array,
    *,
    scan: Callable[..., tuple[Any, Any]],
) -> tuple[Carry, Status]:
    """Take steps `start` to `start + length`.

    Random numbers are drawn before the loop and diagnostics recorded after it, where
    both vectorise. Leave `start` unbatched under `vmap`: a write at a position that
    all runs share is a slice, and at a position of each run's own a scatter.
    """
    clock = start + jnp.arange(length, dtype=jnp.int32)
    drawn = jax.vmap(partial(learner.draw, structure, hypers, carry.state))(clock)

    def steps(state: Any, drawn: Any) -> tuple[Any, Any]:
        state, diagnostics = scan(
            partial(learner.step, structure, hypers), state, drawn
        )
        if learner.monitor:
            state = learner.monitor(structure, hypers, state, diagnostics)
        return state, diagnostics

    if learner.monitor and length > MONITOR_STEPS:
        parts = length // MONITOR_STEPS, MONITOR_STEPS
        drawn = jax.tree.map(lambda x: x.reshape(parts + x.shape[1:]), drawn)
        state, diagnostics = lax.scan(steps, carry.state, drawn)
        diagnostics = jax.tree.map(lambda x: lax.collapse(x, 0, 2), diagnostics)
    else:
        state, diagnostics = steps(carry.state, drawn)
    record = learner.record(structure, hypers, carry.record, diagnostics)
    if learner.probe:
        record = learner.probe(structure, hypers, state, record)
    return Carry(state, record), learner.status(structure, hypers, state)


def finish(
    learner: Learner, structure: Any, hypers: Any, carry: Carry
) -> dict[str, Array]:
    return learner.outcome(structure, hypers, *carry)


class Batch(NamedTuple):
    """`begin`, `advance` and `finish` for several runs side by side."""

    begin: Callable[[Any, Array], Carry]
    advance: Callable[[Any, Carry, Array], tuple[Carry, Status]]
    finish: Callable[[Any, Carry], dict[str, Array]]


def batch(learner: Learner, structure: Any, length: int, *, vectorise: bool) -> Batch:
    """The loop's functions under `vmap`, or as they are for one unbatched run."""
    scan: Any = _packed_scan if vectorise else lax.scan
    one = Batch(
        partial(begin, learner, structure),
        partial(advance, learner, structure, length, scan=scan),
        partial(finish, learner, structure),
    )
    if not vectorise:
        return one
    return Batch(
        jax.vmap(one.begin), jax.vmap(one.advance, (0, 0, None)), jax.vmap(one.finish)
    )


def train(
    learner: Learner, structure: Any, hypers: Any, seeds: Array, *, side_by_side: bool
) -> tuple[Any, dict[str, Array]]:
    """Train N runs to their end, under one `vmap` or one after another.

    Returns:
        Their last states and their outcomes, with a leading axis of N.
    """
    # No block returns to the host here, so the shorter ones suit both schedules.
    length = learner.tuning(structure).accelerator_block
    functions = batch(learner, structure, length, vectorise=side_by_side)

    def run(hypers: Any, seeds: Array) -> tuple[Any, dict[str, Array]]:
        def block(looped: tuple[Carry, Array, Array]) -> tuple[Carry, Array, Array]:
            carry, start, _ = looped
            carry, status = functions.advance(hypers, carry, start)
            return carry, start + length, status.done.all()

        first = functions.begin(hypers, seeds), jnp.int32(0), jnp.array(False)
        carry, _, _ = lax.while_loop(lambda looped: ~looped[2], block, first)
        return carry.state, functions.finish(hypers, carry)

    if side_by_side:
        return run(hypers, seeds)
    return lax.map(lambda one: run(*one), (hypers, seeds))


@contextmanager
def numerics(learner: Learner) -> Iterator[None]:
    """Shield precision and random numbers from the caller's JAX settings."""
    with (
        jax.enable_x64(learner.x64),
        jax.threefry_partitionable(True),
        # Accelerators would round the operands of a plug-in's products.
        jax.default_matmul_precision("highest"),
    ):
        yield


def _packed_scan(step: Callable[..., Any], state: Any, drawn: Any) -> tuple[Any, Any]:
    """`lax.scan` with its outputs in two arrays, since each costs a GPU a kernel."""
    unpack: list[Callable[..., Any]] = []

    def packed(state: Any, one: Any) -> tuple[Any, tuple[Array, Array]]:
        state, diagnostics = step(state, one)
        leaves, tree = jax.tree.flatten(settled(diagnostics))
        is_real = [jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in leaves]
        (wholes, of_wholes), (reals, of_reals) = (
            ravel_pytree([x for x, r in zip(leaves, is_real, strict=True) if r == real])
            for real in (False, True)
        )

        def unpacked(wholes: Array, reals: Array) -> Any:
            parts = iter(of_wholes(wholes)), iter(of_reals(reals))
            return jax.tree.unflatten(tree, [next(parts[real]) for real in is_real])

        unpack.append(unpacked)
        return state, (wholes, reals)

    state, stacked = lax.scan(packed, state, drawn)
    return state, jax.vmap(unpack[-1])(*stacked)
