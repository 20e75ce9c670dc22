"""Bootstrap rules, n-step returns and priorities, on inputs with known answers."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import loky
import numpy as np
import pytest
from helpers import compiled_block, planned, stored_transitions, walk
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxrl_div as jd
from jaxrl_div.execution.executors import processes
from jaxrl_div.learners.deep import replay, sum_tree
from jaxrl_div.learners.deep.networks import Layer
from jaxrl_div.learners.deep.transition import Transition
from jaxrl_div.learners.dqn import dqn


def one_run(**settings):
    structure, hypers = jd.dqn.configure(hidden=[], **settings)
    return structure, jax.tree.map(lambda leaf: leaf[0], hypers)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("q-learning", 3), ("target", 4), ("inverse-double", 1.5), ("double", 2.5)],
)
def test_each_bootstrap_rule(rule, expected):
    structure, hypers = one_run(
        env="MountainCar-v0", bootstrap=rule, learning_rate=0.0, batch_size=1
    )
    online, target = (
        (Layer(jnp.zeros((3, 2)), jnp.array(values)),)
        for values in ([1.0, 4.0, 2.0], [6.0, 3.0, 5.0])
    )
    model = dqn.TrainState(online, target, opt_state=None)
    # Update 1 is not due to sync a target network, but it refreshes a missing one.
    model = dqn.sync_target(structure, hypers, model, jnp.int32(1))
    obs, one = jnp.zeros((1, 2)), jnp.ones(1)
    batch = Transition(obs, obs, jnp.zeros(1, jnp.int32), reward=one, discount=one / 2)
    assert dqn.td_targets(structure, hypers, model, batch) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bootstrap": "double", "target_network": False}, "uses a target network"),
        ({"bootstrap": "q-learning", "target_network": True}, "uses no target"),
        ({"bootstrap": "duble"}, "Did you mean 'double'"),
        ({"n_step": 0}, "n_step = 0"),
        ({"target_tau": 0}, "target_tau = 0"),
        ({"priority_beta": 2}, "priority_beta = 2"),
        ({"diagnostics": ["rnak"]}, "Did you mean 'rank'"),
        ({"diagnostic_interval": 1009}, "multiple of 10"),
        ({"problem": "baird"}, "one of them"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.Study(settings={"env": "CartPole-v1"} | settings)


def test_defaults_that_follow_other_settings():
    cases = {
        "none": {"target_network": False},
        "named": {"bootstrap": "q-learning"},
        "agreeing": {"bootstrap": "double", "target_network": True},
        "polyak": {"target_tau": 0.01},
    }
    cells = jd.Study(settings={"env": "CartPole-v1"}, grid={"case": cases}).cells
    assert [cell.has_target_network for cell in cells] == [False, False, True, True]
    assert [cell.target_period for cell in cells] == [1000, 1000, 1000, 1]


@pytest.mark.parametrize(
    ("env_params", "time_limit", "expected"),
    [
        ({}, "bootstrap", 7.75),
        ({"reward": 2}, "bootstrap", 2),
        ({"max_steps_in_episode": 2}, "bootstrap", 7),
        ({"max_steps_in_episode": 2}, "terminal", 2),
    ],
)
def test_a_three_step_target(env_params, time_limit, expected):
    structure, hypers = one_run(
        env="Staircase-test",
        env_params=env_params,
        time_limit=time_limit,
        gamma=0.5,
        n_step=3,
    )
    state, _ = walk(structure, hypers, jd.dqn.init(structure, hypers, 1), 3)
    first = stored_transitions(structure, state, [2])
    next_value = {1: 10, 2: 20, 3: 40}[first.next_obs.item()]
    assert first.obs.item() == 0
    assert first.reward + first.discount * next_value == expected


@partial(jax.jit, static_argnums=0)
def tree_after(size, leaves, values):
    """Return the tree after writing each row of `values` to that row of `leaves`."""

    def write(tree, batch):
        return sum_tree.put(tree, size, *batch), None

    return jax.lax.scan(write, sum_tree.init(size), (leaves, values))[0]


@partial(jax.jit, static_argnums=(1, 2))
def sampled_leaves(tree, size, count):
    """Return random leaves, and then those for the least and greatest random bits."""
    depth = len(sum_tree.level_sizes(size))
    bits = jax.random.bits(jax.random.key(0), (depth, count))
    ends = jnp.array([[0, 2**32 - 1]] * depth, jnp.uint32)
    return sum_tree.sample(tree, size, jnp.column_stack([bits, ends]))


def test_a_tree_never_drifts_into_its_empty_slots():
    rng = np.random.default_rng(0)
    leaves = rng.integers(10, size=(100_000, 1), dtype=np.int32)
    values = 10 ** rng.uniform(-3, 6, leaves.shape)
    # Last of all the ten are tiny, so that anything left of the large ones would show.
    leaves[-10:, 0], values[-10:] = np.arange(10), 1e-3
    tree = tree_after(1024, leaves, values.astype(np.float32))
    assert set(sampled_leaves(tree, 1024, 100_000).tolist()) == set(range(10))
    assert tree[-1].sum() == pytest.approx(0.01)


def with_td_errors(td_errors, leaves, alpha):
    """Return a small prioritised buffer, its hypers, and its state after an update."""
    buffer = replay.ReplayBuffer(
        SimpleNamespace(words=1), size=20, batch_size=len(leaves), prioritised=True
    )
    hypers = replay.ReplayHypers(
        enabled=True, capacity=20, n_step=1, priority_alpha=alpha, priority_beta=0.0
    )
    batch = replay.Batch(transitions=None, leaves=jnp.array(leaves))
    state = buffer.update_priorities(hypers, buffer.init(), batch, jnp.array(td_errors))
    return buffer, hypers, state


@pytest.mark.parametrize(("alpha", "odds"), [(1.0, 3), (2.0, 9), (0.5, 3**0.5)])
def test_errors_are_drawn_in_proportion(alpha, odds):
    *_, state = with_td_errors([1.0, -3.0], [0, 1], alpha)
    values = state.new_priorities.values[None]
    found = sampled_leaves(
        tree_after(1024, jnp.array([[5, 700]]), values), 1024, 100_000
    )
    assert np.isin(found, [5, 700]).all()
    assert np.mean(found == 700) == pytest.approx(odds / (1 + odds), abs=0.005)


@given(st.integers(0, 2**32 - 1))
def test_any_priorities_are_drawn_in_proportion(seed):
    rng = np.random.default_rng(seed)
    leaves = np.sort(rng.choice(70_000, 40, replace=False)).astype(np.int32)
    values = (rng.uniform(1, 30, 40) * 10 ** rng.uniform(-20, 20)).astype(np.float32)
    found = sampled_leaves(
        tree_after(70_000, leaves[None], values[None]), 70_000, 20_000
    )
    found_leaves, counts = np.unique(found, return_counts=True)
    assert found_leaves.tolist() == leaves.tolist()
    expected = values.astype(float) / values.astype(float).sum() * len(found)
    assert stats.chisquare(counts, expected).pvalue > 1e-5


def test_a_new_transition_does_not_inherit_the_priority_of_the_one_it_replaces():
    buffer, hypers, state = with_td_errors([0.5, 7.0], [3, 4], alpha=1.0)
    zero, active = jnp.zeros(()), jnp.array(True)
    transition = Transition(zero[None], zero[None], jnp.int32(0), zero, zero)
    for t in map(jnp.int32, (3, 5)):  # These two steps have no update between them.
        state = buffer.add(hypers, state, t, transition, done=~active, active=active)
    priorities = sum_tree.get(state.tree, jnp.array([3, 4, 5]))
    np.testing.assert_allclose(priorities, 7, rtol=1e-5)
    assert state.tree[-1].sum() == pytest.approx(21, rel=1e-5)


def test_wild_errors_keep_the_tree_finite():
    *_, state = with_td_errors([0, 1e30, np.inf, np.nan], [0, 1, 2, 3], alpha=10.0)
    values = state.new_priorities.values
    assert (values > 0).all()
    assert np.isfinite(values.max() * np.float32(2e9))


def test_coefficients_are_traced_and_each_switch_is_structure():
    def groups(**grid):
        study = jd.Study(settings={"env": "CartPole-v1"}, grid=grid)
        return len(planned(study).groups)

    coefficients = {
        "n_step": [2, 5],
        "priority_alpha": [0.5, 1],
        "priority_beta": [0, 1],
        "target_tau": [0.1, 0.5],
        "weight_decay": [0.1, 1],
        "max_grad_norm": [1, 10],
        "update_every": [1, 4],
        "warmup": [0, 100],
        "bootstrap": ["double", "inverse-double"],
    }
    assert groups(**coefficients) == 1
    assert groups(n_step=[1, 2, 3], priority_alpha=[0, 0.5, 1]) == 4
    # Without replay or a target network, these do not apply.
    assert groups(replay=[False], priority_alpha=[0, 1]) == 1
    assert groups(bootstrap=["q-learning"], target_tau=[1, 0.1]) == 1


@pytest.mark.slow
def test_larger_neighbours_change_nothing_bit_for_bit():
    settings = {"env": "CartPole-v1", "priority_alpha": 0.6, "steps": 3000}
    own, larger = {"n_step": 3, "capacity": 200}, {"n_step": 20, "steps": 5000}
    alone = jd.run(jd.Study(settings=settings | own, seeds=1), device="cpu")
    study = jd.Study(settings=settings, grid={"case": {"a": own, "b": larger}}, seeds=1)
    among = jd.run(study, device="cpu").sel(case="a", drop=True)
    assert among.drop_attrs().equals(alone.drop_attrs())


@pytest.mark.slow
def test_no_step_copies_the_tree_or_the_buffer():
    settings = {"env": "CartPole-v1", "priority_alpha": 0.6, "n_step": 3}
    task = next(planned(jd.Study(settings=settings)).tasks())
    with loky.ProcessPoolExecutor(1, env=processes.ENVIRONMENT) as pool:
        text = pool.submit(compiled_block, task).result()
    slots = task.program.structure.sizes.replay
    for rows in (sum(sum_tree.level_sizes(slots)), slots):
        assert f"f32[{rows},16]{{1,0}} dynamic-update-slice(" in text
        assert f"f32[{rows},16]{{1,0}} copy(" not in text
