"""Large sweeps: the cost of storing and of Dask, and how time and memory grow."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from arena import CORES, command
from tables import describe_machine, print_table

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.study_spec import files

CARTPOLE = {"env": "CartPole-v1"}
MAZE = {"problem": "wall-maze", "features": "slices"}


class Measured(NamedTuple):
    seconds: float
    training: float
    peak: float
    estimate: float
    size: float


def dqn(seeds, grid=None, **settings):
    return jd.Study(settings=CARTPOLE | settings, grid=grid or {}, seeds=seeds)


def timed(study, **options):
    began = time.perf_counter()
    jd.run(study, device="cpu", progress=False, **options)
    return time.perf_counter() - began


def overheads(title, studies, other):
    """`other(study)` over a plain run, in turns, once both have compiled."""
    ratios, seconds = {}, {}
    for name, study in studies.items():
        short = replace(study, seeds=2 * len(CORES))
        timed(short), other(short)
        pairs = [(timed(study), other(study)) for _ in range(options.rounds)]
        extra = [second / first - 1 for first, second in pairs]
        ratios[name] = (
            f"{statistics.median(extra):+.1%} ({min(extra):+.1%} to {max(extra):+.1%})"
        )
        seconds[name] = f"{statistics.median(first for first, _ in pairs):.0f}"
    print_table(title, {"plain, s": seconds, "median extra time (range)": ratios})


def through_command(study, *words):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "s.toml")).write_text(files.dumps(study))
        words = "run", file, "--out", Path(folder, "out"), *words
        dry = [sys.executable, "-m", "jaxrl_div", *words, "--device=cpu", "--dry-run"]
        plan = subprocess.check_output(dry, text=True)
        estimate, unit = re.search(r"memory +about (\S+) (\w)B", plan).groups()
        seconds, peak = command(*words)
        size = Path(folder, "out/results.nc").stat().st_size
        estimate = float(estimate) * {"M": 1e6, "G": 1e9}[unit]
        results = jd.load(Path(folder, "out"))
        training = results.wall_seconds - results.compile_seconds / len(CORES)
        return Measured(seconds, training, peak, estimate, size)


def commands(title, cases):
    found = {name: through_command(*case) for name, case in cases.items()}
    shown = {
        "seconds": lambda m: f"{m.seconds:.0f}",
        "results.nc, GB": lambda m: f"{m.size / 1e9:.2f}",
        "peak, GB": lambda m: f"{m.peak / 1e9:.2f}",
        "estimate ÷ peak": lambda m: f"{m.estimate / m.peak:.2f}",
    }
    print_table(
        title, {c: {n: show(found[n]) for n in found} for c, show in shown.items()}
    )
    return found


def storing():
    """All of writing to a folder but the report, which a plain run does not draw."""

    def stored(study):
        with tempfile.TemporaryDirectory() as folder:
            return timed(study, out=folder, report=False)

    cores = len(CORES)
    studies = {
        "dqn, runs of 0.4 s": dqn(40 * cores, steps=100_000),
        "dqn, runs of 40 ms": dqn(400 * cores, steps=10_000),
        "dqn, long runs with 64 MB of replay": dqn(cores, steps=5_000_000),
        "linear, runs of 13 ms": jd.Study(
            kind="linear", settings=MAZE | {"steps": 50_000}, seeds=1000 * cores
        ),
        "planning": jd.Study(
            kind="planning", settings=MAZE | {"max_sweeps": 5000}, seeds=200 * cores
        ),
    }
    overheads("with a folder", studies, stored)


def dask():
    from distributed import Client

    studies = {"dqn, runs of 1 s": dqn(20 * len(CORES), steps=250_000)}
    with Client(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        n_workers=len(CORES),
        threads_per_worker=1,
    ) as client:
        overheads("on Dask", studies, lambda study: timed(study, client=client))


def growth():
    grid = {"gamma": [0.9, 0.95, 0.99], "target_period": [1, 10, 100, 1000]}
    cases = {f"{12 * n:,} runs": [dqn(n, grid, steps=20_000)] for n in (25, 250)}
    few, more = commands("of 20,000 steps", cases).values()
    print(
        f"\nten times the runs take {more.seconds / few.seconds:.1f} times as long, "
        f"and {more.training / few.training:.1f} without start, compilation and report"
    )


def many():
    grid = {"gamma": [0.9, 0.95, 0.99, 0.995], "target_period": [1, 10, 30, 100, 300]}
    commands("", {"100,000 runs of 1,000 steps": [dqn(5000, grid, steps=1000)]})


def estimates():
    """The runs are cut short by SGD at a huge rate, but allocate all the same."""
    brief = {"optimizer": "sgd", "learning_rate": 1e30, "warmup": 400_000}
    huge = dqn(4, steps=2 * 10**7, capacity=2 * 10**7, **brief)
    batch = dqn(400, steps=10**5, **brief | {"warmup": 500})
    minatar = dqn(2, env="Breakout-MinAtar", steps=10**6, **brief | {"warmup": 2000})
    cases = {
        "2 small runs": [dqn(2, steps=1000)],
        "1.3 GB of replay a run": [huge],
        "the same, `--memory 3GB`": [huge, "--memory=3GB"],
        "MinAtar, convolutional": [minatar],
        "[1024, 1024], batch 1,024": [
            dqn(2, steps=1060, hidden=[1024, 1024], batch_size=1024)
        ],
        "400 runs in one `vmap`": [batch, "--schedule=accelerator"],
        "the same, `--memory 1GB`": [batch, "--schedule=accelerator", "--memory=1GB"],
        "`cmac-maze`": [api.find("cmac-maze")],
        "`averaging-control`": [api.find("averaging-control")],
    }
    commands("", cases)


if __name__ == "__main__":  # Dask's processes import this file
    PARTS = {part.__name__: part for part in (storing, dask, growth, many, estimates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    describe_machine()
    for chosen in options.only or PARTS:
        PARTS[chosen]()
        print(flush=True)
