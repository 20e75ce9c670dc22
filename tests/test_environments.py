"""gymnax's environments as learners see them, checked against Gymnasium's."""

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import CartPole, DiscountingChain
from gymnax.environments.spaces import Discrete
from gymnax.wrappers import LogWrapper
from helpers import first_transitions, planned
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_div as jd
from jaxrl_div.problems import catalogue, environment, packing, plugin

KEY = jax.random.key(0)
NEED_NO_DOWNLOAD = [name for name in catalogue.DISCRETE if name != "MNISTBandit-bsuite"]
# State fields in Gymnasium's order, and a range of states that includes terminal ones.
CLASSIC = {
    "CartPole-v1": ("x x_dot theta theta_dot", [-2.4, -2, -0.2, -2], [2.4, 2, 0.2, 2]),
    "MountainCar-v0": ("position velocity", [-1.2, -0.07], [0.55, 0.07]),
    "Acrobot-v1": (
        "joint_angle1 joint_angle2 velocity_1 velocity_2",
        [-3, -3, -4, -8],
        [3, 3, 4, 8],
    ),
}


def as_source(source):
    return source if isinstance(source, str) else plugin.adopt(source).ref


def compare_with_gymnasium(name, overrides, reference, count, source=None):
    env, traced = environment.make(as_source(source or name), overrides)
    fields, low, high = CLASSIC[name]
    rng = np.random.default_rng(0)
    states = rng.uniform(low, high, (count, len(low))).astype(np.float32)
    actions = rng.integers(env.num_actions, size=count)

    def step(values, action):
        start = env.reset(traced, KEY)
        field_values = dict(zip(fields.split(), values, strict=True))
        state = jax.tree.map_with_path(
            lambda path, leaf: field_values.get(path[-1].name, leaf), start.state
        )
        return env.step(traced, KEY, start._replace(state=state), action)

    timesteps = jax.device_get(jax.jit(jax.vmap(step))(states, actions))
    for i, (values, action) in enumerate(zip(states, actions, strict=True)):
        reference.reset(seed=0)
        reference.state = values.astype(np.float64)
        obs, reward, terminated, _, _ = reference.step(int(action))
        np.testing.assert_allclose(timesteps.env_state.obs[i], obs, atol=2e-5)
        assert (timesteps.reward[i], timesteps.terminated[i]) == (reward, terminated)
    assert 0 < timesteps.terminated.sum() < count


@pytest.mark.parametrize("name", CLASSIC)
def test_classic_control_agrees_with_gymnasium(name):
    reference = gymnasium.make(name)
    compare_with_gymnasium(name, {}, reference.unwrapped, 1000)
    env, _ = environment.make(name, {})
    assert env.max_episode_steps == reference.spec.max_episode_steps


@pytest.mark.parametrize(
    "source",
    ["CartPole-v1", CartPole, CartPole(), lambda: LogWrapper(CartPole())],
    ids=["id", "class", "object", "wrapped"],
)
def test_cartpole_masses_and_length_take_effect(source):
    reference = gymnasium.make("CartPole-v1").unwrapped
    reference.masspole, reference.length = 0.4, 0.8
    reference.total_mass, reference.polemass_length = 3.4, 0.32
    overrides = {"masscart": 3, "masspole": 0.4, "length": 0.8}
    compare_with_gymnasium("CartPole-v1", overrides, reference, 200, source)


