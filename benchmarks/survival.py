"""Kill a study again and again, and place it in other ways.

This exits with status 1 if a single bit of the results changes.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
from arena import CORES
from tables import describe_machine, print_table

import jaxrl_div as jd
from jaxrl_div.study_spec import files

MAZE = {"problem": "wall-maze", "features": "slices"}
# Short runs, which a kill loses whole, beside long ones that need their checkpoints.
STUDIES = {
    "dqn": jd.Study(
        settings={"env": "CartPole-v1", "capacity": 50_000},
        grid={"steps": [30_000, 1_200_000], "target_network": [False, True]},
        seeds=6,
    ),
    "linear": jd.Study(
        kind="linear",
        settings=MAZE,
        grid={"steps": [400_000, 20_000_000], "update": ["standard", "averaging"]},
        seeds=6,
    ),
    "planning": jd.Study(
        kind="planning",
        settings=MAZE | {"gamma": 0.99999, "tolerance": 0},
        grid={"max_sweeps": [2000, 120_000], "update": ["standard", "averaging"]},
        seeds=24,
    ),
}
WITHIN = {"dqn": 11, "linear": 8, "planning": 8}  # seconds. DQN is slower to start


def start(file, out, *words, cores=CORES):
    words = "-m", "jaxrl_div", "run", file, "--out", out, "--device=cpu", *words
    return subprocess.Popen(
        [sys.executable, *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )


def finish(process):
    said = process.communicate()[1]
    assert process.returncode == 0, said
    assert "warning" not in said, said


def killed(file, out):
    """Each kill falls anywhere in a start's first seconds, on the parent or on all."""
    moments = random.Random(file.stem)
    left = Counter()
    for number in range(options.kills):
        process = start(file, out)
        time.sleep(moments.uniform(0, WITHIN[file.stem]))
        assert process.poll() is None, f"it ended after {number} kills"
        moments.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        process.communicate()
        left.update({path.name.partition("-")[0] for path in out.rglob("*.npz")})
    print(f"kills after which such files were there: {dict(left)}", file=sys.stderr)
    finish(start(file, out))


def one_core(file, out):
    finish(start(file, out, cores=CORES[:1]))


def waves(file, out):
    finish(start(file, out, "--memory=100MB"))


def shards(file, out):
    parts = [out.with_suffix(f".{number}") for number in (1, 2, 3)]
    for number, part in enumerate(parts, 1):
        finish(start(file, part, f"--shard={number}/3"))
    jd.merge(parts, out)


def lost_worker(file, out):
    from distributed import Client

    with Client(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        n_workers=2,
        threads_per_worker=1,
    ) as client:
        victim = psutil.Process(min(client.run(os.getpid).values()))
        (timer := threading.Timer(15, victim.kill)).start()
        finish(start(file, out, "--scheduler", client.scheduler.address))
        assert not timer.is_alive(), "the study ended before the worker did"


def differing(one, other):
    ours, theirs = jd.load(one), jd.load(other)
    names = [n for n in ours if ours[n].values.tobytes() != theirs[n].values.tobytes()]
    same_table = (one / "runs.csv").read_bytes() == (other / "runs.csv").read_bytes()
    return names + ["runs.csv"] * (not same_table)


if __name__ == "__main__":  # Dask's processes import this file
    WAYS = {way.__name__: way for way in (killed, one_core, waves, shards, lost_worker)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=STUDIES, action="append")
    parser.add_argument("--only", choices=WAYS, action="append")
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    describe_machine()
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JAXRL_DIV_CACHE"] = f"{scratch}/cache"  # which kills can hit too
        for kind in options.kind or STUDIES:
            file, plain = Path(scratch, f"{kind}.toml"), Path(scratch, kind)
            file.write_text(files.dumps(STUDIES[kind]))
            finish(start(file, plain))
            columns[kind] = {}
            for name in options.only or WAYS:
                WAYS[name](file, out := Path(scratch, f"{kind}-{name}"))
                columns[kind][name] = ", ".join(differing(plain, out)) or "equal"
                print(kind, name, columns[kind][name], file=sys.stderr, flush=True)
    print_table("against an undisturbed study", columns)
    sys.exit(any(set(column.values()) != {"equal"} for column in columns.values()))
