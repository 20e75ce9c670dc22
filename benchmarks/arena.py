"""Time contenders in turn, each in a process of its own, pinned to the same cores.

Machines drift by tens of percent, so only figures from one race can be compared.
Pinning needs Linux.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from jaxrl_div.sweep.origins import cpu_fact

HERE = Path(__file__).parent
CORES = sorted(os.sched_getaffinity(0))
PEERS = "rejax==0.1.3", "flashbax==0.1.3", "gymnax==0.0.9"
os.environ["JAXRL_DIV_CACHE"] = ""  # every compilation is paid for, as the peers' are


class Entry(NamedTuple):
    python: Path
    script: Path
    job: dict


class Timing(NamedTuple):
    rate: float  # updates per second, the median of the rounds
    compile_seconds: float


def ours(**job):
    return Entry(Path(sys.executable), HERE / "contenders/ours.py", job)


def beside(script, **job):
    """A baseline that runs in our own environment."""
    return Entry(Path(sys.executable), HERE / "contenders" / script, job)


def peer(script, **job):
    """A script run in the peers' own environment, which has our version of JAX."""
    folder = HERE / f".venv-jax{version('jax')}"
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        same = [
            f"{name}=={version(name)}" for name in ("jax", "jaxlib", "flax", "optax")
        ]
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", *PEERS, *same], check=True
        )
        (folder / "ready").touch()
    return Entry(python, HERE / "contenders" / script, job)


def race(entries, rounds):
    """{name: Timing} for {name: Entry}. Only one process computes at a time."""
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(HERE / "contenders"),
        "OPENBLAS_NUM_THREADS": "1",  # it starts threads before a contender is pinned
        "PYTHONWARNINGS": "ignore",
    }
    with ExitStack() as stack:
        processes, compiling = {}, {}
        for name, (python, script, job) in entries.items():
            processes[name] = stack.enter_context(
                subprocess.Popen(
                    [python, script, json.dumps({"cores": CORES[-1:]} | job)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    env=environment,
                )
            )
            compiling[name] = float(processes[name].stdout.readline())
        rates = {name: [] for name in entries}
        for _ in range(rounds):
            for name, process in processes.items():
                print(file=process.stdin, flush=True)
                rates[name].append(float(process.stdout.readline()))
    return {n: Timing(statistics.median(rates[n]), compiling[n]) for n in entries}


def command(*words):
    """Run `jaxrl-div` on the CPU. Returns its seconds, and its peak of summed RSS."""
    began, peak = time.perf_counter(), 0
    words = [sys.executable, "-m", "jaxrl_div", *words, "--device=cpu"]
    with psutil.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                process.wait(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - began, peak


def describe_machine():
    print(f"{cpu_fact('model name')}, {len(CORES)} cores, JAX {version('jax')}\n")


def print_table(corner, columns):
    """A Markdown table of {column: {row: text}}."""
    rows = next(iter(columns.values()))
    print(f"| {corner} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in rows:
        print(f"| {row} | {' | '.join(cells[row] for cells in columns.values())} |")


def cell(timing):
    rate = f"{timing.rate / 1e3:.{0 if timing.rate > 1e4 else 1}f}"
    seconds = timing.compile_seconds
    return f"{rate} ({seconds:.1f} s)" if math.isfinite(seconds) else rate
