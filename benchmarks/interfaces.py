"""One study through each of our interfaces, beside its baselines."""

import os
import tempfile
from pathlib import Path

from arena import CORES, HERE, Entry, Timing, command, race
from tables import costs, thousands

import jaxrl_div as jd
from jaxrl_div.study_spec import files

INPUTS = {"TenActions": f"{HERE}/contenders/ten_actions.py:TenActions"}


def compare(study, baselines, options, shorter):
    """The timings, and the cells of their row.

    `shorter` is the study for the pure functions, which can be much slower.
    """
    entries = {
        "jd.run": Entry("ours.py", {"study": study}),
        "pure": Entry("ours.py", {"study": shorter, "pure": True}),
    }
    if options.device == "cpu":
        batched = {"study": shorter, "pure": True, "schedule": "accelerator"}
        entries["pure, one vmap"] = Entry("ours.py", batched)
    timings = race(baselines | entries, options.rounds, options.device)
    timings["command"] = through_command(study, options.device)

    best = max((timings[name] for name in baselines), key=lambda timing: timing.rate)
    cells = {name: thousands(timings[name]) for name in baselines}
    for name in ("jd.run", "command", *list(entries)[1:]):
        cells[name] = (
            f"{thousands(timings[name])} ({timings[name].rate / best.rate:.2f}×)"
        )
    cells["costs: baseline"] = costs(best)
    for name in ("jd.run", "command", "pure"):
        cells[f"costs: {name}"] = costs(timings[name])
    return timings, cells


def through_command(study, device):
    """Its rate while it trains. Starting and the report are timed in `waiting`."""
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "study.toml"), Path(folder, "out")
        file.write_text(files.dumps(jd.Study(**study, inputs=INPUTS)))
        os.sched_setaffinity(0, CORES[-1:] if device == "cpu" else CORES)
        _, peak = command("run", file, "--out", out, device=device, quiet=True)
        os.sched_setaffinity(0, CORES)
        found = jd.load(out)
    rate = int(found.updates.sum()) / found.training_seconds
    return Timing(rate, found.compile_seconds, peak)
