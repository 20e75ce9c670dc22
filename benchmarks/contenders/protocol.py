"""How a contender talks to `arena.py`. This works in our environment and a peer's.

A contender is a script that calls `serve(prepare)`. The function `prepare(**job)`
compiles, and returns a pair: a function `train`, and the seconds that compiling took.
Each call of `train()` trains once, and returns the number of updates that it made.

For DQN, the job has the keys env, hidden, batch_size, capacity, conv, steps and seeds.
`conventional.py` is an example.
"""

import json
import os
import sys
import time
from pathlib import Path

import psutil


def serve(prepare):
    """Prepare the job in `sys.argv`, and then time one round for each line of input."""
    job = json.loads(sys.argv[1])
    # This must come before JAX chooses the sizes of its thread pools.
    os.sched_setaffinity(0, job.pop("cores"))
    if "TenActions" in sys.argv[1]:
        import ten_actions

        ten_actions.register()
    train, compile_seconds = prepare(**job)
    print(compile_seconds, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        updates = train()
        print(updates / (time.perf_counter() - start), peak_bytes(), flush=True)


def peak_bytes():
    """Return the peak memory of the accelerator, or else of this process tree."""
    jax = sys.modules.get("jax")
    if jax and jax.default_backend() != "cpu":
        return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    reports = (Path(f"/proc/{p.pid}/status").read_text() for p in processes)
    return 1024 * sum(int(text.split("VmHWM:")[1].split()[0]) for text in reports)


def compile_and_time(function, *arguments):
    """Compile a function whose first result counts updates.

    Returns:
        The pair that `prepare` must return.
    """
    import jax

    start = time.perf_counter()
    program = jax.jit(function).lower(*arguments).compile()
    seconds = time.perf_counter() - start
    return lambda: int(jax.block_until_ready(program(*arguments))[0].sum()), seconds


def compile_over_seeds(train_one, seeds):
    """Compile `jit(vmap(train_one))` for this many seeds, which is how the peers run.

    `train_one(key)` returns its number of updates, and its weights.
    """
    import jax

    return compile_and_time(
        jax.vmap(train_one), jax.random.split(jax.random.PRNGKey(0), seeds)
    )