@pytest.mark.parametrize(
    ("env", "overrides", "message"),
    [
        ("CartPole-v1", {"gravty": 1}, "Did you mean 'gravity'"),
        ("CartPole-v1", {"total_mass": 2}, "follows from masscart and masspole"),
        ("CartPole-v1", {"gravity": True}, "must be a number"),
        ("CartPole-v1", {"max_steps_in_episode": 2.5}, "whole number"),
        ("CartPole-v1", {"max_steps_in_episode": 10**30}, "whole number"),
        ("CartPole-v1", {"max_steps_in_episode": 0}, "at least 1"),
        ("Acrobot-v1", {"link_length_2": 2}, "no effect"),
        (LogWrapper(gymnax.make("Acrobot-v1")[0]), {"link_length_2": 2}, "no effect"),
        ("SimpleBandit-bsuite", {"optimal_return": 2}, "no effect"),
        ("Acrobot-v1", {"available_torque": [1, 2]}, "list of 3"),
        ("SimpleBandit-bsuite", {"optimal_return": "high"}, "finite number"),
    ],
)
def test_a_parameter_that_cannot_take_effect_is_refused(env, overrides, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.dqn.configure(env=env, env_params=overrides)


def test_an_array_parameter_takes_effect():
    def next_obs(overrides, action):
        env, _ = environment.make("Acrobot-v1", overrides)
        return env.step({}, KEY, env.reset({}, KEY), jnp.int32(action)).env_state.obs

    reversed_torque = next_obs({"available_torque": [1, 0, -1]}, 0)
    np.testing.assert_array_equal(reversed_torque, next_obs({}, 2))


def test_the_catalogue_lists_the_environments_of_gymnax():
    built_in = {name for name in gymnax.registered_envs if not name.endswith("-test")}
    assert {*catalogue.DISCRETE, *catalogue.CONTINUOUS} == built_in
    for name in [*NEED_NO_DOWNLOAD, *catalogue.CONTINUOUS]:
        env, params = gymnax.make(name)
        assert isinstance(env.action_space(params), Discrete) == (
            name in NEED_NO_DOWNLOAD
        )


@pytest.mark.parametrize("name", NEED_NO_DOWNLOAD)
def test_every_discrete_environment_fits_the_training_loop(name):
    limit = {"max_steps_in_episode": 9}
    structure, hypers = jd.dqn.configure(
        env=name, env_params=limit, steps=40, hidden=[8], n_step=2
    )
    out = jax.eval_shape(lambda: jd.dqn.train(structure, hypers, [1, 2]))
    env, _ = gymnax.make(name)
    assert out["params"][-1].w.shape == (2, env.num_actions, 8)
    assert out["max_q"].dtype == np.float32


def test_discrete_observations_are_one_hot_and_each_step_has_a_fresh_key():
    transitions = first_transitions(3000, env="FrozenLake-misc", epsilon_end=1.0)
    assert transitions.obs.shape[1] == 16
    assert ((transitions.obs == 1).sum(1) == 1).all()
    assert ((transitions.obs == 0).sum(1) == 15).all()
    # On slippery ice, "down" from the start ends in each of three cells equally often.
    successors = transitions.next_obs[
        (transitions.obs[:, 0] == 1) & (transitions.action == 1)
    ].mean(0)
    np.testing.assert_allclose(successors[[0, 1, 4]], 1 / 3, atol=0.08)


def test_integer_observations_become_floats():
    transitions = first_transitions(50, env="FourRooms-misc")
    env, _ = environment.make("FourRooms-misc", {})
    assert jax.eval_shape(env.reset, {}, KEY).obs.dtype == np.float32
    assert np.abs(transitions.next_obs - transitions.obs).sum(1).max() == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", catalogue.MINATAR)
def test_minatar_is_stored_exactly_in_a_sixteenth_of_the_memory(name):
    env, _ = environment.make(name, {})

    def step(env_state, key):
        action = jax.random.randint(key, (), 0, env.num_actions)
        next_state = env.step({}, key, env_state, action).env_state
        return next_state, (next_state.obs, env.pack(next_state))

    keys = jax.random.split(KEY, 300)
    play = jax.jit(lambda keys: jax.lax.scan(step, env.reset({}, keys[0]), keys[1:]))
    _, (transitions, words) = play(keys)
    np.testing.assert_array_equal(env.unpack(words), transitions)
    assert len(np.unique(transitions, axis=0)) > 5
    assert 16 * env.words <= env.obs_size


@given(st.sampled_from([1, 8]), st.sampled_from([1, 23, 47]), st.integers(0, 99))
def test_packing_loses_nothing(width, size, seed):
    obs = np.random.default_rng(seed).integers(2**width, size=size).astype(np.float32)
    packer = packing.Bits(size, width)
    np.testing.assert_array_equal(packer.unpack(packer.pack(obs)[None])[0], obs)
    assert packer.unpack(np.zeros((0, packer.words), np.float32)).shape == (0, size)


def test_a_finite_problem_is_observed_through_its_features():
    transitions = first_transitions(
        3000, problem="baird", features="raw", epsilon_end=1.0
    )
    features = jd.problem("baird").coordinates
    states = np.abs(transitions.next_obs[:, None] - features).sum(2).argmin(1)
    np.testing.assert_array_equal(transitions.next_obs, features[states])
    assert (states[transitions.action == 1] == 6).all()
    after_dashed = states[transitions.action == 0]
    shares = np.bincount(after_dashed) / len(after_dashed)
    np.testing.assert_allclose(shares, [1 / 6] * 6, atol=0.04)


@pytest.mark.parametrize(
    ("env", "is_ending"),
    [
        *((name, True) for name in catalogue.CLOCKED),
        (DiscountingChain, True),
        (LogWrapper(DiscountingChain()), True),
        ("MountainCar-v0", False),
    ],
)
def test_a_limit_that_the_task_counts_down_to_is_an_ending(env, is_ending):
    def is_terminal(**settings):
        _, hypers = jd.dqn.configure(env=env, **settings)
        return hypers.episodic.limit_is_terminal.item()

    assert is_terminal() == is_ending
    assert is_terminal(time_limit="terminal")
    assert not is_terminal(time_limit="bootstrap")


@pytest.mark.slow
def test_discounting_chain_is_worth_its_one_reward():
    settings = {"env": "DiscountingChain-bsuite", "target_period": 100}
    results = jd.run(jd.Study(settings=settings, seeds=3), device="cpu")
    # The true values are at most 1.1. Bootstrapping through the limit gives over 25.
    assert (results.sample_high < 5).all()


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("MemoryChain-bsuite", {}),
        ("GaussianBandit-misc", {}),
        ("BernoulliBandit-misc", {"max_steps_in_episode": 150}),
        ("MetaMaze-misc", {"normalize_time": True, "punishment": -1.0}),
    ],
)
def test_observations_lie_in_the_range_that_features_are_spread_over(name, overrides):
    transitions = first_transitions(
        1500, env=name, env_params=overrides, epsilon_end=1.0
    )
    low, high = environment.observation_bounds(*environment.make(name, overrides))
    assert ((low <= transitions.next_obs) & (transitions.next_obs <= high + 1e-6)).all()
    assert (transitions.next_obs < 0).any()

    settings = {"env": name, "env_params": overrides, "features": "raw"}
    settings |= {"update": "averaging", "normalise": True}
    with pytest.raises(jd.StudyError, match="needs features that are not negative"):
        planned(jd.Study(kind="linear", settings=settings))
