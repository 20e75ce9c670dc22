"""A task is one batch of runs. Executing it is the same on every schedule."""

import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_div.learners import loop
from jaxrl_div.learners.protocol import Learner
from jaxrl_div.sweep import xla
from jaxrl_div.sweep.progress import Tick

PROGRAMS_KEPT = 8
TICK_SECONDS = 0.2


class Program(NamedTuple):
    """Everything that decides what is compiled."""

    learner: Learner
    structure: Any
    width: int  # runs in a batch
    block: int  # steps in a call
    in_worker: bool


class Task(NamedTuple):
    program: Program
    hypers: Any  # leaves [width, ...]
    seeds: np.ndarray  # [width]
    runs: list[int]  # positions in the study; the lanes beyond them are padding


class Finished(NamedTuple):
    runs: list[int]
    outcome: dict[str, np.ndarray]  # a leading entry for each run
    updates: int
    compile_seconds: float
    training_seconds: float


def execute(task: Task, tick: Callable[[Tick], None]) -> Finished:
    """Train a batch to its end, block by block, and report progress on the way."""
    program, real = task.program, len(task.runs)
    inputs = task.hypers, task.seeds
    if program.width == 1:  # unbatched, so that `lax.cond` really branches
        inputs = jax.tree.map(lambda leaf: leaf[0], inputs)

    def per_run(value: jax.Array) -> np.ndarray:
        return (
            np.asarray(value)[None] if program.width == 1 else np.asarray(value)[:real]
        )

    with loop.numerics(program.learner):
        hypers, seeds = jax.device_put(inputs)
        began = time.perf_counter()
        leaves, tree = jax.tree.flatten((hypers, seeds))
        shapes = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves)
        begin, advance, finish = _compile(program, tree, shapes, seeds.device)
        ready = ticked = time.perf_counter()

        carry, start = begin(hypers, seeds), 0
        while True:
            carry, status = advance(hypers, carry, np.int32(start))
            start += program.block
            if per_run(status.done).all():
                break
            if time.perf_counter() - ticked > TICK_SECONDS:
                done, fraction, updates = (per_run(x).sum().item() for x in status)
                tick(Tick(task.runs[0], done, fraction, updates))
                ticked = time.perf_counter()
        outcome = jax.tree.map(per_run, finish(hypers, carry))

    updates = per_run(status.updates).sum().item()
    seconds = ready - began, time.perf_counter() - ready
    return Finished(task.runs, outcome, updates, *seconds)


@lru_cache(PROGRAMS_KEPT)
def _compile(
    program: Program, tree: Any, shapes: tuple[Any, ...], device: jax.Device
) -> list[Any]:
    """Compiled ahead, to time it apart. `device` is the default one, and only a key."""
    hypers, seeds = jax.tree.unflatten(tree, shapes)
    learner, structure, width, block, in_worker = program
    functions = loop.batch(learner, structure, block, vectorise=width > 1)
    options = {}
    if in_worker:
        wanted = xla.compiler_options(learner.tuning(structure).fuse_loop)
        options = {
            name: value for name, value in wanted.items() if _accepts(name, value)
        }
    begin = jax.jit(functions.begin).lower(hypers, seeds)
    carry = begin.out_info
    advance = jax.jit(functions.advance, donate_argnums=1).lower(
        hypers, carry, np.int32(0)
    )
    finish = jax.jit(functions.finish).lower(hypers, carry)
    return [begin.compile(), advance.compile(options), finish.compile()]


@cache
def _accepts(name: str, value: Any) -> bool:
    """Options come and go between versions of XLA. A lost one costs only speed."""
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
