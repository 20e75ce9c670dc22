"""The functions that describe one run of a learner, as the training loop calls them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array

from jaxrl_div.problems.faults import Fault

PRNG_IMPL = "threefry2x32"  # It is named, so that the caller's default changes nothing.
MONITOR_STEPS = 250  # The most steps between two calls of a learner's `monitor`.

Structure = TypeVar("Structure", bound=Hashable)
Hypers = TypeVar("Hypers")
State = TypeVar("State")
Noise = TypeVar("Noise")
Diagnostics = TypeVar("Diagnostics")
Record = TypeVar("Record")


class Tuning(NamedTuple):
    """How a structure is best run.

    These choices affect rounding. They depend on the structure alone, so a run gives
    the same numbers whichever study it is in.

    Attributes:
        cpu_width: The number of runs under one `vmap` in a CPU worker.
        cpu_block: The number of steps in a block, which is one compiled call, on a CPU.
        accelerator_block: The same number for the accelerator schedule.
        fuse_loop: Whether a block is faster on a CPU as one native function.
        scratch_bytes: The memory that one run's step needs beyond its state.
    """

    cpu_width: int
    cpu_block: int
    accelerator_block: int
    fuse_loop: bool
    scratch_bytes: int = 0


class Status(NamedTuple):
    """How far a run has come. Every array has shape []."""

    done: Array  # whether the run has ended
    fraction: Array  # the share of its budget that it has used
    updates: Array  # the number of updates that it has made
    fault: Fault | None = None  # an error in the user's task, which ends the run


@dataclass(frozen=True, kw_only=True)
class Learner(Generic[Structure, Hypers, State, Noise, Diagnostics, Record]):
    """The pure functions that describe one run.

    A run's settings are split in two. The *structure* is hashable, and fixes the shapes
    and the compiled program. The *hypers* are a pytree of numbers that are traced, so
    that sweeping them needs no new compilation. The functions from `init` to `monitor`
    take these two as their first arguments. All functions must be defined at the top
    level of a module, so that a learner can be sent to a worker process.

    Attributes:
        group_key: Takes one run's settings, and returns a key. Runs with equal keys
            share a compilation.
        configure: Takes the settings of N runs with one key. It returns their structure
            and their hypers, whose leaves have a leading axis of N.
        tuning: Returns how a structure is best run.
        init: Takes a seed, and returns the first state.
        draw: Takes the state and a step number t, and returns the random numbers for
            step t. They may depend only on the seed and t, since a whole block of them
            is drawn at once.
        step: Takes the state and one step's random numbers, and returns the next state
            and that step's diagnostics. Blocks have a fixed length, so it is also
            called after the run has ended. It must then change no result.
        status: Takes the state, and returns how far the run has come.
        init_record: Returns an empty record. The record holds what is kept of the
            diagnostics, such as learning curves.
        record: Takes the record and a block's stacked diagnostics, and returns the
            record with that block added.
        outcome: Takes the last state and record, and returns the run's results by name.
            Each has shape [], [time], or the dimensions that the learner declares.
        probe: Takes the state and the record after each block, and returns the record.
            It is the place for measurements that are too costly for every step.
        monitor: Takes the state and the stacked diagnostics after every MONITOR_STEPS
            steps and after each block, and returns the state. With a monitor, a block's
            length must divide MONITOR_STEPS or be a multiple of it.
        fingerprints: Returns a name and a digest for each piece of the user's code in a
            structure. A folder refuses new runs if such code has changed.
        x64: Whether the learner computes in float64, whatever the caller's JAX does.
    """

    group_key: Callable[[Any], Hashable]
    configure: Callable[[Sequence[Any]], tuple[Structure, Hypers]]
    tuning: Callable[[Structure], Tuning]
    init: Callable[[Structure, Hypers, Array], State]
    draw: Callable[[Structure, Hypers, State, Array], Noise]
    step: Callable[[Structure, Hypers, State, Noise], tuple[State, Diagnostics]]
    status: Callable[[Structure, Hypers, State], Status]
    init_record: Callable[[Structure, Hypers], Record]
    record: Callable[[Structure, Hypers, Record, Diagnostics], Record]
    outcome: Callable[[Structure, Hypers, State, Record], dict[str, Array]]
    probe: Callable[[Structure, Hypers, State, Record], Record] | None = None
    monitor: Callable[[Structure, Hypers, State, Diagnostics], State] | None = None
    fingerprints: Callable[[Structure], Iterable[str]] | None = None
    x64: bool = False


def stack_hypers(hypers: Iterable[Hypers], real: type) -> Hypers:
    """Stack the hypers of N runs into one pytree, whose leaves have a first axis of N.

    Python's floats become the type `real`, and its integers become int32.
    """

    def stack(*leaves: Any) -> np.ndarray:
        values = np.array(leaves)
        if values.dtype == np.float32:
            return values
        dtypes: dict[str, type] = {"b": np.bool_, "i": np.int32, "f": real}
        return values.astype(dtypes[values.dtype.kind], copy=False)

    return jax.tree.map(stack, *hypers)
