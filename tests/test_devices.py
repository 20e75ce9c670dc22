"""The accelerator schedule, on several devices: here, three virtual CPU devices."""

import threading
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import planned
from sweeps import QUICK, STUDIES, assert_same, changed, every_learner, interrupted

import jaxrl_div as jd
from jaxrl_div.execution import batch, pacing, programs, tasks
from jaxrl_div.learners import loop
from jaxrl_div.store import journal

pytestmark = pytest.mark.skipif(
    len(jax.devices("cpu")) != 3, reason="XLA_FLAGS asks for no three CPU devices"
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
    """Of each batch that is compiled, on each of its devices. Compaction is prompt."""
    found, compiled = [], programs.compiled

    def noted(program, hypers, seeds):
        found.append([shard.data.size for shard in seeds.addressable_shards])
        return compiled(program, hypers, seeds)

    monkeypatch.setattr(programs, "compiled", noted)
    monkeypatch.setattr(batch, "PATIENCE_ON_A_CPU", 0)
    return found


@pytest.mark.slow
@every_learner
def test_runs_are_spread_over_all_devices_and_compacted(kind, widths):
    found = jd.run(UNEVEN[kind], **ON_DEVICES)
    assert widths == [[5, 5, 5], [2, 2, 2]]
    assert_close(found, jd.run(UNEVEN[kind], device="cpu"))


def test_later_groups_compile_meanwhile_and_only_once(monkeypatch):
    threads, compile_it, begun = [], programs._compile, threading.Event()

    def noted(*arguments):
        threads.append(threading.current_thread())
        if len(threads) == 3:
            begun.set()
        assert begun.wait(60), "none may wait for another to train"
        return compile_it(*arguments)

    monkeypatch.setattr(programs, "_compile", noted)
    grid = {"problem_params": [{"size": size} for size in (3, 4, 6)]}
    settings = {"problem": "empty-maze", "gamma": 0.5, "max_sweeps": 77}
    study = jd.Study(kind="planning", settings=settings, grid=grid, seeds=1)
    assert jd.run(study, **ON_DEVICES).value_error.max() < 1e-6
    assert len(threads) == len(set(threads)) == 3


def test_finished_runs_are_not_dropped_before_that_repays_a_compilation(
    widths, monkeypatch
):
    monkeypatch.setattr(batch, "PATIENCE_ON_A_CPU", 256)
    jd.run(UNEVEN["planning"], **ON_DEVICES)
    assert widths == [[5, 5, 5]]


def test_waves_of_any_size_agree_with_one_batch(widths):
    study = replace(changed(QUICK, max_sweeps=30), grid={}, seeds=7)
    room = 5 * planned(study, "accelerator").work[0].run_bytes
    in_waves = jd.run(study, memory=room, **ON_DEVICES)
    assert sorted(widths) == [[1], [2, 2, 2]]
    assert_close(in_waves, jd.run(study, device="cpu"))


@pytest.mark.slow
@every_learner
def test_an_interrupted_batch_goes_on_to_the_same_bits(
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


def test_a_checkpoint_goes_on_with_another_number_of_devices(
    tmp_path, monkeypatch, no_report, widths
):
    study, devices = replace(QUICK, grid={}, seeds=3), jax.devices("cpu")
    monkeypatch.setattr(tasks, "TICK_SECONDS", 0)
    monkeypatch.setattr(pacing.Pacer, "due", False)
    interrupted(study, tmp_path, look=2, **ON_DEVICES)
    monkeypatch.setattr(jax, "local_devices", lambda backend: devices[:2])
    monkeypatch.setattr(batch.Batch, "begin", lambda self: None)  # it must be restored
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
def test_the_spread_program_lowers_for_cuda_and_tpu_with_no_collective(study):
    task = next(planned(study, "accelerator").tasks())
    begin, advance, finish = task.program.functions(vectorized=True)

    @jax.jit
    def one_block(hypers, seeds):
        return finish(hypers, advance(hypers, begin(hypers, seeds), np.int32(0))[0])

    with loop.numerics(task.program.learner):
        inputs = jax.device_put((task.hypers, task.seeds), task.program.sharding)
        exported = jax.export.export(one_block, platforms=["cuda", "tpu"])(*inputs)
    assert (exported.platforms, exported.nr_devices) == (("cuda", "tpu"), 3)
    assert "stablehlo.all_" not in exported.mlir_module()
