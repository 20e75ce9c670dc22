"""The one training loop, which runs any learner. Everything here is pure.

A run is trained in *blocks* of steps. A block draws all its random numbers, scans the
learner's `step` over them, and then adds the steps' diagnostics to the run's record.
A learner may also have two hooks for measurements. `monitor` sees the state after every
MONITOR_STEPS steps, and `probe` adds to the record after each block.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxrl_div._xla import barrier
from jaxrl_div.learners.protocol import (
    MONITOR_STEPS,
    Diagnostics,
    Hypers,
    Learner,
    Noise,
    Record,
    State,
    Status,
    Structure,
)


class Carry(NamedTuple):
    """Everything that a run carries from one block to the next."""

    state: Any
    record: Any


def begin(
    learner: Learner[Structure, Hypers, State, Noise, Diagnostics, Record],
    structure: Structure,
    hypers: Hypers,
    seed: Array,
) -> Carry:
    """Return a run's first state and its empty record."""
    return Carry(
        learner.init(structure, hypers, seed), learner.init_record(structure, hypers)
    )


def advance(
    learner: Learner[Structure, Hypers, State, Noise, Diagnostics, Record],
    structure: Structure,
    length: int,
    hypers: Hypers,
    carry: Carry,
    start: Array,
    *,
    scan: Callable[..., tuple[State, Diagnostics]],
) -> tuple[Carry, Status]:
    """Take the block of steps from `start` up to `start + length`.

    Random numbers are drawn before the scan and diagnostics are recorded after it,
    where both vectorise over the steps. Leave `start` unbatched under `vmap`: a write
    at an index that all runs share is a cheap slice, and otherwise it is a scatter.
    """
    clock = start + jnp.arange(length, dtype=jnp.int32)
    noise = jax.vmap(partial(learner.draw, structure, hypers, carry.state))(clock)

    def take_steps(state: State, noise: Noise) -> tuple[State, Diagnostics]:
        state, diagnostics = scan(
            partial(learner.step, structure, hypers), state, noise
        )
        if learner.monitor:
            state = learner.monitor(structure, hypers, state, diagnostics)
        return state, diagnostics

    if learner.monitor and length > MONITOR_STEPS:
        # The length is then a multiple of MONITOR_STEPS, as `Learner` requires.
        parts = length // MONITOR_STEPS, MONITOR_STEPS
        noise = jax.tree.map(lambda x: x.reshape(parts + x.shape[1:]), noise)
        state, diagnostics = lax.scan(take_steps, carry.state, noise)
        diagnostics = jax.tree.map(lambda x: lax.collapse(x, 0, 2), diagnostics)
    else:
        state, diagnostics = take_steps(carry.state, noise)
    record = learner.record(structure, hypers, carry.record, diagnostics)
    if learner.probe:
        record = learner.probe(structure, hypers, state, record)
    return Carry(state, record), learner.status(structure, hypers, state)


def finish(
    learner: Learner[Structure, Hypers, State, Noise, Diagnostics, Record],
    structure: Structure,
    hypers: Hypers,
    carry: Carry,
) -> dict[str, Array]:
    """Return the results of a run that has ended."""
    return learner.outcome(structure, hypers, carry.state, carry.record)


class LoopFunctions(NamedTuple):
    """The functions `begin`, `advance` and `finish`, bound to a learner's structure."""

    begin: Callable[[Any, Array], Carry]
    advance: Callable[[Any, Carry, Array], tuple[Carry, Status]]
    finish: Callable[[Any, Carry], dict[str, Array]]


def functions(
    learner: Learner, structure: Any, length: int, *, vectorized: bool
) -> LoopFunctions:
    """Return the loop's functions for one run, or if `vectorized` for many."""
    scan: Any = _packed_scan if vectorized else lax.scan
    one = LoopFunctions(
        partial(begin, learner, structure),
        partial(advance, learner, structure, length, scan=scan),
        partial(finish, learner, structure),
    )
    if not vectorized:
        return one
    return LoopFunctions(
        jax.vmap(one.begin), jax.vmap(one.advance, (0, 0, None)), jax.vmap(one.finish)
    )


def train(
    learner: Learner, structure: Any, hypers: Any, seeds: Array, *, vectorized: bool
) -> tuple[Any, dict[str, Array]]:
    """Train N runs to their end: under one `vmap` if `vectorized`, or else in turn.

    Returns:
        Their last states and their outcomes, with a leading axis of N.
    """
    # A CPU worker's blocks are long only to hide the cost of returning to Python. No
    # block returns here, so the accelerator's shorter blocks serve on a CPU too.
    length = learner.tuning(structure).accelerator_block
    loop = functions(learner, structure, length, vectorized=vectorized)

    def run(hypers: Any, seeds: Array) -> tuple[Any, dict[str, Array]]:
        def block(looped: tuple[Carry, Array, Array]) -> tuple[Carry, Array, Array]:
            carry, start, _ = looped
            carry, status = loop.advance(hypers, carry, start)
            return carry, start + length, status.done.all()

        def unfinished(looped: tuple[Carry, Array, Array]) -> Array:
            _, _, done = looped
            return ~done

        first = loop.begin(hypers, seeds), jnp.int32(0), jnp.array(False)
        carry, _, _ = lax.while_loop(unfinished, block, first)
        return carry.state, loop.finish(hypers, carry)

    if vectorized:
        return run(hypers, seeds)
    return lax.map(lambda one: run(*one), (hypers, seeds))


@contextmanager
def numerics(learner: Learner) -> Iterator[None]:
    """Fix the precision and the random numbers, whatever the caller's JAX does."""
    with (
        jax.enable_x64(learner.x64),
        jax.threefry_partitionable(True),
        # Accelerators would round the operands of a plug-in's products.
        jax.default_matmul_precision("highest"),
    ):
        yield


def _packed_scan(step: Callable[..., Any], state: Any, noise: Any) -> tuple[Any, Any]:
    """Do what `lax.scan` does, with the outputs packed into two arrays meanwhile.

    One array holds the integers and one the floats. On a GPU, each output array of a
    scan costs a kernel launch in every step.
    """
    # How to unpack is known only once the step has been traced and its diagnostics have
    # shapes. So tracing `packed_step` leaves that function here, for after the scan.
    unpackers: list[Callable[..., Any]] = []

    def packed_step(state: Any, one: Any) -> tuple[Any, tuple[Array, Array]]:
        state, diagnostics = step(state, one)
        leaves, tree = jax.tree.flatten(barrier(diagnostics))
        is_float = [jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in leaves]
        (integers, unravel_integers), (floats, unravel_floats) = (
            ravel_pytree(
                [x for x, f in zip(leaves, is_float, strict=True) if f == kind]
            )
            for kind in (False, True)
        )

        def unpack(integers: Array, floats: Array) -> Any:
            parts = {
                False: iter(unravel_integers(integers)),
                True: iter(unravel_floats(floats)),
            }
            return jax.tree.unflatten(tree, [next(parts[kind]) for kind in is_float])

        unpackers.append(unpack)
        return state, (integers, floats)

    state, stacked = lax.scan(packed_step, state, noise)
    return state, jax.vmap(unpackers[-1])(*stacked)
