"""Timing whole commands on all cores: the built-in studies, and short waits."""

import statistics
import tempfile
from itertools import count
from pathlib import Path

from arena import CORES, Entry, race, run_command
from tables import format_rate, print_rows

import jaxrl_div as jd
from jaxrl_div.studies import BUILT_IN

ONE_RUN = 'seeds = 1\n[settings]\nenv = "CartPole-v1"\nepisodes = 50\n'
LONG_STUDY = {
    "settings": {"env": "CartPole-v1", "steps": 500_000},
    "seeds": 4 * len(CORES),
}


def studies(options):
    """Print the time and peak memory of each built-in study, from start to report."""

    def row(name, folder):
        arguments = "run", name, "--out", folder
        seconds, peak = run_command(*arguments, device=options.device, quiet=True)
        results = jd.load(folder)
        workers = max(results.workers, 1)
        return name, {
            "runs": f"{results.finished.size:,}",
            "million updates": f"{int(results.updates.sum()) / 1e6:,.1f}",
            "seconds": f"{seconds:.0f}",
            "training": f"{results.training_seconds / workers:.0f}",
            "compiling": f"{results.compile_seconds / workers:.0f}",
            "peak GB": f"{peak / 1e9:.2f}",
        }

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(options.out or scratch)
        names = filter(options.only.search, BUILT_IN)
        print_rows("study", (row(name, root / name) for name in names))


def cores(options):
    """Print the rate on one core and on all cores.

    This is skipped on an accelerator, where all runs share one process.
    """
    if options.device == "cpu":
        entries = {
            "one core": Entry("ours.py", {"study": LONG_STUDY | {"seeds": 4}}),
            f"{len(CORES)} cores": Entry(
                "ours.py", {"study": LONG_STUDY, "cores": CORES}
            ),
        }
        timings = race(entries, options.rounds)
        cells = {name: format_rate(timing) for name, timing in timings.items()}
        print_rows("thousand updates/s", [("CartPole, [128], batch 32", cells)])


def waiting(options):
    """Print how long a user waits for some short commands."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(number)) for number in count())
        (file := Path(scratch, "one.toml")).write_text(ONE_RUN)

        def time_command(*arguments, **environment):
            return run_command(
                *arguments, device=options.device, quiet=True, **environment
            )[0]

        def time_cold_and_cached(*arguments):
            """Time `run` with an empty compilation cache, and then with a full one."""
            cache = {"JAXRL_DIV_CACHE": str(next(folders))}
            return [
                time_command("run", *arguments, "--out", next(folders), **cache)
                for _ in range(2)
            ]

        short = "two-tricks", "--set=episodes=50"
        time_command("run", *short, "--out", report_folder := next(folders))
        cases = {
            "`--help`": lambda: [time_command("--help")],
            "`list`": lambda: [time_command("list")],
            "one run of 50 episodes; then again": lambda: time_cold_and_cached(file),
            "`two-tricks`, 1 seed of 50 episodes; then again": lambda: (
                time_cold_and_cached(*short, "--seeds=1")
            ),
            "`report` of 300 runs": lambda: [time_command("report", report_folder)],
        }

        def row(name):
            rounds = zip(*(cases[name]() for _ in range(options.rounds)), strict=True)
            medians = (f"{statistics.median(times):.2f}" for times in rounds)
            return name, {"seconds": "; ".join(medians)}

        print_rows("waiting", map(row, filter(options.only.search, cases)))
