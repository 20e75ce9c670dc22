"""The executors, the worker processes and the display of progress."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import jax
import loky
import numpy as np
import psutil
import pytest
from helpers import AGENTS, planned
from rich.console import Console

import jaxrl_div as jd
from jaxrl_div.execution import progress, stopping, tasks
from jaxrl_div.execution.events import Tick
from jaxrl_div.execution.executors import dask, selection
from jaxrl_div.execution.executors.processes import ProcessExecutor
from jaxrl_div.execution.executors.vmap import VmapExecutor
from jaxrl_div.learners import loop

SHORT = jd.Study(
    settings={"env": "CartPole-v1", "steps": 100, "target_period": 20},
    grid={"agent": AGENTS},
    seeds=3,
)
posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def assert_close(found, expected):
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_the_schedules_and_the_pure_function_agree_over_a_short_horizon():
    on_workers = jd.run(SHORT, device="cpu")
    batched = jd.run(SHORT, device="cpu", schedule="accelerator")
    assert (on_workers.schedule, batched.schedule) == ("cpu", "accelerator")
    assert [len(task.runs) for task in planned(SHORT, "accelerator").tasks()] == [12]
    assert_close(batched, on_workers)

    structure, hypers = jd.dqn.configure(**SHORT.settings, **AGENTS["target"])
    pure = jd.dqn.train(structure, hypers, [1, 2, 3])
    del pure["params"]
    assert_close(on_workers.sel(agent="target"), pure)
    assert len(np.unique(on_workers.max_q)) == 12


@pytest.mark.slow
def test_the_number_of_workers_changes_nothing(monkeypatch):
    study = jd.Study(
        settings={"env": "Acrobot-v1", "steps": 3000},
        grid={"hidden": [[128], [64, 64]]},
        seeds=2,
    )
    found = []
    for cores in (1, 2):
        monkeypatch.setattr(loky, "cpu_count", lambda cores=cores: cores)
        found.append(jd.run(study, device="cpu"))
    assert [each.workers for each in found] == [1, 2]
    assert found[0].equals(found[1])


def test_only_structure_costs_a_compilation():
    study = jd.Study(
        settings={"env": "CartPole-v1"},
        grid={
            "agent": AGENTS,
            "steps": [100, 200],
            "capacity": [50, 5000],
            "loss": ["mse", "huber"],
            "env_params": [{"gravity": 5}, {"gravity": 9.8}],
            "hidden": [[8], [16]],
        },
    )
    assert len(planned(study).groups) == 2


@pytest.mark.slow
def test_an_option_that_xla_rejects_is_left_out():
    task = next(planned(SHORT).tasks())
    expected = jd.run(SHORT, device="cpu").max_q.values.flat[task.runs[0]]
    program = task.program._replace(compiler_options=(("xla_no_such_thing", 1),))
    *_, found, _ = tasks.execute(task._replace(program=program), stopping.never)
    assert found.outcome["max_q"] == pytest.approx(expected, abs=1e-4)


def test_each_group_goes_to_the_first_executor_that_supports_it(monkeypatch):
    class SmallMazes(VmapExecutor):
        def supports(self, learner, structure):
            return structure == small_maze

    settings = {"problem": "empty-maze", "gamma": 0.5, "max_sweeps": 55}
    grid = {"problem_params": [{"size": 5}, {"size": 7}]}
    study = jd.Study(kind="planning", settings=settings, grid=grid, seeds=1)
    small_maze = planned(study).groups[0].structure
    executors = [SmallMazes(tuple(jax.devices("cpu"))), ProcessExecutor(1, None)]
    monkeypatch.setattr(selection, "select_executors", lambda *_, **__: executors)

    results = jd.run(study)
    origins = json.loads(results.origins)
    schedules = [origins[index]["schedule"] for index in results.origin.values.flat]
    assert schedules == ["accelerator", "cpu"]
    assert results.value_error.max() < 1e-6


def test_the_modules_that_start_workers_do_not_load_jax():
    code = f"import sys, {dask.__name__}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("display", ["terminal", "notebook", "log"])
def test_the_rate_and_the_time_left_leave_out_compilation(display, monkeypatch, capsys):
    console = partial(
        Console,
        force_terminal=display == "terminal",
        force_interactive=display == "terminal",
        force_jupyter=display == "notebook",
        width=120,
    )
    now = 0.0
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "Console", console)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress.Progress(4, show=True) as shown:
        shown.refresh()
        # After 1,000 s of compiling, each 16 s bring half a run and 8,000 updates.
        for count in (1, 2, 3):
            now = 1000.0 + 16 * count
            shown.update_task(Tick(0, count // 2, count / 2, 8000 * count))
            shown.refresh()
        shown._bar.refresh()  # A terminal is redrawn by a thread, in its own time.
    printed = capsys.readouterr().err
    assert "1/4 runs, 500 updates/s, 0:01:20 left" in printed
    assert "24,000 updates in 1,048.0 s" in printed
    assert ("\r████████░" in printed) == (display == "notebook")
    assert ("━" in printed) == (display == "terminal")


SCRIPT = """
import os, jax, jax.numpy as jnp, matplotlib
jax.config.update("jax_enable_x64", True)
jnp.ones(3).sum()
import gymnax
from flax import struct
from gymnax.environments import environment, spaces
snapshot = lambda: (
    dict(jax.config.values), dict.copy(matplotlib.rcParams), os.environ.get("XLA_FLAGS")
)
before = snapshot()
import jaxrl_div as jd

