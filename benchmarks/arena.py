"""Timing contenders in turn, each in a process of its own. This needs Linux.

A contender is one implementation under test, and a peer is a contender that is not
ours. A machine's speed drifts by tens of percent, so only the figures from one call of
`race` can be compared with each other.
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent
CORES = sorted(os.sched_getaffinity(0))
PEERS = "rejax==0.1.3", "flashbax==0.1.3", "gymnax==0.0.9"
os.environ["JAXRL_DIV_CACHE"] = ""  # The peers have no compilation cache either.


class Entry(NamedTuple):
    """A contender's script, and the work that it is given."""

    script: str | Path  # relative to contenders/, unless it is absolute
    job: dict  # the keyword arguments of the script's `prepare`
    is_peer: bool = False  # whether it runs in the peers' virtual environment


class Timing(NamedTuple):
    """What was measured of one contender."""

    rate: float  # updates per second, the median of the rounds
    compile_seconds: float
    peak_bytes: float  # of its processes, or of the accelerator if it uses one


def race(entries, rounds, device="cpu"):
    """Time the contenders in `{name: Entry}`, and return `{name: Timing}`.

    While one contender is timed, no other computes. On a CPU each is pinned to one
    core, unless its job lists `cores`.
    """
    names, processes, compile_seconds = list(entries), {}, {}
    rates, peaks = {name: [] for name in names}, {}
    with ExitStack() as stack:
        # Contenders compile at the same time, one on each core.
        for first in range(0, len(names), len(CORES)):
            starting = names[first : first + len(CORES)]
            for name, core in zip(starting, CORES, strict=False):
                cores = [core] if device == "cpu" else CORES
                processes[name] = stack.enter_context(
                    _start(entries[name], cores, device)
                )
            compile_seconds |= {
                name: _read_numbers(name, processes)[0] for name in starting
            }
        for name in names * rounds:
            print(file=processes[name].stdin, flush=True)  # This starts a round.
            rate, peaks[name] = _read_numbers(name, processes)
            rates[name].append(rate)
    return {
        name: Timing(statistics.median(rates[name]), compile_seconds[name], peaks[name])
        for name in names
    }


def run_command(*arguments, device="cpu", quiet=False, **environment):
    """Run `jaxrl-div`, and return its seconds and its processes' peak total RSS."""
    start, peak = time.perf_counter(), 0
    arguments = (
        [*arguments, f"--device={device}"] if arguments[0] == "run" else arguments
    )
    with psutil.Popen(
        [sys.executable, "-m", "jaxrl_div", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if quiet else None,
        env=os.environ | environment,
    ) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                processes = [process, *process.children(recursive=True)]
                peak = max(peak, sum(p.memory_info().rss for p in processes))
                process.wait(0.1)
    if process.returncode:
        sys.exit(f"jaxrl-div {' '.join(map(str, arguments))} failed.")
    return time.perf_counter() - start, peak


def _start(entry, cores, device):
    """Start a contender's script, which compiles and then waits for a round."""
    python = _peers_python() if entry.is_peer else sys.executable
    inherited = [] if entry.is_peer else os.environ.get("PYTHONPATH", "").split(":")
    environment = os.environ | {
        "PYTHONPATH": ":".join([str(HERE / "contenders"), *filter(None, inherited)]),
        # OpenBLAS would start its threads before the contender is pinned to a core.
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONWARNINGS": "ignore",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The contenders share the GPU.
    }
    if device == "cpu":
        environment["JAX_PLATFORMS"] = "cpu"
    job = json.dumps({"cores": cores} | entry.job)
    return subprocess.Popen(
        [python, HERE / "contenders" / entry.script, job],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
    )


def _read_numbers(name, processes):
    """Wait for a contender's next line of output, and return the numbers on it."""
    if not (line := processes[name].stdout.readline()):
        sys.exit(f"{name} failed.")
    return [*map(float, line.split())]


@cache
def _peers_python():
    """Return the Python of the peers' virtual environment, creating it if necessary.

    The peers need an older gymnax than ours. Our own packages come after theirs on the
    path, so they use our JAX, with its plug-in for the accelerator.
    """
    folder = HERE / f".venv-peers-{sys.implementation.cache_tag}"
    python, base = folder / "bin/python", {"base": folder, "platbase": folder}
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", base))
    (packages / "ours.pth").write_text("\n".join(sys.path[1:]))
    subprocess.run(
        [python, "-I", "-m", "pip", "install", "-q", "--no-warn-conflicts", *PEERS],
        check=True,
    )
    return python
