"""A user's own environment, network, loss, bootstrap rule and optimiser."""

import shutil
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toys
from helpers import planned

import jaxrl_div as jd
from jaxrl_div.study_spec import files

SHORT = {"env": "CartPole-v1", "steps": 150, "target_period": 7, "learning_rate": 0.01}


def squared(td_error, scale=1.0):
    return scale * td_error**2


def double(q_online, q_target):
    return q_target[q_online.argmax()]


def linear(num_actions):
    def init(key, obs):
        weights = jax.random.uniform(
            jax.random.fold_in(key, 0), (5, num_actions), minval=-1
        )
        return {"w": weights[:-1] / 2, "b": weights[-1] / 2}

    return init, lambda params, obs: obs @ params["w"] + params["b"]


def curves(**settings):
    return jd.dqn.train(*jd.dqn.configure(**SHORT | settings), 1)["curve_max_q"]


def test_plug_ins_that_restate_built_in_ones_train_alike():
    expected = curves(hidden=[], bootstrap="double", weight_decay=[0.1, 5.0])
    found = curves(
        network=linear,
        bootstrap=double,
        loss=squared,
        optimizer="optax:adamw",
        optimizer_params=[{"weight_decay": 0.1}, {"weight_decay": 5.0}],
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert abs(found[0, -1] - found[1, -1]) > 0.1


def test_real_parameters_are_traced_and_take_effect():
    settings = {"optimizer": "sgd", "hidden": [], "loss": squared}
    grid = {
        "loss_params": [{"scale": 0.5}, {"scale": 1.0}],
        "learning_rate": [0.01, 0.02],
    }
    study = jd.Study(settings=SHORT | settings, grid=grid, seeds=1)
    assert len(planned(study).groups) == 1
    max_q = jd.run(study, device="cpu", schedule="accelerator").max_q.values[..., 0]
    assert max_q[0, 1] == pytest.approx(max_q[1, 0], rel=1e-5)
    assert max_q[0, 0] != pytest.approx(max_q[1, 1], rel=1e-2)


def test_each_object_gets_a_label_of_its_own():
    def huber(td_error):
        return td_error**2

    losses = ["huber", huber, lambda d: d**2, lambda d: abs(d), squared]
    study = jd.Study(settings=SHORT, grid={"loss": losses})
    assert study.axes[0].labels == ["huber", "huber-2", "lambda", "lambda-2", "squared"]
    assert study.cells[0].loss == "huber"
    assert [cell.loss.ref.load() for cell in study.cells[1:]] == losses[1:]
    again = replace(study, settings=SHORT | {"bootstrap": lambda a, b: b.max()})
    assert again.cells[2].loss.ref.load() is losses[2]
    assert again.settings["bootstrap"] == "lambda-3"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "no_such_module:f"}, "cannot be loaded.*no_such_module"),
        ({"loss": "optax:l2_los"}, "Did you mean 'l2_loss'"),
        ({"loss": "missing.py:f"}, "cannot read"),
        ({"loss": 3}, "must be a name"),
        ({"loss": lambda d: jnp.stack([d, d])}, r"loss of one error .*\(2,\) != \(\)"),
        ({"loss": lambda d: d if d > 0 else -d}, r"as a loss.*test_plugins.py, line"),
        ({"loss": squared, "loss_params": {"scael": 1}}, "scael"),
        ({"bootstrap": lambda q_online, q_target: q_target}, "value of one state"),
        ({"optimizer": optax.adam(0.1)}, "function of the learning rate"),
        ({"optimizer_params": {"momentum": 0.9}}, "'adam'.*momentum"),
        ({"network": linear(3)}, r"Q of one observation .*\(3,\) != \(2,\)"),
        ({"network": "conv"}, "needs images"),
        ({"env": lambda: 3}, "is not a gymnax environment"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_plug_in_is_refused_before_any_compilation(settings, message):
    with pytest.raises(jd.StudyError, match=message):
        planned(jd.Study(settings=SHORT | settings))


MODULE = """
import pathlib
from toys import OneState as World
pathlib.Path(__file__).with_name("ran").touch()
SCALE = 1.0
def loss(td_error, power=2):
    return SCALE * abs(td_error) ** power
"""
STUDY = """
claims = "cures"
seeds = 1
[settings]
env = "mine:World"
loss = "mine:loss"
steps = 100
hidden = []
[grid]
env_params = [{ reward = 2 }, { reward = 3 }]
"""


@pytest.mark.slow
def test_a_module_beside_a_study_file(tmp_path, command):
    (home := tmp_path / "home").mkdir()
    (home / "mine.py").write_text("\ufeff" + MODULE.replace("\n", "\r\n"), "utf-8")
    (home / "s.toml").write_text(STUDY)
    assert command("show", "home/s.toml").exit_code == 0
    assert not (home / "ran").exists()
    assert command("run", "home/s.toml", "--out", "out").exit_code == 0
    results = jd.load("out")
    assert results.episode_return.values.tolist() == [[10], [15]]

    # An edit that changes what it computes would lose those results.
    (home / "mine.py").write_text(MODULE.replace("1.0", "2.0"))
    refusal = command("run", "home/s.toml", "--out", "out", "--dry-run")
    assert refusal.exit_code == 2
    assert "earlier version of 'mine:loss'" in refusal.stderr
    (home / "mine.py").write_text(MODULE + "# only a comment\n")
    assert command("run", "home/s.toml", "--out", "out", "--dry-run").exit_code == 0

    shutil.rmtree(home)
    moved = shutil.move("out", tmp_path / "moved")
    for words in (("report", moved), ("show", moved / "study.toml")):
        assert command(*words).exit_code == 0
    assert not list(tmp_path.rglob("ran")), "opening results runs no plug-in"
    assert jd.rerun(moved, env_params={"reward": 3}).matches


NOTEBOOK = """
import flax.linen as nn, jax.numpy as jnp, optax, pytest
from flax import struct
from gymnax.environments import environment, spaces
import jaxrl_div as jd

@struct.dataclass
class State(environment.EnvState):
    pass

class Pixels(environment.Environment):
    default_params = environment.EnvParams(max_steps_in_episode=4)
    def reset_env(self, key, params): return jnp.eye(3, dtype=bool), State(0)
    def step_env(self, key, state, action, params):
        return jnp.eye(3, dtype=bool), State(state.time + 1), REWARD, False, {}
    def action_space(self, params): return spaces.Discrete(2)
    def observation_space(self, params): return spaces.Box(0, 1, (3, 3))

class Net(nn.Module):
    actions: int
    width: int
    @nn.compact
    def __call__(self, obs):
        hidden = nn.relu(nn.Dense(self.width)(obs.diagonal()))
        return nn.Dense(self.actions)(hidden), hidden

settings = dict(
    env=Pixels(), network=Net, network_params={"width": 3}, steps=60,
    loss=lambda d: d**2, optimizer=lambda rate: optax.lion(rate), diagnostics=["rank"],
)
study = jd.Study(settings=settings, seeds=1)
REWARD = 2
results = jd.run(study, "out", device="cpu")
assert (results.episode_return, results.effective_rank) == (8, 1)
REWARD = 3
assert jd.run(study, device="cpu").episode_return == 12
with pytest.raises(jd.StudyError, match="earlier version of 'Pixels'"):
    jd.run(study, "out", device="cpu")
with pytest.raises(jd.StudyError, match="was a Python object"):
    jd.rerun("out")
with pytest.warns(match="'Pixels' has changed"):
    run = jd.rerun("out", study=study)
assert run.params["params"]["Dense_0"]["kernel"].shape == (3, 3)
"""


@pytest.mark.slow
def test_objects_from_a_notebook_run_with_their_current_globals(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_an_importable_object_is_stored_by_its_name():
    study = jd.Study(settings={"env": toys.OneState, "optimizer": optax.lion})
    [cell] = files.loads(files.dumps(study, stored=True)).cells
    assert (cell.env.ref.load(), cell.optimizer.ref.load()) == (
        toys.OneState,
        optax.lion,
    )


@pytest.mark.parametrize(
    "schedule",
    [
        lambda rate: optax.linear_schedule(rate, 0, 60),
        lambda rate: optax.join_schedules(
            [optax.linear_schedule(0, rate, 20), optax.cosine_decay_schedule(rate, 60)],
            [20],
        ),
    ],
    ids=["falling", "warming up"],
)
@pytest.mark.parametrize("inject", [False, True])
def test_weight_decay_follows_a_schedule_as_in_adamw(schedule, inject):
    adam = optax.inject_hyperparams(optax.adam) if inject else optax.adam
    found = curves(hidden=[], optimizer=lambda r: adam(schedule(r)), weight_decay=5.0)
    expected = curves(
        hidden=[], optimizer=lambda r: optax.adamw(schedule(r), weight_decay=5.0)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_every_product_of_a_plug_in_has_full_precision():
    def bootstrap(q_online, q_target):
        # No built-in array has a length of 13, so this product can be recognised.
        return jnp.resize(q_online, 13) @ jnp.resize(q_target, 13)

    structure, hypers = jd.dqn.configure(**SHORT, bootstrap=bootstrap)
    train = jax.jit(lambda hypers: jd.dqn.train(structure, hypers, 1))
    text = jax.export.export(train, platforms=["tpu"])(hypers).mlir_module()
    products = [line for line in text.splitlines() if "dot_general %" in line]
    assert any("x13xf32" in line for line in products), "the plug-in's own product"
    assert all("HIGHEST, HIGHEST" in line for line in products)
