"""What the sweep engine needs from a learner."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jax import Array


class Tuning(NamedTuple):
    """How a structure is best run. It depends on nothing else, so nor does rounding."""

    cpu_width: int  # runs under one `vmap` on a CPU
    cpu_block: int  # steps between returns to the host
    accelerator_block: int
    fuse_loop: bool  # whether a block is faster as one native function on a CPU


class Status(NamedTuple):
    done: Array  # []
    fraction: Array  # [], of the budget
    updates: Array  # []


@dataclass(frozen=True)
class Learner:
    """Pure functions that describe one run. All are module-level, so this pickles.

    `structure` is hashable and fixes the program; `hypers` is a pytree of traced
    numbers. The last seven functions take both as their first arguments.
    """

    #: (settings) -> what runs must have in common to share a compilation.
    group_key: Callable[[Any], Hashable]
    #: (the settings of N runs with one key) -> structure, hypers with leaves [N, ...].
    configure: Callable[[Sequence[Any]], tuple[Any, Any]]
    #: (structure) -> Tuning.
    tuning: Callable[[Any], Tuning]
    #: (seed) -> state.
    init: Callable[..., Any]
    #: (state, t) -> the random numbers for step t. They depend on the seed and t alone.
    draw: Callable[..., Any]
    #: (state, drawn) -> state, diagnostics. Once done, it changes no outcome.
    step: Callable[..., tuple[Any, Any]]
    #: (state) -> Status.
    status: Callable[..., Status]
    #: () -> an empty record.
    blank: Callable[..., Any]
    #: (record, a block's stacked diagnostics) -> record.
    record: Callable[..., Any]
    #: (state, record) -> {name: result}, each of shape [] or [time].
    outcome: Callable[..., dict[str, Array]]
    #: Whether it computes in double precision, whatever the caller's JAX does.
    x64: bool = False
