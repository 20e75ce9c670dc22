"""Faults that users of other RL libraries have met, each with its right value."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import stored_transitions, walk
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_div as jd
from jaxrl_div.learners.deep.replay import ReplayBuffer, ReplayHypers
from jaxrl_div.learners.dqn.learner import DQN


def test_a_time_limit_is_not_an_ending_unless_asked():
    structure, hypers = jd.dqn.configure(
        env="OneState-test",
        gamma=0.9,
        hidden=[],
        optimizer="sgd",
        learning_rate=0.01,
        target_network=False,
        steps=6000,
        time_limit=["bootstrap", "terminal"],
    )
    params = jd.dqn.train(structure, hypers, 1)["params"]
    q = jax.vmap(lambda p: jd.dqn.q_values(structure, p, jnp.ones(1)))(params)
    assert q[0, 0] == pytest.approx(1 / (1 - 0.9), abs=0.01)
    assert q[1, 0] == pytest.approx(1 / (1 - 0.9 * 4 / 5), abs=0.15)


def test_the_true_last_observation_is_stored():
    structure, hypers = jd.dqn.configure(
        env="CartPole-v1", env_params={"max_steps_in_episode": 1}, steps=40
    )
    hypers = jax.tree.map(lambda leaf: leaf[0], hypers)
    state = jd.dqn.init(structure, hypers, 1)
    upright = jax.tree.map(jnp.zeros_like, state.actor.env_state)
    state = state._replace(actor=state.actor._replace(env_state=upright))
    noise = DQN.draw(structure, hypers, state, state.steps)
    noise = noise._replace(random_action=jnp.int32(1))
    state, _ = DQN.step(structure, hypers, state, noise)

    stored = stored_transitions(structure, state, [0])
    np.testing.assert_allclose(
        stored.next_obs[0], [0, 0.195122, 0, -0.292683], atol=1e-6
    )
    assert stored.discount == pytest.approx(0.99)
    np.testing.assert_array_equal(state.actor.env_state.obs, noise.restart.obs)


def test_a_wrapped_buffer_joins_neither_episodes_nor_old_and_new():
    structure, hypers = jd.dqn.configure(
        env="Counter-test",
        env_params={"max_steps_in_episode": 3},
        capacity=4,
        batch_size=3,
        steps=5,
    )
    structure = replace(structure, sizes=structure.sizes._replace(replay=4))
    state, _ = walk(structure, hypers, jd.dqn.init(structure, hypers, 1), 5)
    stored = stored_transitions(structure, state, range(4))
    # Step 4 has overwritten step 0, and step 3 began the second episode.
    assert stored.obs[:, 0].tolist() == [1, 1, 2, 0]
    assert stored.next_obs[:, 0].tolist() == [2, 2, 3, 1]


@given(st.integers(0, 200), st.integers(1, 50), st.integers(0, 30))
def test_sampling_is_uniform_over_exactly_what_is_stored(t, capacity, spare):
    size = capacity + spare
    evenly = jnp.asarray(np.arange(4096, dtype=np.uint32) << 20)
    hypers = ReplayHypers(True, capacity, n_step=1, priority_alpha=0, priority_beta=0)
    buffer = ReplayBuffer(codec=None, size=size, batch_size=len(evenly))
    slots, counts = np.unique(
        buffer.draw(hypers, jnp.int32(t), evenly), return_counts=True
    )
    assert set(slots) == {step % size for step in range(t + 1)[-capacity:]}
    assert np.ptp(counts) <= 1


def randomness(seed, **settings):
    structure, hypers = jd.dqn.configure(env="CartPole-v1", **settings)
    hypers = jax.tree.map(lambda leaf: leaf[0], hypers)
    state = jd.dqn.init(structure, hypers, seed)
    noise = jax.vmap(lambda t: DQN.draw(structure, hypers, state, t))(
        jnp.arange(900, 964)
    )
    return {
        "weights": state.model.params[0].w,
        "starts": noise.restart.obs,
        "coins": noise.coin,
        "actions": noise.random_action,
        "slots": noise.replay,
    }


def test_seeds_are_independent():
    one, two = randomness(1), randomness(2)
    for name in one:
        assert abs(np.corrcoef(one[name].ravel(), two[name].ravel())[0, 1]) < 0.4, name


def test_equal_seeds_pair_up_across_settings():
    one, other = randomness(1), randomness(1, batch_size=8, gamma=0.5)
    for name in ("weights", "starts", "coins", "actions"):
        np.testing.assert_array_equal(one[name], other[name])


@pytest.mark.slow
def test_a_run_ignores_its_neighbours_bit_for_bit():
    settings = {"env": "CartPole-v1", "steps": 9000}
    alone = jd.run(jd.Study(settings=settings, seeds=[7]), device="cpu").sel(seed=7)
    # Its neighbours also make the group's buffer, curves and window longer.
    grid = {"steps": [20_000, 9000], "window": [50, 20]}
    among = jd.run(jd.Study(settings=settings, grid=grid, seeds=8), device="cpu")
    same = among.sel(seed=7, steps_setting=9000, window=20, drop=True)
    assert same.drop_attrs().equals(alone.drop_vars("seed").drop_attrs())
    assert len(np.unique(among.max_q.sel(steps_setting=9000, window=20))) == 8


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
@pytest.mark.usefixtures("on_the_cpu")
def test_a_nonfinite_run_diverges_and_leaves_its_neighbours_alone(schedule):
    def train(rates):
        structure, hypers = jd.dqn.configure(
            env="CartPole-v1", optimizer="sgd", learning_rate=rates, steps=300
        )
        return jd.dqn.train(structure, hypers, [1, 2, 3], schedule=schedule)

    out, healthy = train([1e-3, 1e30, 1e-3]), train([1e-3] * 3)
    verdicts = jd.verdicts(out, gamma=0.99)
    for name in ("diverged", "ever_diverged", "soft_diverged"):
        assert verdicts[name].tolist() == [False, True, False]
    assert out["steps"].tolist() == [300, 34, 300], "it stops at the first bad update"
    assert out["max_q"][1] == np.inf
    assert out["curve_max_q"][1, 32] == healthy["curve_max_q"][1, 32], (
        "its record is kept"
    )
    for ours, expected in zip(*map(jax.tree.leaves, (out, healthy)), strict=True):
        np.testing.assert_array_equal(ours[::2], expected[::2])


def test_weights_broken_by_the_very_last_update_are_noticed():
    structure, hypers = jd.dqn.configure(
        env="OneState-test",
        env_params={"reward": 1e10},
        optimizer="sgd",
        learning_rate=[1e38, 1e-3],
        steps=33,
    )
    assert jd.dqn.train(structure, hypers, 1)["nonfinite"].tolist() == [True, False]


def test_the_bound_follows_the_rewards_that_were_learned_from():
    study = jd.Study(
        settings={"env": "OneState-test", "gamma": 0.9, "steps": 100},
        grid={
            "env_params": [{"reward": -5}, {"reward": 0.25}],
            "clip_rewards": [False, True],
        },
        seeds=1,
    )
    results = jd.run(study).sel(seed=1)
    np.testing.assert_allclose(results.bound, [[50, 10], [10, 10]], rtol=1e-14)
    np.testing.assert_array_equal(results.episode_return, [[-25, -25], [1.25, 1.25]])


@pytest.mark.usefixtures("on_the_cpu")
def test_precision_does_not_follow_the_x64_switch():
    def train():
        structure, hypers = jd.dqn.configure(env="Acrobot-v1", steps=100)
        return jax.jit(lambda h: jd.dqn.train(structure, h, [2**32 - 1]))(hypers)

    single = train()
    with jax.enable_x64(True):
        double = train()
    for ours, expected in zip(*map(jax.tree.leaves, (double, single)), strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)
