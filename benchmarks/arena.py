"""Time contenders in turn, each in a process of its own. It needs Linux.

Machines drift by tens of percent, so only figures from one race can be compared.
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
os.environ["JAXRL_DIV_CACHE"] = ""  # every compilation is paid for, as the peers' are


class Entry(NamedTuple):
    script: str | Path  # in contenders/, unless it is absolute
    job: dict
    is_peer: bool = False


class Timing(NamedTuple):
    rate: float  # updates per second, the median of the rounds
    compile_seconds: float
    peak_bytes: float  # of its processes, or on an accelerator of that


def race(entries, rounds, device="cpu"):
    """{name: Timing} for {name: Entry}. While one is timed, no other computes.

    On a CPU each has one core, unless its job lists `cores`.
    """
    names, processes, compiling = list(entries), {}, {}
    rates, peaks = {name: [] for name in names}, {}
    with ExitStack() as stack:
        for first in range(0, len(names), len(CORES)):
            together = names[first : first + len(CORES)]
            for name, core in zip(together, CORES, strict=False):
                cores = [core] if device == "cpu" else CORES
                processes[name] = stack.enter_context(
                    _start(entries[name], cores, device)
                )
            compiling |= {name: _answer(name, processes)[0] for name in together}
        for name in names * rounds:
            print(file=processes[name].stdin, flush=True)
            rate, peaks[name] = _answer(name, processes)
            rates[name].append(rate)
    return {
        name: Timing(statistics.median(rates[name]), compiling[name], peaks[name])
        for name in names
    }


def command(*words, device="cpu", quiet=False, **environment):
    """Run `jaxrl-div`. Returns its seconds, and its peak of summed RSS."""
    began, peak = time.perf_counter(), 0
    words = [*words, f"--device={device}"] if words[0] == "run" else words
    with psutil.Popen(
        [sys.executable, "-m", "jaxrl_div", *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if quiet else None,
        env=os.environ | environment,
    ) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                process.wait(0.1)
    if process.returncode:
        sys.exit(f"jaxrl-div {' '.join(map(str, words))} failed.")
    return time.perf_counter() - began, peak


def _start(entry, cores, device):
    python = _peers_python() if entry.is_peer else sys.executable
    inherited = [] if entry.is_peer else os.environ.get("PYTHONPATH", "").split(":")
    environment = os.environ | {
        "PYTHONPATH": ":".join([str(HERE / "contenders"), *filter(None, inherited)]),
        "OPENBLAS_NUM_THREADS": "1",  # it starts threads before a contender is pinned
        "PYTHONWARNINGS": "ignore",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # they share the GPU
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


def _answer(name, processes):
    if not (line := processes[name].stdout.readline()):
        sys.exit(f"{name} failed.")
    return [*map(float, line.split())]


@cache
def _peers_python():
    """Of an environment with the peers' packages, and behind them all of ours.

    The peers need an older gymnax. They get our JAX, with its accelerator's plug-in.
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
