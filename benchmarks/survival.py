"""Check that a study's results survive kills, and do not depend on where it runs.

Each scenario trains a study again in another way. The script exits with status 1 if a
single bit of the results differs from those of an undisturbed study.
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
# Each has short runs, which a kill loses entirely, and long ones that need checkpoints.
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
# DQN is slower to start than the others.
KILL_WITHIN_SECONDS = {"dqn": 11, "linear": 8, "planning": 8}


def start_command(file, out, *arguments, cores=CORES):
    """Start `jaxrl-div run` on these cores, in a process group of its own."""
    arguments = "-m", "jaxrl_div", "run", file, "--out", out, "--device=cpu", *arguments
    return subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )


def wait_for_success(process):
    """Wait for a command, and check that it succeeded with no warning."""
    stderr = process.communicate()[1]
    assert process.returncode == 0, stderr
    assert "warning" not in stderr, stderr


def killed(file, out):
    """Start and kill the study many times, and then let it finish.

    Each kill comes at a random moment in the command's first seconds. It hits either
    the parent process alone, or the parent and all its workers.
    """
    rng = random.Random(file.stem)
    files_left = Counter()
    for number in range(options.kills):
        process = start_command(file, out)
        time.sleep(rng.uniform(0, KILL_WITHIN_SECONDS[file.stem]))
        assert process.poll() is None, f"it ended after {number} kills"
        rng.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        process.communicate()
        files_left.update({path.name.partition("-")[0] for path in out.rglob("*.npz")})
    print(
        f"kills after which such files were there: {dict(files_left)}", file=sys.stderr
    )
    wait_for_success(start_command(file, out))


def one_core(file, out):
    """Run the study on a single core."""
    wait_for_success(start_command(file, out, cores=CORES[:1]))


def waves(file, out):
    """Run the study with so little memory that it trains one run at a time."""
    wait_for_success(start_command(file, out, "--memory=100MB"))


def shards(file, out):
    """Run the study as three shards, and merge them."""
    parts = [out.with_suffix(f".{number}") for number in (1, 2, 3)]
    for number, part in enumerate(parts, 1):
        wait_for_success(start_command(file, part, f"--shard={number}/3"))
    jd.merge(parts, out)


def lost_worker(file, out):
    """Run the study on a local Dask cluster, and kill one of its two workers."""
    from distributed import Client

    with Client(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        n_workers=2,
        threads_per_worker=1,
    ) as client:
        victim = psutil.Process(min(client.run(os.getpid).values()))
        (timer := threading.Timer(15, victim.kill)).start()
        wait_for_success(
            start_command(file, out, "--scheduler", client.scheduler.address)
        )
        assert not timer.is_alive(), "the study ended before the worker did"


def differences(expected_folder, actual_folder):
    """Return the names of the variables, and of the table, whose bytes differ."""
    expected, actual = jd.load(expected_folder), jd.load(actual_folder)
    names = [
        n
        for n in expected
        if expected[n].values.tobytes() != actual[n].values.tobytes()
    ]
    table = "runs.csv"
    if (expected_folder / table).read_bytes() != (actual_folder / table).read_bytes():
        names.append(table)
    return names


if __name__ == "__main__":  # Dask's processes import this file.
    SCENARIOS = {
        scenario.__name__: scenario
        for scenario in (killed, one_core, waves, shards, lost_worker)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=STUDIES, action="append")
    parser.add_argument("--only", choices=SCENARIOS, action="append")
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    describe_machine()
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JAXRL_DIV_CACHE"] = f"{scratch}/cache"  # Kills can damage it too.
        for kind in options.kind or STUDIES:
            file, plain = Path(scratch, f"{kind}.toml"), Path(scratch, kind)
            file.write_text(files.dumps(STUDIES[kind]))
            wait_for_success(start_command(file, plain))
            columns[kind] = {}
            for name in options.only or SCENARIOS:
                SCENARIOS[name](file, out := Path(scratch, f"{kind}-{name}"))
                columns[kind][name] = ", ".join(differences(plain, out)) or "equal"
                print(kind, name, columns[kind][name], file=sys.stderr, flush=True)
    print_table("against an undisturbed study", columns)
    sys.exit(any(set(column.values()) != {"equal"} for column in columns.values()))
