"""Measure the cost of storing results and of Dask, and how time and memory grow."""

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

from arena import CORES, run_command
from tables import describe_machine, print_table

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.study_spec import files

CARTPOLE = {"env": "CartPole-v1"}
MAZE = {"problem": "wall-maze", "features": "slices"}


class Measurement(NamedTuple):
    """What was measured of one `jaxrl-div run`."""

    seconds: float
    training_seconds: float  # without the start, the compilation and the report
    peak_bytes: float
    estimated_bytes: float  # the peak that `--dry-run` predicted
    file_bytes: float  # the size of results.nc


def dqn_study(seeds, grid=None, **settings):
    """Return a study of DQN, on CartPole unless `settings` names another task."""
    return jd.Study(settings=CARTPOLE | settings, grid=grid or {}, seeds=seeds)


def time_run(study, **options):
    """Return the seconds that `jd.run` takes on the CPU."""
    start = time.perf_counter()
    jd.run(study, device="cpu", progress=False, **options)
    return time.perf_counter() - start


def print_overheads(title, studies, time_variant):
    """Print how much longer `time_variant(study)` is than a plain run of each study.

    The two take turns, after a short study has made both compile.
    """
    ratios, seconds = {}, {}
    for name, study in studies.items():
        short = replace(study, seeds=2 * len(CORES))
        time_run(short), time_variant(short)
        pairs = [(time_run(study), time_variant(study)) for _ in range(options.rounds)]
        extra = [variant / plain - 1 for plain, variant in pairs]
        ratios[name] = (
            f"{statistics.median(extra):+.1%} ({min(extra):+.1%} to {max(extra):+.1%})"
        )
        seconds[name] = f"{statistics.median(plain for plain, _ in pairs):.0f}"
    print_table(title, {"plain, s": seconds, "median extra time (range)": ratios})


def measure_command(study, *arguments):
    """Run a study through the command, first as a dry run and then in full."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "s.toml")).write_text(files.dumps(study))
        arguments = "run", file, "--out", Path(folder, "out"), *arguments
        dry_run = [
            sys.executable,
            "-m",
            "jaxrl_div",
            *arguments,
            "--device=cpu",
            "--dry-run",
        ]
        plan = subprocess.check_output(dry_run, text=True)
        amount, unit = re.search(r"memory +about (\S+) (\w)B", plan).groups()
        seconds, peak_bytes = run_command(*arguments)
        file_bytes = Path(folder, "out/results.nc").stat().st_size
        estimated_bytes = float(amount) * {"M": 1e6, "G": 1e9}[unit]
        results = jd.load(Path(folder, "out"))
        training_seconds = results.wall_seconds - results.compile_seconds / len(CORES)
        return Measurement(
            seconds, training_seconds, peak_bytes, estimated_bytes, file_bytes
        )


def print_commands(title, cases):
    """Measure and print each `{name: [study, *arguments]}`, and return the figures."""
    measurements = {name: measure_command(*case) for name, case in cases.items()}
    columns = {
        "seconds": lambda m: f"{m.seconds:.0f}",
        "results.nc, GB": lambda m: f"{m.file_bytes / 1e9:.2f}",
        "peak, GB": lambda m: f"{m.peak_bytes / 1e9:.2f}",
        "estimate ÷ peak": lambda m: f"{m.estimated_bytes / m.peak_bytes:.2f}",
    }
    print_table(
        title,
        {
            c: {n: format_cell(measurements[n]) for n in measurements}
            for c, format_cell in columns.items()
        },
    )
    return measurements


def storing():
    """Print the cost of writing results to a folder.

    The report is left out, because a plain run does not write one.
    """

    def time_with_folder(study):
        with tempfile.TemporaryDirectory() as folder:
            return time_run(study, out=folder, report=False)

    cores = len(CORES)
    studies = {
        "dqn, runs of 0.4 s": dqn_study(40 * cores, steps=100_000),
        "dqn, runs of 40 ms": dqn_study(400 * cores, steps=10_000),
        "dqn, long runs with 64 MB of replay": dqn_study(cores, steps=5_000_000),
        "linear, runs of 13 ms": jd.Study(
            kind="linear", settings=MAZE | {"steps": 50_000}, seeds=1000 * cores
        ),
        "planning": jd.Study(
            kind="planning", settings=MAZE | {"max_sweeps": 5000}, seeds=200 * cores
        ),
    }
    print_overheads("with a folder", studies, time_with_folder)


def dask():
    """Print the cost of training on a local Dask cluster."""
    from distributed import Client

    studies = {"dqn, runs of 1 s": dqn_study(20 * len(CORES), steps=250_000)}
    with Client(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        n_workers=len(CORES),
        threads_per_worker=1,
    ) as client:
        print_overheads(
            "on Dask", studies, lambda study: time_run(study, client=client)
        )


def growth():
    """Print how the time and memory grow from 300 runs to 3,000."""
    grid = {"gamma": [0.9, 0.95, 0.99], "target_period": [1, 10, 100, 1000]}
    cases = {f"{12 * n:,} runs": [dqn_study(n, grid, steps=20_000)] for n in (25, 250)}
    smaller, larger = print_commands("of 20,000 steps", cases).values()
    overall = larger.seconds / smaller.seconds
    training = larger.training_seconds / smaller.training_seconds
    print(
        f"\nten times the runs take {overall:.1f} times as long, "
        f"and {training:.1f} without start, compilation and report"
    )


def many():
    """Print the time and memory of a study of 100,000 runs."""
    grid = {"gamma": [0.9, 0.95, 0.99, 0.995], "target_period": [1, 10, 30, 100, 300]}
    print_commands(
        "", {"100,000 runs of 1,000 steps": [dqn_study(5000, grid, steps=1000)]}
    )


def estimates():
    """Print the peak memory of various studies, and how well it was estimated.

    SGD at a huge learning rate ends the long runs early. They still allocate all
    their memory.
    """
    cut_short = {"optimizer": "sgd", "learning_rate": 1e30, "warmup": 400_000}
    large_buffer = dqn_study(4, steps=2 * 10**7, capacity=2 * 10**7, **cut_short)
    many_runs = dqn_study(400, steps=10**5, **cut_short | {"warmup": 500})
    minatar = dqn_study(
        2, env="Breakout-MinAtar", steps=10**6, **cut_short | {"warmup": 2000}
    )
    cases = {
        "2 small runs": [dqn_study(2, steps=1000)],
        "1.3 GB of replay a run": [large_buffer],
        "the same, `--memory 3GB`": [large_buffer, "--memory=3GB"],
        "MinAtar, convolutional": [minatar],
        "[1024, 1024], batch 1,024": [
            dqn_study(2, steps=1060, hidden=[1024, 1024], batch_size=1024)
        ],
        "400 runs in one `vmap`": [many_runs, "--schedule=accelerator"],
        "the same, `--memory 1GB`": [
            many_runs,
            "--schedule=accelerator",
            "--memory=1GB",
        ],
        "`cmac-maze`": [api.find_study("cmac-maze")],
        "`averaging-control`": [api.find_study("averaging-control")],
    }
    print_commands("", cases)


if __name__ == "__main__":  # Dask's processes import this file.
    PARTS = {part.__name__: part for part in (storing, dask, growth, many, estimates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    describe_machine()
    for chosen in options.only or PARTS:
        PARTS[chosen]()
        print(flush=True)
