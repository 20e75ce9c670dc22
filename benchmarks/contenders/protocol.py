"""How a contender talks to `arena.py`. It runs in any environment, ours or a peer's.

A contender is a script that calls `serve(prepare)`. `prepare(**job)` compiles, and
returns a function that trains and returns how many updates it made.
"""

import json
import os
import sys
import time


def serve(prepare):
    job = json.loads(sys.argv[1])
    os.sched_setaffinity(0, job.pop("cores"))  # before JAX sizes its thread pools
    train, compile_seconds = prepare(**job)
    print(compile_seconds, flush=True)
    for _ in sys.stdin:
        began = time.perf_counter()
        updates = train()
        print(updates / (time.perf_counter() - began), flush=True)


def compile_over_seeds(train_one, seeds):
    """`jit(vmap(train_one))`, as the peers run. It returns (updates, weights)."""
    import jax

    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    began = time.perf_counter()
    compiled = jax.jit(jax.vmap(train_one)).lower(keys).compile()
    seconds = time.perf_counter() - began
    return lambda: int(jax.block_until_ready(compiled(keys))[0].sum()), seconds