@struct.dataclass
class State(environment.EnvState):
    pass

class Mine(environment.Environment):
    default_params = environment.EnvParams(max_steps_in_episode=4)
    def reset_env(self, key, params): return jnp.ones(1), State(0)
    def step_env(self, key, state, action, params):
        return jnp.ones(1), State(state.time + 1), 2, False, {}
    def action_space(self, params): return spaces.Discrete(2)
    def observation_space(self, params): return spaces.Box(0, 1, (1,))

gymnax.register("Mine", Mine)
grid = {"env": ["Mine", "CartPole-v1"]}
study = jd.Study(settings={"steps": 100}, grid=grid, seeds=1)
found = jd.run(study, device="cpu")
assert os.listdir() == ["script.py"], "nothing is written unless asked"
assert found.episode_return.sel(env="Mine") == 8
jd.run(study, "out", device="cpu")
after = snapshot()
assert all(after[0][name] == value for name, value in before[0].items())
assert after[1:] == before[1:]
print(found.max_q.sel(env="CartPole-v1").item())
"""


@pytest.mark.slow
def test_a_plain_script_gets_the_same_numbers_and_keeps_its_settings(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    other_defaults = {"JAX_DEFAULT_PRNG_IMPL": "rbg", "JAX_THREEFRY_PARTITIONABLE": "0"}
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | other_defaults,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    study = jd.Study(settings={"env": "CartPole-v1", "steps": 100}, seeds=1)
    assert float(done.stdout) == jd.run(study, device="cpu").max_q.item()


@pytest.mark.slow
@posix
@pytest.mark.parametrize(("signal_name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_workers_end_with_their_parent(tmp_path, signal_name, status):
    words = "run two-tricks --device cpu --seeds 1 --set steps=1000000000"
    # A shell that starts the tests in the background has them ignore Ctrl-C.
    main = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from jaxrl_div.execution import progress; progress.LOG_SECONDS = 0;"
        "import jaxrl_div.__main__"
    )
    with subprocess.Popen(
        [sys.executable, "-c", main, *words.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        line = next(line for line in parent.stderr if "left" in line)
        children = psutil.Process(parent.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if signal_name == "SIGINT" else os.kill)(
            parent.pid, getattr(signal, signal_name)
        )
        assert parent.wait(60) == status
        rest = parent.stderr.read()  # This ends once no child holds the pipe open.
    assert line.startswith("0/12 runs, ")
    assert "updates/s" in line
    assert children
    time.sleep(1)
    assert all(not c.is_running() or c.status() == "zombie" for c in children)
    if signal_name == "SIGINT":
        assert "Traceback" not in rest
        assert list(tmp_path.rglob("checkpoint-*"))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("planning", {"problem": "wall-maze", "features": "tiles"}),
        ("linear", {"problem": "baird", "algorithm": "monte-carlo"}),
        ("linear", {"env": "MountainCar-v0", "features": "tiles"}),
    ],
)
def test_the_linear_learners_lower_for_accelerators_in_float64_and_pure_xla(
    kind, settings
):
    study = jd.Study(kind=kind, settings=settings, seeds=2)
    task = next(planned(study, "accelerator").tasks())
    learner, structure = task.program[:2]
    train = jax.jit(partial(loop.train, learner, structure, vectorized=True))
    with loop.numerics(learner):
        # This raises if an operation has no lowering for one of the platforms.
        export = jax.export.export(train, platforms=["cuda", "tpu"])
        module = export(task.hypers, task.seeds).mlir_module()
    assert "xf64>" in module
    # A call to the host, or to a library such as LAPACK, would be a custom call.
    assert set(re.findall(r"custom_call @(\w+)", module)) <= {"cu_threefry2x32_ffi"}
