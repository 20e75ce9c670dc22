"""Each diagnostic on a case worked out by hand."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import walk
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_div as jd
from jaxrl_div.learners.deep import probes, verdicts
from jaxrl_div.learners.deep.diagnostics import DIAGNOSTICS
from jaxrl_div.learners.deep.networks import Layer
from jaxrl_div.learners.dqn import monitoring
from jaxrl_div.learners.finite import regret
from jaxrl_div.report import tables

close = np.testing.assert_allclose
measure = jax.jit(monitoring.probe, static_argnums=0)


def frozen_at(params, steps, **settings):
    """The diagnostics of a run whose weights are `params`, and never move."""
    structure, hypers = jd.dqn.configure(
        learning_rate=0.0, diagnostics="all", batch_size=2, **settings
    )
    state = jd.dqn.init(structure, hypers, 1)
    params = tuple(Layer(*map(jnp.float32, map(np.array, layer))) for layer in params)
    model = state.model._replace(params=params, target_params=params)
    state, _ = walk(structure, hypers, state._replace(model=model), steps)
    return measure(structure, jax.tree.map(lambda x: x[0], hypers), state)


@pytest.mark.parametrize(
    ("settings", "obtained"),
    [
        ({}, 2 / (1 - 0.9)),
        ({"time_limit": "terminal"}, 2 * (1 - 0.9**5) / (1 - 0.9)),
        ({"clip_rewards": True}, 1 / (1 - 0.9)),
    ],
)
def test_one_state_that_is_valued_at_seven(settings, obtained):
    found = frozen_at(
        [([[3]], [4])],
        4,  # short of the time limit
        env="OneState-test",
        env_params={"reward": 2},
        gamma=0.9,
        hidden=[],
        **settings,
    )
    td_error = (1 if settings.get("clip_rewards") else 2) + 0.9 * 7 - 7
    close(found["grad_norm"], 2 * td_error * 2**0.5, rtol=1e-5)  # by w and b alike
    close(found["weight_norm"], 5)
    close(found["overestimation"], 7 - obtained, atol=3e-3)
    assert found["greedy_return"] == 2 * 5
    assert np.isnan([found["dormant_share"], found["effective_rank"]]).all()


def test_hidden_units_on_a_counter():
    # On x = 0 .. 4 the units are x, 1, 0, x + 1 and x/1000, and Q is 2 − 2x.
    hidden = [[1, 0, -1, 1, 1e-3]], [0, 1, 0, 1, 0]
    found = frozen_at(
        [hidden, ([[-2, 2, 0, 0, 0]], [0])],
        500,
        env="Counter-test",
        hidden=[5],
        percentile=70,
    )
    assert found["dormant_share"] == pytest.approx(2 / 5)
    assert found["effective_rank"] == 2
    # |Q| is 0, 2, 2, 4 or 6, each a fifth of the time.
    close([found[name] for name in ("q_percentile", "q_low", "q_high")], [4, -4, 0])


@pytest.mark.parametrize(
    ("singular", "rank"),
    [([1, 1, 1, 1], 4), ([90, 9.5, 0.3, 0.2], 2), ([90, 8.5, 1, 0.5], 3), ([0] * 4, 0)],
)
@pytest.mark.parametrize("scale", [1, 1e30])
def test_effective_rank(singular, rank, scale):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 4)))[0]
    assert probes.effective_rank(jnp.float32(scale * basis * singular)) == rank


def test_true_error_and_regret_in_a_corridor():
    corridor = jd.maze("G..")  # at γ = 1/2, V* is −1 and −1.5
    east = [0, 1, 0, 0]
    found = frozen_at(
        [(np.zeros((4, 3)), east)], 4, problem=corridor, gamma=0.5, hidden=[]
    )
    q_star = np.array([[-1.5, -1.75, -1.5, -1], [-1.75, -1.75, -1.75, -1.5]])
    close(found["q_error"], np.sqrt(np.mean((east - q_star) ** 2)), rtol=1e-6)
    close(found["value_error"], 2 + 2.5)
    close(found["rms_error"], np.sqrt((2**2 + 2.5**2) / 2), rtol=1e-6)
    # Going east for ever is worth −2.
    assert regret.policy_regret(corridor, 0.5, np.array([1, 1, 1])) == pytest.approx(
        0.75
    )
    assert regret.policy_regret(corridor, 0.5, np.array([3, 3, 3])) == pytest.approx(0)
    assert regret.policy_regret(corridor, 1.0, np.array([1, 1, 1])) == np.inf


@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
def test_the_usual_diagnostics_of_an_update_that_overshoots(schedule):
    # Q = w + b, so SGD moves it by 4αδ: its gap to 30 is multiplied by −1.1 each time.
    structure, hypers = jd.dqn.configure(
        env="OneState-test",
        env_params={"reward": 3},
        gamma=0.9,
        hidden=[],
        optimizer="sgd",
        learning_rate=[5.25, 0.5],
        target_network=False,
        batch_size=1,
        steps=21,
        window=2,
    )
    out = jd.dqn.train(structure, hypers, 1, schedule=schedule)
    first = jd.dqn.init(structure, jax.tree.map(lambda x: x[0], hypers), 1)
    gap = sum(first.model.params[0]).item() - 30
    q = 30 + gap * (-1.1) ** np.arange(20)  # at steps 1 to 20, counted from 0
    close(out["curve_mean_q"][0], [np.nan, *q], rtol=1e-3, atol=1e-3)
    close(out["curve_td_error"][0, 1:], abs(3 - 0.1 * q), rtol=1e-3)
    close(out["mean_q"][0], q[9:19].mean(), rtol=1e-3)  # episodes 3 and 4
    close(out["td_error"][0], abs(3 - 0.1 * q[9:19]).mean(), rtol=1e-3)
    assert out["steps_in_bound"].tolist() == [1 + (abs(q) > 30).argmax(), 21]


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{"steps": 5050}, {"episodes": 130}], ids=str)
def test_diagnostics_change_nothing_bit_for_bit(budget):
    settings = {"env": "CartPole-v1", "capacity": 300, "diagnostic_interval": 1000}
    study = jd.Study(
        settings=settings | budget,
        grid={"diagnostics": ["all", []], "replay": [True, False]},
        seeds=2,
    )
    results = jd.run(study, device="cpu")
    on, off = (results.isel(diagnostics=i, drop=True) for i in (0, 1))
    extra = [
        name
        for name in results
        if name.removeprefix("curve_") in sum(DIAGNOSTICS.values(), ())
    ]
    assert len(extra) == 2 * 9
    assert on.drop_vars(extra).equals(off.drop_vars(extra))
    assert off[extra].to_dataarray().isnull().all()

    # Each is taken at the multiples of the interval, and at the end.
    run = on.sel(replay=True, seed=1)
    taken, ends = run.curve_weight_norm.notnull().values, run.curve_steps.values
    wanted = [*range(1000, run.steps.item(), 1000), run.steps.item()]
    assert (
        np.flatnonzero(taken).tolist()
        == np.searchsorted(ends[ends > 0], wanted).tolist()
    )
    assert run.weight_norm == run.curve_weight_norm[taken][-1]


@pytest.mark.slow
def test_runs_that_end_apart_are_measured_alike_on_both_schedules():
    settings = {"env": "CartPole-v1", "capacity": 40, "diagnostic_interval": 50}
    study = jd.Study(
        settings=settings | {"diagnostics": ["percentile", "norms", "greedy_return"]},
        grid={"steps": [70, 160]},
        seeds=2,
    )
    apart = jd.run(study, device="cpu")
    # With this much room, what a finished run goes on writing could reach nothing.
    roomy = replace(study, grid=study.grid | {"capacity": [40, 1000]})
    together = jd.run(roomy, device="cpu", schedule="accelerator").sel(capacity=40)
    for name in ("curve_q_percentile", "curve_grad_norm", "q_low", "greedy_return"):
        close(together[name], apart[name], rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_a_network_learns_a_maze_file(tmp_path, command):
    (tmp_path / "bend.txt").write_text("G..\n##.\n...\n")
    (tmp_path / "bend.toml").write_text(
        "seeds = 2\n[settings]\nproblem = 'bend.txt'\ngamma = 0.9\nsteps = 6000\n"
        "epsilon_decay = 3000\ntarget_period = 50\nepisode_limit = 20\n"
        "diagnostics = ['true_error', 'percentile']\n"
    )
    done = command("run", "bend.toml", "--out", "out")
    results = jd.load("out")
    assert "error of Q" in done.stdout
    distances = np.array([0, 1, 2, 3, 6, 5, 4])
    close(results.state_values, [-10 * (1 - 0.9**distances)] * 2, atol=0.05)
    assert (results.regret < 1e-9).all()
    assert (results.q_error < 0.05).all()
    assert not results.diverged.any()
    assert (tmp_path / "out/figures/maze_policy.png").exists()


@given(st.floats(0, 1), st.integers(1, 9), st.integers(1, 60), st.floats(0.01, 1))
def test_the_reachable_bound_is_exact_bootstrapping(gamma, n, copies, tau):
    gamma, target = round(gamma, 4), 0
    for _ in range(copies):
        online = sum(gamma**k for k in range(n)) + gamma**n * target
        target += tau * (online - target)
    found = verdicts.reachable_value(*map(np.array, (gamma, n, copies, tau)))
    assert found == pytest.approx(online)


def test_too_few_copies_are_shown_only_by_the_study_about_them():
    study = jd.Study(
        settings={
            "env": "OneState-test",
            "gamma": 0.9,
            "hidden": [],
            "optimizer": "sgd",
            "learning_rate": 0.1,
            "steps": 1032,
        },
        grid={"target_period": [200, 40], "bootstrap": ["target", "q-learning"]},
        seeds=1,
    )
    results = jd.run(study)
    with_target = results.sel(bootstrap="target", seed=1)
    reachable = 10 * (1 - 0.9 ** np.array([5, 25]))
    close(with_target.reachable_bound, reachable)
    close(with_target.max_q, reachable, atol=1)  # the first weights are not zero
    assert results.too_few_copies.values.ravel().tolist() == [True, *[False] * 3]
    assert jd.summary(results).too_few_copies.tolist() == [1, 0, 0, 0]
    assert "target updates" not in str(tables.summarise(results))
    shown = str(tables.summarise(results.assign_attrs(claims="target-period")))
    assert "too few target updates: 1" in shown
    assert "says little" not in shown
