"""How a contender talks to `arena.py`. It runs in any environment, ours or a peer's.

A contender is a script that calls `serve(prepare)`. `prepare(**job)` compiles, and
returns a function that trains, with the seconds that compiling took. That function
returns how many updates it made.
"""

import json
import os
import sys
import time
from pathlib import Path

import psutil


def serve(prepare):
    job = json.loads(sys.argv[1])
    os.sched_setaffinity(0, job.pop("cores"))  # before JAX sizes its thread pools
    if "TenActions" in sys.argv[1]:
        import ten_actions

        ten_actions.register()
    train, compile_seconds = prepare(**job)
    print(compile_seconds, flush=True)
    for _ in sys.stdin:
        began = time.perf_counter()
        updates = train()
        print(updates / (time.perf_counter() - began), peak_bytes(), flush=True)


def peak_bytes():
    """On the accelerator if one is used, and otherwise over this process's family."""
    jax = sys.modules.get("jax")
    if jax and jax.default_backend() != "cpu":
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    reports = (Path(f"/proc/{each.pid}/status").read_text() for each in family)
    return 1024 * sum(int(text.split("VmHWM:")[1].split()[0]) for text in reports)


def compiled(function, *arguments):
    """`jit(function)`, whose first result counts updates, and its compilation time."""
    import jax

    began = time.perf_counter()
    program = jax.jit(function).lower(*arguments).compile()
    seconds = time.perf_counter() - began
    return lambda: int(jax.block_until_ready(program(*arguments))[0].sum()), seconds


def compile_over_seeds(train_one, seeds):
    """`jit(vmap(train_one))`, as the peers run. It returns (updates, weights)."""
    import jax

    return compiled(jax.vmap(train_one), jax.random.split(jax.random.PRNGKey(0), seeds))
