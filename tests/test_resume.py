"""A study that is stopped, killed or short of disk resumes to the same results."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from flax import struct
from gymnax.environments import environment
from helpers import planned
from sweeps import QUICK, STUDIES, assert_same, changed, computed, every_learner

import jaxrl_div as jd
from jaxrl_div.execution import pacing, stopping, tasks
from jaxrl_div.execution.events import Notice, TaskEnded
from jaxrl_div.execution.executors.processes import Workers
from jaxrl_div.store import disk, journal, provenance
from jaxrl_div.store.finished import FinishedBatch
from jaxrl_div.study_spec import files

pytestmark = pytest.mark.usefixtures("no_report")


@struct.dataclass
class Keyed(environment.EnvState):
    key: jax.Array
    drift: jax.Array


class Drifting(toys.OneState):
    """Its state holds a key and a bfloat16, for which NumPy has no types."""

    def reset_env(self, key, params):
        return jnp.ones(1), Keyed(0, key, jnp.bfloat16(0))

    def step_env(self, key, state, action, params):
        key, own = jax.random.split(state.key)
        drift = state.drift + jax.random.normal(own, dtype=jnp.bfloat16)
        return jnp.ones(1), Keyed(state.time + 1, key, drift), drift, False, {}


LONG = {
    "dqn": changed(
        STUDIES["dqn"],
        env=Drifting(),
        steps=3500,
        n_step=3,
        priority_alpha=0.5,
        target_period=300,
        diagnostics=["norms"],
        diagnostic_interval=1000,
    ),
    "linear": changed(STUDIES["linear"], algorithm="monte-carlo", steps=15_000),
    "planning": changed(QUICK, retrace=True),
}


@pytest.fixture
def every_block(monkeypatch):
    monkeypatch.setattr(tasks, "TICK_SECONDS", 0)


def attempt(task, stop):
    """Execute a task once, and return its outcome, notices and number of updates."""
    events = list(tasks.execute(task, lambda: stop))
    [ended] = [event for event in events if isinstance(event, TaskEnded)]
    outcomes = [event.outcome for event in events if isinstance(event, FinishedBatch)]
    notices = " ".join(event.text for event in events if isinstance(event, Notice))
    return outcomes and outcomes[0], notices, ended.tick.updates


def assert_same_outcome(found, expected):
    for name, values in expected.items():
        assert found[name].tobytes() == values.tobytes(), name


@every_learner
@pytest.mark.usefixtures("on_the_cpu")
def test_a_run_stopped_after_every_block_equals_a_straight_one(
    kind, tmp_path, every_block
):
    task = next(planned(LONG[kind]).tasks(tmp_path))
    expected, _, total = attempt(task._replace(checkpoint=None), False)
    updates_made = []
    for _ in range(50):
        found, notices, updates = attempt(task, True)
        updates_made.append(updates)
        assert not notices
        if found:
            break
    assert_same_outcome(found, expected)
    assert len(updates_made) > 2
    assert sum(updates_made) == total, "no block was taken twice"
    with np.load(task.checkpoint.path, allow_pickle=False) as saved:
        assert all(saved[name].dtype != object for name in saved)


def test_checkpoints_come_at_intervals_and_a_failed_one_stops_nothing(
    tmp_path, every_block, monkeypatch
):
    task = next(planned(LONG["planning"]).tasks(tmp_path))
    monkeypatch.setattr(pacing.Pacer, "is_due", True)
    expected, notices, _ = attempt(task, False)
    assert not notices
    task.checkpoint.path.unlink()  # This fails if none was written.

    attempt(task, True)
    before = task.checkpoint.path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    found, notices, _ = attempt(task, False)
    assert "No space left on device. Training goes on" in notices
    assert_same_outcome(found, expected)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_periodic_job_keeps_to_its_share_of_the_time(monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    for cost, most_apart in ((0.001, 300), (0.5, 300), (20, 1600)):
        pacer, began, moments = pacing.Pacer(2, 300, cost), now, [now]
        while (now := now + 1) < began + 20_000:
            if pacer.is_due:
                moments.append(now)
                with pacer.timed():
                    now += cost
        assert 2 * (len(moments) - 1) * cost < 0.03 * 20_000
        assert np.diff(moments).max() <= most_apart + cost + 1


@pytest.mark.parametrize("fault", ["cut", "flipped", "other sizes", "other version"])
def test_a_bad_checkpoint_costs_only_its_own_progress(fault, tmp_path, every_block):
    task = next(planned(LONG["planning"]).tasks(tmp_path))
    expected, _, total = attempt(task._replace(checkpoint=None), False)
    attempt(task, True)
    path, data = task.checkpoint.path, bytearray(task.checkpoint.path.read_bytes())
    with disk.open_archive(path) as (opened, about):
        arrays = {name: disk.read_array(opened, name) for name in about.pop("arrays")}
    if fault == "other sizes":
        disk.write_arrays(path, arrays | {"leaf_0": np.zeros(3)}, **about)
    elif fault == "other version":
        origin = about["origin"].replace(jax.__version__, "0.1")
        disk.write_arrays(path, arrays, **about | {"origin": origin})
    else:
        data[len(data) // 2] ^= 1
        path.write_bytes(data[:-30] if fault == "cut" else data)
    found, notices, updates = attempt(task, False)
    assert "Its runs start again" in notices
    assert updates == total
    assert_same_outcome(found, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
@pytest.mark.usefixtures("on_the_cpu")
def test_a_run_resumes_where_mapped_files_cannot_be_removed(
    tmp_path, every_block, monkeypatch
):
    def unlink(path, *, dir_fd=None, unlink=os.unlink):
        mappings = Path("/proc/self/maps").read_text().splitlines()
        if any(line.endswith(f"/{Path(path).name}") for line in mappings):
            raise PermissionError(errno.EACCES, "the file is mapped", path)
        unlink(path, dir_fd=dir_fd)

    task = next(planned(LONG["planning"]).tasks(tmp_path))
    expected, _, total = attempt(task._replace(checkpoint=None), False)
    attempt(task, True)
    monkeypatch.setattr(os, "unlink", unlink)
    found, notices, updates = attempt(task, False)
    assert not notices
    assert updates < total
    assert_same_outcome(found, expected)


def test_a_run_that_moves_to_another_device_records_both():
    here = provenance.current("cpu", "one")
    moved = provenance.resumed(here, provenance.current("cpu", "two"))
    assert '"one, then two"' in moved
    assert provenance.resumed(moved, here) == moved
    assert provenance.resumed(here, here) == here


def test_no_damage_to_an_archive_goes_unseen(tmp_path):
    disk.write_arrays(path := tmp_path / "a.npz", {"x": np.arange(4)}, note="intact")
    intact, refused = path.read_bytes(), 0
    for place in range(len(intact)):
        path.write_bytes(
            intact[:place] + bytes([intact[place] ^ 9]) + intact[place + 1 :]
        )
        try:
            with disk.open_archive(path) as (opened, about):
                found = about["note"], disk.read_array(opened, "x").tolist()
        except disk.DamagedArchive:
            refused += 1
        else:
            assert found == ("intact", [0, 1, 2, 3])
    assert refused > len(intact) / 2


def started(study, folder):
    """Start the command in its own process group, and wait until it stores a run."""
    (file := folder.with_suffix(".toml")).write_text(files.dumps(study), "utf-8")
    words = [sys.executable, "-m", "jaxrl_div", "run", file, "--out", folder]
    before = len(list(folder.rglob(journal.PIECE)))
    process = subprocess.Popen(
        [*words, "--device", "cpu"], stderr=subprocess.PIPE, start_new_session=True
    )
    while len(list(folder.rglob(journal.PIECE))) == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


KILLED = {
    "dqn": replace(changed(STUDIES["dqn"], steps=100_000), seeds=4),
    "linear": changed(STUDIES["linear"], steps=600_000),
    "planning": replace(QUICK, seeds=60),
}


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@every_learner
def test_a_killed_study_resumes_to_the_same_results(kind, tmp_path, capsys):
    study, folder = KILLED[kind], tmp_path / "out"
    with started(study, folder) as process:
        with pytest.raises(jd.StudyError, match="still running"):
            jd.run(study, folder)
        time.sleep(random.Random(kind).uniform(0, 0.5))
        os.killpg(process.pid, signal.SIGKILL)
    with pytest.warns(jd.StudyWarning, match="runs are missing"):
        partial = jd.load(folder)
    assert 0 < partial.finished.sum() < study.num_runs

    found = jd.run(study, folder, device="cpu")
    assert computed(capsys) == study.num_runs - partial.finished.sum()
    assert_same(found, jd.run(study, device="cpu"))
    names = {path.name for path in folder.iterdir()}
    assert names == {"results.nc", "runs.csv", "study.toml", ".written"}


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_sigterm_saves_the_run_under_way_for_a_study_with_more_seeds(tmp_path, capsys):
    study = replace(STUDIES["dqn"], grid={"steps": [800_000, 1000]}, seeds=1)
    with started(study, folder := tmp_path / "out") as process:
        time.sleep(0.5)
        os.killpg(process.pid, signal.SIGTERM)  # as SLURM does, to the workers too
        assert process.wait(60) == 130
        assert b"the same command goes on" in process.stderr.read()
    assert len(list(folder.rglob(journal.CHECKPOINT))) == 1

    # A study without that run leaves its checkpoint alone.
    jd.run(replace(study, grid={"steps": [1000]}, seeds=2), folder, device="cpu")
    assert jd.load(folder).finished.shape == (1, 2)
    study = replace(study, grid={"steps": [800_000, 1000, 500]})
    found = jd.run(study, folder, device="cpu")
    updates = capsys.readouterr().err.splitlines()[-1].split()[2]
    assert int(updates.replace(",", "")) < 795_000
    assert_same(found, jd.run(study, device="cpu"))
    assert not (folder / journal.JOURNALS).exists()


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*runs are missing")
def test_a_kill_before_any_change_to_the_folder_loses_nothing(tmp_path, monkeypatch):
    """While a folder gains a seed, each rename and removal in turn is the last."""
    maze = jd.maze("G..\n.#.")
    first = replace(changed(QUICK, problem=maze, max_sweeps=20), seeds=1)
    second = replace(first, seeds=2)
    expected = jd.run(second, device="cpu")
    jd.run(first, tmp_path / "first", device="cpu")
    for last in count():
        folder = shutil.copytree(tmp_path / "first", tmp_path / str(last))
        changes = count()

        def fatal(act, changes=changes, last=last):
            def guarded(path, *arguments, **options):
                if path.exists() and next(changes) >= last:
                    raise Killed
                return act(path, *arguments, **options)

            return guarded

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "rmdir"):
                patch.setattr(Path, name, fatal(getattr(Path, name)))
            # Keep the workers alive, since they are slow to start.
            patch.setattr(Workers, "__exit__", lambda *_: None)
            with suppress(Killed):
                jd.run(second, folder, device="cpu")
                break
        assert jd.load(folder).finished.sel(seed=1).all()
        assert_same(jd.run(second, folder, device="cpu"), expected)
        assert not (folder / journal.JOURNALS).exists()
    assert last > 10


def full_disk(descriptor):
    raise OSError(errno.ENOSPC, "whatever the library says")


def test_a_full_disk_or_a_damaged_piece_costs_only_that_piece(
    tmp_path, monkeypatch, command, capsys, undisturbed
):
    Path("s.toml").write_text(files.dumps(QUICK))
    monkeypatch.setattr(journal, "PIECE_SECONDS", 0)
    fsync = os.fsync

    def until_two_pieces(descriptor):
        is_full = len(list(tmp_path.rglob(journal.PIECE))) == 2
        (full_disk if is_full else fsync)(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", until_two_pieces)
        result = command("run", "s.toml", "--out", "out", "--device", "cpu")
    assert result.exit_code == 1
    assert "No space left on device. What is stored is safe" in result.stderr
    one, other = tmp_path.rglob("*.npz")
    one.write_bytes(one.read_bytes()[:-1])
    assert zipfile.ZipFile(other).testzip() is None

    with pytest.warns(
        jd.StudyWarning, match="is damaged, so its runs count as missing"
    ):
        found = jd.run(QUICK, "out", device="cpu")
    assert computed(capsys) == 8
    assert_same(found, undisturbed("planning"))


def test_a_damaged_entry_of_the_compilation_cache_is_silently_written_again(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("JAXRL_DIV_CACHE", str(tmp_path))
    task = next(planned(changed(QUICK, max_sweeps=5)).tasks())

    def in_a_new_worker():
        with Workers(1, fresh=True) as pool:
            return pool.submit([task]).result()[0].outcome

    expected = in_a_new_worker()
    [entry] = tmp_path.rglob("jit_begin-*-cache")
    [other] = tmp_path.rglob("jit_advance-*-cache")
    for path in (entry, other):
        path.write_bytes(path.read_bytes()[:999])
    assert_same_outcome(in_a_new_worker(), expected)
    assert min(entry.stat().st_size, other.stat().st_size) > 999
    assert "Warning" not in capfd.readouterr().err
    monkeypatch.undo()
    Workers(1, fresh=True)  # Later tests use the usual cache.


def test_a_signal_takes_its_course_once_the_runs_are_saved():
    observed = []
    with stopping.handling(lambda *_: observed.append("handler"), signal.SIGTERM):
        with pytest.raises(KeyboardInterrupt), stopping.deferred() as stop:  # noqa: PT012
            observed.append(stop())
            signal.raise_signal(signal.SIGTERM)
            observed.append(stop())
        assert observed == [False, True, "handler"]
