"""A study is fitted to the free memory, or refused before it allocates any."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import loky
import numpy as np
import psutil
import pytest
import xarray as xr
from helpers import planned
from sweeps import QUICK, STUDIES, TINY, assert_same, changed, every_learner

import jaxrl_div as jd
from jaxrl_div.execution import memory, placement, plan
from jaxrl_div.execution.executors import processes
from jaxrl_div.store import columns, folders
from jaxrl_div.study_spec import files

CARTPOLE = jd.Study(settings={"env": "CartPole-v1", "steps": 100_000}, seeds=1000)
TRANSITION_BYTES = 64  # The size of one CartPole transition.


def test_a_thousand_runs_of_1e5_slots_are_split_into_batches_under_1_gb():
    limited = planned(CARTPOLE, "accelerator", "1GB")
    batches = [task.runs for task in limited.tasks()]
    assert len(batches) > 1
    num_devices = len(limited.work[0].executor.devices)
    assert max(map(len, batches)) * 100_000 * TRANSITION_BYTES < 10**9 * num_devices
    runs = np.concatenate(batches)
    assert sorted(runs[runs >= 0]) == list(range(1000))


@pytest.fixture(autouse=True)
def outside_slurm(monkeypatch):
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)


@pytest.mark.parametrize(
    ("allowance", "chosen", "count"),
    [("4", None, 4), ("99", None, 64), ("", None, 64), ("4", 7, 7), ("", "70", 70)],
)
def test_slurm_or_the_user_sets_the_workers(allowance, chosen, count, monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 64)
    monkeypatch.setattr(memory, "free", lambda: 10**12)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", allowance)
    where = placement.parse(device="cpu", workers=chosen)
    assert plan.make(CARTPOLE, where).num_workers == count


@pytest.mark.slow
def test_the_chosen_number_of_workers_runs(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    assert jd.run(TINY, workers=1).workers == 1


def test_float64_learners_leave_a_tpu_alone_unless_asked(monkeypatch):
    tpu = SimpleNamespace(platform="tpu", memory_stats=dict)
    cpus = jax.local_devices(backend="cpu")
    monkeypatch.setattr(
        jax, "local_devices", lambda backend=None: cpus if backend == "cpu" else [tpu]
    )

    def platform(kind, device=None):
        [work] = plan.make(STUDIES[kind], placement.Placement(device)).work
        return work.executor.platform

    assert [platform(kind) for kind in ("dqn", "linear", "planning")] == [
        "tpu",
        "cpu",
        "cpu",
    ]
    assert platform("planning", "tpu") == "tpu"


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="there is no ulimit -v")
@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
def test_a_limit_on_address_space_counts(schedule, monkeypatch):
    huge = changed(CARTPOLE, steps=2 * 10**8, capacity=2 * 10**8)
    monkeypatch.setattr(memory, "free", lambda: 10**12)
    planned(huge, schedule)
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (5 * 10**9, -1))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(vms=0))
    with pytest.raises(jd.StudyError, match=r"12\.8 GB .* GB is free.*`capacity`"):
        planned(huge, schedule)


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
@pytest.mark.parametrize("library", ["jax.numpy", "numpy"])
def test_running_out_of_memory_gets_one_message(
    schedule, library, command, monkeypatch
):
    def allocate(*_):
        """Ask for more than any address space holds. A worker may run this."""
        import importlib

        with jax.default_device(jax.devices("cpu")[0]):
            importlib.import_module(library).ones((2**28, 2**28), "uint8").item(0)

    if schedule == "cpu":
        monkeypatch.setattr(
            processes.Workers, "submit", lambda pool, _: pool.call(allocate)
        )
    else:
        monkeypatch.setattr("jaxrl_div.execution.batch.Batch.begin", allocate)
    Path("s.toml").write_text(files.dumps(TINY))
    result = command("run", "s.toml", "--schedule", schedule)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("error: the memory ran out")
    assert "Use fewer features" in result.stderr


def test_other_failures_are_not_blamed_on_memory():
    with (
        pytest.raises(RuntimeError, match="INTERNAL"),
        memory.explaining_exhaustion(""),
    ):
        raise jax.errors.JaxRuntimeError("INTERNAL: a bug")


def test_workers_are_as_many_as_fit(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 64)
    monkeypatch.setattr(memory, "free", lambda: 10**12)
    large = changed(CARTPOLE, steps=10**7, capacity=10**7)
    assert planned(large).num_workers == 64
    fitted = planned(large, memory="8GB")
    assert (
        8e9 - 10**7 * TRANSITION_BYTES - memory.WORKER_BYTES < fitted.memory_bytes < 8e9
    )
    assert planned(CARTPOLE, memory="20MB").num_workers == 1


@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
def test_a_run_that_cannot_fit_is_refused_with_the_numbers(schedule, monkeypatch):
    huge = changed(CARTPOLE, steps=10**8, capacity=10**8)
    with pytest.raises(
        jd.StudyError, match=r"6\.4 GB .* 1\.0 GB is allowed.*`capacity`"
    ):
        planned(huge, schedule, "1GB")
    monkeypatch.setattr(memory, "free", lambda: 3 * 10**9)
    with pytest.raises(jd.StudyError, match=r"6\.4 GB .* GB is free"):
        planned(huge, schedule)


@pytest.mark.parametrize(
    ("settings", "slots"),
    [({}, 100_000), ({"capacity": 5000}, 5000), ({"replay": False}, 1024)],
)
def test_only_slots_that_a_run_can_use_are_allocated(settings, slots):
    [group] = planned(changed(CARTPOLE, **settings)).groups
    assert group.structure.sizes.replay == slots + 250  # written between two checks


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"": ("memory.max", 900, "anon 200\nfile 600\nshmem 100")}),
        (
            "0::/job/step",
            {
                "job": ("memory.max", 900, "anon 300"),
                "job/step": ("memory.max", "max", "anon 10"),
            },
        ),
        (
            "5:cpu:/\n4:memory:/docker/not-mounted",
            {"memory": ("memory.limit_in_bytes", 900, "total_rss 300\ncache 500")},
        ),
    ],
)
def test_a_containers_limit_counts(membership, files, tmp_path, monkeypatch):
    for group, (name, limit, stats) in files.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / group / name).write_text(f"{limit}\n")
        (tmp_path / group / "memory.stat").write_text(stats)
    (tmp_path / "own").write_text(membership)
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP", tmp_path / "own")
    assert memory.free() == 600


@pytest.mark.parametrize(
    ("size", "count"),
    [("8GB", 8e9), ("1.5 g", 1.5e9), ("512MiB", 2**29), ("2Gi", 2**31), (4e9, 4e9)],
)
def test_memory_sizes_are_read_in_decimal_and_binary_units(size, count):
    assert placement.parse(memory=size).memory == count


@pytest.mark.slow
@every_learner
def test_a_memory_limit_changes_the_workers_and_no_result(
    kind, monkeypatch, undisturbed
):
    expected = undisturbed(kind)
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    for limit, count in ((None, 2), ("100MB", 1)):
        found = jd.run(STUDIES[kind], device="cpu", memory=limit)
        assert found.workers == count
        assert_same(found, expected)


def test_curves_on_disk_change_no_result(tmp_path, monkeypatch, undisturbed, no_report):
    expected = undisturbed("planning")
    monkeypatch.setattr(columns, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(columns, "SLAB_BYTES", 30_000)  # two runs at a time
    run = partial(jd.run, device="cpu")
    assert_same(run(QUICK), expected)
    run(replace(QUICK, seeds=2), folder := tmp_path / "whole")
    found = run(QUICK, folder)
    assert not found.curve_change.variable._in_memory
    with xr.open_dataset(folder / "results.nc") as plain:
        assert_same(plain[list(expected.variables)], expected[list(expected.variables)])

    shards = [tmp_path / name for name in "12"]
    for shard in shards:
        assert run(QUICK, shard, shard=f"{shard.name}/2").finished.sum() == 6
        assert not (shard / "results.nc").exists()
    assert jd.merge(shards, tmp_path / "merged").equals(expected)


def test_results_that_the_disk_cannot_hold_are_refused_first(tmp_path, monkeypatch):
    usage = folders.shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(folders.shutil, "disk_usage", lambda path: usage)
    with pytest.raises(jd.StudyError, match=r"MB of disk .* 1\.0 MB .*`curve_points`"):
        jd.run(CARTPOLE, tmp_path / "new" / "out")
    assert not list(tmp_path.iterdir())


def test_fewer_curve_points_keep_the_extremes_and_the_verdicts(undisturbed):
    fine, coarse = (
        undisturbed("dqn"),
        jd.run(changed(STUDIES["dqn"], curve_points=20), device="cpu"),
    )
    assert coarse.curve_max_q.equals(fine.curve_max_q.coarsen(time=50).max())
    assert coarse.drop_dims("time").equals(fine.drop_dims("time"))
