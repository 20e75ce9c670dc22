"""The loop's functions, compiled for a batch and spread over its devices."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from threading import Lock
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrl_div.execution import xla_flags
from jaxrl_div.learners import loop
from jaxrl_div.learners.protocol import Learner

PROGRAMS_KEPT = 8
LANES, SHARED = PartitionSpec("lanes"), PartitionSpec()


class Program(NamedTuple):
    """With the width of a batch, everything that decides what is compiled."""

    learner: Learner
    structure: Any
    block: int  # steps in a call
    devices: tuple[jax.Device, ...]  # none in a worker, which has one

    @property
    def schedule(self) -> str:
        return "accelerator" if self.devices else "cpu"

    @property
    def sharding(self) -> Any:
        """Each device has an equal stretch of the lanes."""
        if len(self.devices) > 1:
            return NamedSharding(Mesh(np.array(self.devices), ("lanes",)), LANES)
        return jax.sharding.SingleDeviceSharding((self.devices or jax.devices())[0])

    def spread(self, function: Callable[..., Any], *specs: Any) -> Callable[..., Any]:
        """Each device applies it to its own lanes, so they never talk to each other."""
        if len(self.devices) < 2:
            return function

        def local(*arguments: Any) -> Any:
            # JAX 0.11's compiler crashes on reading an empty array that is sharded.
            return function(*jax.tree.map(_afresh_if_empty, arguments))

        mesh = self.sharding.mesh
        return jax.shard_map(
            local, mesh=mesh, in_specs=specs, out_specs=LANES, check_vma=False
        )

    def functions(self, *, vectorized: bool) -> loop.LoopFunctions:
        each = loop.functions(
            self.learner, self.structure, self.block, vectorized=vectorized
        )
        return loop.LoopFunctions(
            self.spread(each.begin, LANES, LANES),
            self.spread(each.advance, LANES, LANES, SHARED),
            self.spread(each.finish, LANES, LANES),
        )


def compiled(program: Program, hypers: Any, seeds: Any) -> loop.LoopFunctions:
    """For arrays like these. With no axis of lanes, `lax.cond` really branches."""
    return _kept(program, *_avals(hypers, seeds))()


def compile_early(program: Program, hypers: Any, seeds: Any) -> None:
    """What `compiled` will be asked for. Call it in another thread."""
    with loop.numerics(program.learner), jax.default_device(program.devices[0]):
        _kept(program, *_avals(hypers, seeds))()


def _avals(hypers: Any, seeds: Any) -> tuple[Any, tuple[Any, ...]]:
    leaves, tree = jax.tree.flatten((hypers, seeds))
    return tree, tuple((x.shape, x.dtype) for x in leaves)


@lru_cache(PROGRAMS_KEPT)
def _kept(program: Program, tree: Any, likes: Any) -> Callable[[], loop.LoopFunctions]:
    """It compiles once. A thread that asks meanwhile waits for that."""
    lock, once = Lock(), cache(partial(_compile, program, tree, likes))

    def wait() -> loop.LoopFunctions:
        with lock:
            return once()

    return wait


def _compile(program: Program, tree: Any, likes: tuple[Any, ...]) -> loop.LoopFunctions:
    """Compiled ahead, to time it apart."""
    sharding = program.sharding

    def jit(function: Any, **options: Any) -> Any:
        return jax.jit(function, out_shardings=sharding, **options)

    hypers, seeds = jax.tree.unflatten(
        tree, (jax.ShapeDtypeStruct(*like, sharding=sharding) for like in likes)
    )
    functions = program.functions(vectorized=seeds.ndim > 0)
    if program.devices:
        wanted = xla_flags.ACCELERATOR_OPTIONS.get(program.devices[0].platform, {})
    else:
        wanted = xla_flags.worker_options(
            program.learner.tuning(program.structure).fuse_loop
        )
    options = {name: value for name, value in wanted.items() if _accepts(name, value)}
    begin = jit(functions.begin).lower(hypers, seeds).compile()
    carry = begin.out_info
    advance = jit(functions.advance, donate_argnums=1).lower(hypers, carry, np.int32(0))
    finish = jit(functions.finish).lower(hypers, carry)
    return loop.LoopFunctions(begin, advance.compile(options), finish.compile())


def _afresh_if_empty(leaf: jax.Array) -> jax.Array:
    return leaf if leaf.size else jax.numpy.zeros(leaf.shape, leaf.dtype)


@cache
def _accepts(name: str, value: Any) -> bool:
    """Options come and go between versions of XLA. A lost one costs only speed."""
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
