"""Whole commands, on all cores: every built-in study, and what a user waits for."""

import statistics
import tempfile
from itertools import count
from pathlib import Path

from arena import CORES, Entry, command, race
from tables import print_rows, thousands

import jaxrl_div as jd
from jaxrl_div.studies import BUILT_IN

ONE_SEED = 'seeds = 1\n[settings]\nenv = "CartPole-v1"\nepisodes = 50\n'
LONG = {"settings": {"env": "CartPole-v1", "steps": 500_000}, "seeds": 4 * len(CORES)}


def studies(options):
    def row(name, folder):
        words = "run", name, "--out", folder
        seconds, peak = command(*words, device=options.device, quiet=True)
        found = jd.load(folder)
        each = max(found.workers, 1)
        return name, {
            "runs": f"{found.finished.size:,}",
            "million updates": f"{int(found.updates.sum()) / 1e6:,.1f}",
            "seconds": f"{seconds:.0f}",
            "training": f"{found.training_seconds / each:.0f}",
            "compiling": f"{found.compile_seconds / each:.0f}",
            "peak GB": f"{peak / 1e9:.2f}",
        }

    with tempfile.TemporaryDirectory() as scratch:
        home, names = (
            Path(options.out or scratch),
            filter(options.only.search, BUILT_IN),
        )
        print_rows("study", (row(name, home / name) for name in names))


def cores(options):
    """What more cores gain. An accelerator's runs share one process."""
    if options.device == "cpu":
        entries = {
            "one core": Entry("ours.py", {"study": LONG | {"seeds": 4}}),
            f"{len(CORES)} cores": Entry("ours.py", {"study": LONG, "cores": CORES}),
        }
        timings = race(entries, options.rounds)
        cells = {name: thousands(timing) for name, timing in timings.items()}
        print_rows("thousand updates/s", [("CartPole, [128], batch 32", cells)])


def waiting(options):
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(number)) for number in count())
        (file := Path(scratch, "one.toml")).write_text(ONE_SEED)

        def timed(*words, **environment):
            return command(*words, device=options.device, quiet=True, **environment)[0]

        def twice(*words):
            cache = {"JAXRL_DIV_CACHE": str(next(folders))}
            return [timed("run", *words, "--out", next(folders), **cache) for _ in "12"]

        short = "two-tricks", "--set=episodes=50"
        timed("run", *short, "--out", report := next(folders))
        cases = {
            "`--help`": lambda: [timed("--help")],
            "`list`": lambda: [timed("list")],
            "one run of 50 episodes; then again": lambda: twice(file),
            "`two-tricks`, 1 seed of 50 episodes; then again": lambda: twice(
                *short, "--seeds=1"
            ),
            "`report` of 300 runs": lambda: [timed("report", report)],
        }

        def row(name):
            rounds = zip(*(cases[name]() for _ in range(options.rounds)), strict=True)
            medians = (f"{statistics.median(each):.2f}" for each in rounds)
            return name, {"seconds": "; ".join(medians)}

        print_rows("waiting", map(row, filter(options.only.search, cases)))
