"""Compile the training loop's functions for a batch, and shard them over devices."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from threading import Lock
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrl_div.learners import loop
from jaxrl_div.learners.protocol import Learner

PROGRAMS_KEPT = 8  # The number of compiled programs that a process keeps in memory.
BATCH_AXIS = "batch"
SHARDED, REPLICATED = PartitionSpec(BATCH_AXIS), PartitionSpec()


class Program(NamedTuple):
    """Everything that decides what is compiled, apart from the width of the batch.

    Attributes:
        learner: The functions that train one run.
        structure: The group's static settings.
        block_length: The number of steps in one call of `advance`.
        compiler_options: XLA's options for `advance`, as pairs of name and value.
        devices: The devices that share the batch. Devices cannot be sent to another
            process, so with none the batch uses the default device of wherever it is.
    """

    learner: Learner
    structure: Any
    block_length: int
    compiler_options: tuple[tuple[str, Any], ...]
    devices: tuple[jax.Device, ...] = ()

    @property
    def sharding(self) -> Any:
        """The sharding that gives each device an equal stretch of the batch axis."""
        if len(self.devices) > 1:
            return NamedSharding(Mesh(np.array(self.devices), (BATCH_AXIS,)), SHARDED)
        return jax.sharding.SingleDeviceSharding((self.devices or jax.devices())[0])

    def shard_map(
        self, function: Callable[..., Any], *in_specs: Any
    ) -> Callable[..., Any]:
        """Return a function that each device applies to its own rows, independently."""
        if len(self.devices) < 2:
            return function

        def local(*arguments: Any) -> Any:
            # JAX 0.11's compiler crashes on reading an empty array that is sharded.
            return function(*jax.tree.map(_recreate_if_empty, arguments))

        mesh = self.sharding.mesh
        return jax.shard_map(
            local, mesh=mesh, in_specs=in_specs, out_specs=SHARDED, check_vma=False
        )

    def functions(self, *, vectorized: bool) -> loop.LoopFunctions:
        """Return the loop's functions, sharded over the devices but not compiled."""
        begin, advance, finish = loop.functions(
            self.learner, self.structure, self.block_length, vectorized=vectorized
        )
        return loop.LoopFunctions(
            begin=self.shard_map(begin, SHARDED, SHARDED),
            advance=self.shard_map(advance, SHARDED, SHARDED, REPLICATED),
            finish=self.shard_map(finish, SHARDED, SHARDED),
        )


def compiled(program: Program, hypers: Any, seeds: Any) -> loop.LoopFunctions:
    """Return the loop's functions, compiled for inputs of these shapes and types.

    Inputs with no batch axis get no `vmap`, so that `lax.cond` really branches.
    """
    leaves, treedef = jax.tree.flatten((hypers, seeds))
    avals = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return _shared_compilation(program, treedef, avals)()


def precompile(program: Program, hypers: Any, seeds: Any) -> None:
    """Compile in a background thread, so that `compiled` later returns at once."""
    with loop.numerics(program.learner), jax.default_device(program.devices[0]):
        compiled(program, hypers, seeds)


@lru_cache(PROGRAMS_KEPT)
def _shared_compilation(
    program: Program, treedef: Any, avals: tuple[Any, ...]
) -> Callable[[], loop.LoopFunctions]:
    """Return a function that compiles once. Threads that call it meanwhile wait."""
    lock, compile_once = Lock(), cache(partial(_compile, program, treedef, avals))

    def result() -> loop.LoopFunctions:
        with lock:
            return compile_once()

    return result


def _compile(
    program: Program, treedef: Any, avals: tuple[Any, ...]
) -> loop.LoopFunctions:
    """Compile ahead of time, so that compiling and training can be timed apart."""
    sharding = program.sharding
    jit = partial(jax.jit, out_shardings=sharding)
    hypers, seeds = jax.tree.unflatten(
        treedef, (jax.ShapeDtypeStruct(*aval, sharding=sharding) for aval in avals)
    )
    functions = program.functions(vectorized=seeds.ndim > 0)
    options = dict(item for item in program.compiler_options if _xla_accepts(*item))
    begin = jit(functions.begin).lower(hypers, seeds).compile()
    carry = begin.out_info
    advance = jit(functions.advance, donate_argnums=1).lower(hypers, carry, np.int32(0))
    finish = jit(functions.finish).lower(hypers, carry)
    return loop.LoopFunctions(begin, advance.compile(options), finish.compile())


def _recreate_if_empty(leaf: jax.Array) -> jax.Array:
    return leaf if leaf.size else jax.numpy.zeros(leaf.shape, leaf.dtype)


@cache
def _xla_accepts(name: str, value: Any) -> bool:
    """Return whether this version of XLA has an option. Losing one costs only speed."""
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
