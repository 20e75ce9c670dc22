"""Timing one study through `jd.run`, the command and the pure functions."""

import os
import tempfile
from pathlib import Path

from arena import CORES, HERE, Entry, Timing, race, run_command
from tables import format_costs, format_rate

import jaxrl_div as jd
from jaxrl_div.study_spec import files

INPUTS = {"TenActions": f"{HERE}/contenders/ten_actions.py:TenActions"}


def compare(study, baselines, options, pure_study):
    """Time a study through each of our interfaces, in turn with its baselines.

    Args:
        study: The keyword arguments of a `jd.Study`.
        baselines: The other contenders, as `{name: Entry}`.
        options: The options of suite.py.
        pure_study: A shorter study for the pure functions, which can be much slower.

    Returns:
        The timings by name, and their table row as `{column: text}`.
    """
    entries = {
        "jd.run": Entry("ours.py", {"study": study}),
        "pure": Entry("ours.py", {"study": pure_study, "pure": True}),
    }
    if options.device == "cpu":
        batched = {"study": pure_study, "pure": True, "schedule": "accelerator"}
        entries["pure, one vmap"] = Entry("ours.py", batched)
    timings = race(baselines | entries, options.rounds, options.device)
    timings["command"] = time_command(study, options.device)

    fastest = max((timings[name] for name in baselines), key=lambda timing: timing.rate)
    cells = {name: format_rate(timings[name]) for name in baselines}
    for name in ("jd.run", "command", *list(entries)[1:]):
        cells[name] = (
            f"{format_rate(timings[name])} ({timings[name].rate / fastest.rate:.2f}×)"
        )
    cells["costs: baseline"] = format_costs(fastest)
    for name in ("jd.run", "command", "pure"):
        cells[f"costs: {name}"] = format_costs(timings[name])
    return timings, cells


def time_command(study, device):
    """Time the command's training alone. `commands.waiting` times the rest of it."""
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "study.toml"), Path(folder, "out")
        file.write_text(files.dumps(jd.Study(**study, inputs=INPUTS)))
        os.sched_setaffinity(0, CORES[-1:] if device == "cpu" else CORES)
        _, peak = run_command("run", file, "--out", out, device=device, quiet=True)
        os.sched_setaffinity(0, CORES)
        results = jd.load(out)
    rate = int(results.updates.sum()) / results.training_seconds
    return Timing(rate, results.compile_seconds, peak)
