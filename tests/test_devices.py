"""The vmap executor on several devices, which here are three virtual CPU devices."""

import re
import threading
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import planned
from sweeps import QUICK, STUDIES, assert_same, changed, every_learner, interrupted

import jaxrl_div as jd
from jaxrl_div.execution import batch, pacing, programs, tasks
from jaxrl_div.execution.executors import vmap
from jaxrl_div.learners import loop
from jaxrl_div.store import journal

pytestmark = pytest.mark.skipif(
    len(jax.devices("cpu")) != 3, reason="XLA_FLAGS does not ask for 3 CPU devices"
)
ON_DEVICES = {"device": "cpu", "schedule": "accelerator"}
# Of 13 runs, one goes on for long after the others have ended.
UNEVEN = {
    "dqn": replace(STUDIES["dqn"], grid={"steps": [*range(40, 52), 800]}, seeds=1),
    "linear": replace(
        STUDIES["linear"], grid={"steps": [*range(40, 52), 800]}, seeds=1
    ),
    "planning": replace(QUICK, grid={"max_sweeps": [*range(40, 52), 800]}, seeds=1),
}


def assert_close(found, expected):
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, 1e-3, 1e-3, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, name)


@pytest.fixture
def widths(monkeypatch):
    """List each compiled batch's width on each device, and compact without delay."""
    found, compiled = [], programs.compiled

    def recording(program, hypers, seeds):
        found.append([shard.data.size for shard in seeds.addressable_shards])
        return compiled(program, hypers, seeds)

    monkeypatch.setattr(programs, "compiled", recording)
    monkeypatch.setattr(vmap, "CPU_COMPACTION_BLOCKS", 0)
    return found


@pytest.mark.slow
@every_learner
def test_runs_are_spread_over_all_devices_and_compacted(kind, widths):
    found = jd.run(UNEVEN[kind], **ON_DEVICES)
    assert widths == [[5, 5, 5], [2, 2, 2]]
    assert_close(found, jd.run(UNEVEN[kind], device="cpu"))


def test_later_groups_compile_meanwhile_and_only_once(monkeypatch):
    threads, original_compile, all_started = [], programs._compile, threading.Event()

    def recording(*arguments):
        threads.append(threading.current_thread())
        if len(threads) == 3:
            all_started.set()
        assert all_started.wait(60), "no compilation may wait for a group to train"
        return original_compile(*arguments)

    monkeypatch.setattr(programs, "_compile", recording)
    grid = {"problem_params": [{"size": size} for size in (3, 4, 6)]}
    settings = {"problem": "empty-maze", "gamma": 0.5, "max_sweeps": 77}
    study = jd.Study(kind="planning", settings=settings, grid=grid, seeds=1)
    assert jd.run(study, **ON_DEVICES).value_error.max() < 1e-6
    assert len(threads) == len(set(threads)) == 3


def test_finished_runs_are_not_dropped_before_that_repays_a_compilation(
    widths, monkeypatch
):
    monkeypatch.setattr(vmap, "CPU_COMPACTION_BLOCKS", 256)
    jd.run(UNEVEN["planning"], **ON_DEVICES)
    assert widths == [[5, 5, 5]]


def test_a_group_split_into_batches_agrees_with_the_cpu_schedule(widths):
    study = replace(changed(QUICK, max_sweeps=30), grid={}, seeds=7)
    limit = 5 * planned(study, "accelerator").work[0].run_bytes
    in_batches = jd.run(study, memory=limit, **ON_DEVICES)
    assert sorted(widths) == [[1], [2, 2, 2]]
    assert_close(in_batches, jd.run(study, device="cpu"))


@pytest.mark.slow
@every_learner
def test_an_interrupted_batch_resumes_to_the_same_bits(
    kind, widths, tmp_path, monkeypatch, no_report
):
    expected = jd.run(UNEVEN[kind], **ON_DEVICES)
    monkeypatch.setattr(tasks, "TICK_SECONDS", 0)
    for _ in range(2):
        interrupted(UNEVEN[kind], tmp_path, look=2, **ON_DEVICES)
    with pytest.warns(jd.StudyWarning, match="1 of 13 runs are missing"):
        jd.load(tmp_path)
    widths.clear()
    assert_same(jd.run(UNEVEN[kind], tmp_path, **ON_DEVICES), expected)
    assert widths == [[2, 2, 2]]


def test_a_batch_killed_before_its_first_checkpoint_keeps_its_width(
    widths, tmp_path, monkeypatch, no_report
):
    def killed(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(batch.Batch, "compact", killed)
        jd.run(UNEVEN["planning"], tmp_path, **ON_DEVICES)
    assert len(list(tmp_path.rglob(journal.PIECE))) == 1
    widths.clear()
    assert jd.run(UNEVEN["planning"], tmp_path, **ON_DEVICES).finished.all()
    assert widths == [[5, 5, 5], [2, 2, 2]]


def test_a_checkpoint_resumes_with_another_number_of_devices(
    tmp_path, monkeypatch, no_report, widths
):
    study, devices = replace(QUICK, grid={}, seeds=3), jax.devices("cpu")
    monkeypatch.setattr(tasks, "TICK_SECONDS", 0)
    monkeypatch.setattr(pacing.Pacer, "is_due", False)
    interrupted(study, tmp_path, look=2, **ON_DEVICES)
    monkeypatch.setattr(jax, "local_devices", lambda backend: devices[:2])
    # With no way to begin, the batch can only finish if it is restored.
    monkeypatch.setattr(batch.Batch, "begin", lambda self: None)
    assert_close(jd.run(study, tmp_path, **ON_DEVICES), jd.run(study, device="cpu"))
    assert widths == [[1, 1, 1], [2, 2]]


@pytest.mark.parametrize(
    "study",
    [
        changed(STUDIES["dqn"], priority_alpha=0.5, n_step=3, diagnostics=["norms"]),
        STUDIES["linear"],
        QUICK,
    ],
    ids=STUDIES,
)
def test_the_sharded_program_lowers_for_cuda_and_tpu_with_no_collective(study):
    task = next(planned(study, "accelerator").tasks())
    begin, advance, finish = task.program.functions(vectorized=True)

    @jax.jit
    def one_block(hypers, seeds):
        return finish(hypers, advance(hypers, begin(hypers, seeds), np.int32(0))[0])

    with loop.numerics(task.program.learner):
        inputs = jax.device_put((task.hypers, task.seeds), task.program.sharding)
        exported = jax.export.export(one_block, platforms=["cuda", "tpu"])(*inputs)
    module = exported.mlir_module()
    # Each function is sharded by hand, so XLA can add no communication of its own.
    assert module.count("sdy.manual_computation") == 3
    assert not re.search(r"stablehlo\.(all_|collective_|reduce_scatter)", module)
