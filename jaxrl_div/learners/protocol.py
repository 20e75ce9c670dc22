"""What the sweep engine needs from a learner."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrl_div.problems.faults import Fault

HASH = "threefry2x32"  # named, so that the caller's default changes nothing
MONITOR_STEPS = 250  # the most steps between two calls of a learner's `monitor`


class Tuning(NamedTuple):
    """How a structure is best run. It depends on nothing else, so nor does rounding."""

    cpu_width: int  # runs under one `vmap` on a CPU
    cpu_block: int  # steps between returns to the host
    accelerator_block: int
    fuse_loop: bool  # whether a block is faster as one native function on a CPU
    scratch_bytes: int = 0  # that a run's step needs, beyond its state


class Status(NamedTuple):
    done: Array  # []
    fraction: Array  # [], of the budget
    updates: Array  # []
    fault: Fault | None = None  # of the task, which ends the run and is raised


@dataclass(frozen=True)
class Learner:
    """Pure functions that describe one run. All are module-level, so this pickles.

    `structure` is hashable and fixes the program; `hypers` is a pytree of traced
    numbers. The functions from `init` to `monitor` take both as their first arguments.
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
    #: (state, record) -> {name: result}, of shape [], [time] or its `result_dims`.
    outcome: Callable[..., dict[str, Array]]
    #: (state, record) -> record, after each block: measurements that a step is spared.
    probe: Callable[..., Any] | None = None
    #: (state, stacked diagnostics) -> state, after every MONITOR_STEPS steps and after
    #: each block. A block's length must then divide that number or be a multiple of it.
    monitor: Callable[..., Any] | None = None
    #: (structure) -> for each piece of a user's code, its name and a digest of it.
    fingerprints: Callable[[Any], Iterable[str]] | None = None
    #: Whether it computes in double precision, whatever the caller's JAX does.
    x64: bool = False


def stacked(hypers: Iterable[Any], real: type) -> Any:
    """Several runs' hypers as one pytree, with doubles as the type `real`."""

    def stack(*leaves: Any) -> np.ndarray:
        values = np.array(leaves)
        if values.dtype == np.float32:
            return values
        dtypes: dict[str, type] = {"b": np.bool_, "i": np.int32, "f": real}
        return values.astype(dtypes[values.dtype.kind], copy=False)

    return jax.tree.map(stack, *hypers)
