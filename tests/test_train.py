"""The pure functions: one compiled call, exact budgets, and what a run records."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import AGENTS, stored_transitions, walk

import jaxrl_div as jd
from jaxrl_div.learners.dqn import dqn


def four_agents(**settings):
    switches = {
        name: np.repeat([agent[name] for agent in AGENTS.values()], 25)
        for name in ("replay", "target_network")
    }
    structure, hypers = jd.dqn.configure(env="CartPole-v1", **switches | settings)
    return structure, hypers, np.tile(np.arange(1, 26), 4)


@pytest.mark.slow
@pytest.mark.parametrize(("schedule", "width"), [("cpu", 14), ("accelerator", 18)])
def test_four_agents_trace_once_and_traced_settings_never_again(
    monkeypatch, schedule, width
):
    traces = []
    act = dqn.act  # It is called once each time that the step is traced.
    monkeypatch.setattr(dqn, "act", lambda *a: traces.append(1) or act(*a))

    def train(**settings):
        configured = four_agents(steps=80, hidden=[width], **settings)
        return np.asarray(jd.dqn.train(*configured, schedule=schedule)["curve_max_q"])

    first = train()
    assert len(np.unique(first[:, -1])) == 100
    assert len(traces) == 1
    for change in [
        {"gamma": 0.5},
        {"learning_rate": 0.01},
        {"target_period": 3},
        {"replay": False},
        {"target_network": False},
        {"loss": "huber"},
        {"epsilon_start": 0.0},
    ]:
        assert not np.array_equal(train(**change), first, equal_nan=True), change
    train(time_limit="terminal", clip_rewards=True, epsilon_end=0.5, epsilon_decay=9)
    assert len(traces) == 1


@pytest.mark.slow
def test_train_works_under_the_callers_jit():
    structure, hypers, seeds = four_agents(steps=80)
    inside = jax.jit(jd.dqn.train, static_argnums=0)(structure, hypers, seeds)
    outside = jd.dqn.train(structure, hypers, seeds)
    assert inside["updates"].tolist() == [48] * 100
    np.testing.assert_allclose(inside["max_q"], outside["max_q"], rtol=1e-5)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_accelerator_schedule_lowers_at_full_precision(platform):
    structure, hypers, seeds = four_agents(episodes=700)
    train = jax.jit(
        lambda *runs: jd.dqn.train(structure, *runs, schedule="accelerator")
    )
    exported = jax.export.export(train, platforms=[platform])(hypers, seeds)
    text = exported.mlir_module()
    # Barriers are in the accelerators' form alone, and no product may be rounded.
    assert "optimization_barrier" in text
    products = [line for line in text.splitlines() if ".dot_general" in line]
    assert products
    assert all("[HIGHEST, HIGHEST]" in line for line in products)


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
@pytest.mark.parametrize(
    "budget",
    [{"episodes": 1}, {"episodes": 1003}, {"steps": 7}, {"steps": 4500}],
    ids=str,
)
def test_the_record_equals_one_kept_by_hand(budget, schedule):
    # With a rate of 0 and random actions, rounding cannot change what happens.
    settings = {
        "env": "CartPole-v1",
        "env_params": {"max_steps_in_episode": 14},
        "learning_rate": 0.0,
        "epsilon_end": 1.0,
        "hidden": [],
        "batch_size": 4,
        "target_period": 100,
        "gamma": 0.9,
        "window": 3,
        "capacity": 50,
    } | budget
    structure, hypers = jd.dqn.configure(**settings)
    out = jd.dqn.train(structure, hypers, [5, 6], schedule=schedule)
    out = jax.tree.map(lambda leaf: np.asarray(leaf[0]), out)

    [(unit, amount)] = budget.items()
    state = jd.dqn.init(structure, hypers, 5)
    _, diagnostics = jax.device_get(
        walk(
            structure, hypers, state, 14 * amount if unit == "episodes" else amount + 14
        )
    )
    ends = np.flatnonzero(diagnostics.episode_over & diagnostics.active) + 1
    steps = amount if unit == "steps" else ends[amount - 1]
    size = np.where(
        diagnostics.q_max > -np.inf,
        np.maximum(diagnostics.q_max, -diagnostics.q_min),
        np.nan,
    )
    assert diagnostics.active.sum() == out["steps"] == steps
    assert out["episodes"] == len(ends)
    assert out["updates"] == np.isfinite(size[:steps]).sum() == steps - 4
    assert out["target_syncs"] == len(range(0, steps - 4, 100))

    edges = [0, *ends][-4:] if len(ends) else [0, steps]
    lengths = np.diff(edges)  # CartPole pays 1 a step
    close = np.testing.assert_allclose
    close(out["max_q"], np.nanmax(size[edges[0] : edges[-1]]), rtol=1e-5)
    close(out["q_min"], diagnostics.q_min[edges[0] : edges[-1]].min(), rtol=1e-5)
    close(out["episode_return"], lengths.mean(), rtol=1e-5)
    close(out["discounted_return"], np.mean((1 - 0.9**lengths) / 0.1), rtol=1e-5)

    stride = -(-amount // 1000)
    marks = np.minimum(np.arange(stride, amount + stride, stride), amount)
    stops = marks if unit == "steps" else ends[marks - 1]
    assert out["curve_steps"].tolist() == stops.tolist()
    assert (
        out["curve_episodes"].tolist() == np.searchsorted(ends, stops, "right").tolist()
    )
    spans = list(zip([0, *stops], stops, strict=False))
    close(out["curve_max_q"], [np.fmax.reduce(size[a:b]) for a, b in spans], rtol=1e-5)
    ended = [np.diff([0, *ends])[(a < ends) & (ends <= b)] for a, b in spans]
    close(out["curve_episode_return"], [e.mean() if e.size else np.nan for e in ended])


@pytest.mark.slow
def test_a_finished_run_stands_still_while_its_batch_goes_on():
    def first_weights(steps):
        structure, hypers = jd.dqn.configure(env="CartPole-v1", steps=steps)
        out = jd.dqn.train(structure, hypers, [1, 2], schedule="accelerator")
        return out["params"][0].w[0]

    np.testing.assert_allclose(
        first_weights([50, 600]), first_weights([50, 50]), atol=1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["steps", "episodes"])
def test_epsilon_falls_in_the_budgets_unit(unit):
    structure, hypers = jd.dqn.configure(
        env="MountainCar-v0",
        hidden=[],
        learning_rate=0.0,
        epsilon_end=0.25,
        epsilon_decay=4000 if unit == "steps" else 20,
        **{unit: 6000 if unit == "steps" else 30},
    )
    state, _ = walk(structure, hypers, jd.dqn.init(structure, hypers, 1), 6000)
    diagnostics = stored_transitions(structure, state, range(6000))
    greedy = jd.dqn.q_values(structure, state.model.params, diagnostics.obs).argmax(1)
    epsilon = 1.5 * np.mean((diagnostics.action != greedy).reshape(3, 2000), axis=1)
    np.testing.assert_allclose(epsilon, [0.82, 0.45, 0.25], atol=0.05)


@pytest.mark.parametrize(
    ("settings", "seeds", "message"),
    [
        ({"gamma": [0.9, 0.5], "replay": [True]}, 1, "one value for each run"),
        ({"hidden": [[8], [16]]}, 1, "one structure"),
        ({"gamma": [0.9, 0.5]}, [1, 2, 3], "one entry for each run"),
        ({}, [2**32], "out of range"),
        ({}, jnp.array([-1]), "out of range"),
    ],
)
def test_bad_input(settings, seeds, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.dqn.train(*jd.dqn.configure(env="CartPole-v1", **settings), seeds)
