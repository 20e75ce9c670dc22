"""Faults of a task, which are errors and never results; spaces; and action masks."""

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.wrappers import LogWrapper
from helpers import first_transitions, trained
from toys import Counter, Lever, OneState

import jaxrl_div as jd

SMALL = {"steps": 60, "hidden": []}


def subclass(base, **methods):
    return type(base.__name__, (base,), methods)


def with_step(base, change):
    """Return a subclass whose step is passed through `change`.

    It is called as `change(obs, state, reward, done, params)`.
    """

    def step_env(self, key, state, action, params):
        return *change(*base.step_env(self, key, state, action, params)[:4], params), {}

    return subclass(base, step_env=step_env)


def observing(space, observe):
    return subclass(
        OneState,
        observation_space=lambda self, params: space,
        observe_time=lambda self, time: observe(jnp.int32(time)),
    )


def with_reward_at_step_7(value):
    return with_step(
        Lever, lambda o, s, r, d, p: (o, s, jnp.where(s.time == 7, value, r), d)
    )


TERMINATES_AT_LIMIT = with_step(
    OneState, lambda o, s, r, d, p: (o, s, r, s.time >= p.max_steps_in_episode)
)
ENDLESS = with_step(Lever, lambda o, s, r, d, p: (o, s.replace(time=0 * s.time), r, d))
FAULTS = {
    "step 7 .* a reward of nan": (with_reward_at_step_7(jnp.nan), {}),
    "step 7 .* a reward of inf": (
        with_reward_at_step_7(jnp.inf),
        {"clip_rewards": True},
    ),
    "step 2 .* observation held inf": (
        observing(spaces.Box(0, 1, ()), lambda t: 1 / (2 - t)),
        {},
    ),
    "step 3 .* observed 3, which is outside": (
        observing(spaces.Discrete(3), lambda t: t),
        {},
    ),
    "step 1 .* observed -1, which is outside": (
        observing(spaces.Discrete(9), lambda t: t - 1),
        {},
    ),
    "step 1 .* observed 0.5, which is outside": (
        observing(spaces.Discrete(9), lambda t: t / 2),
        {},
    ),
    "float32 would round": (
        observing(spaces.Box(0, 2**30, ()), lambda t: 2**24 + t),
        {},
    ),
    "step 5 .* time limit as termination": (TERMINATES_AT_LIMIT, {}),
    "step 5 .* Leave max_steps_in_episode out": (
        LogWrapper(TERMINATES_AT_LIMIT()),
        {},
    ),
    "step 10 .* past the limit of 10 steps": (ENDLESS, {"steps": None, "episodes": 3}),
    "step 1 .* observation held": ("CartPole-v1", {"env_params": {"length": 0.0}}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_of_the_environment_is_named_with_its_step(message):
    env, settings = FAULTS[message]
    with pytest.raises(jd.StudyError, match=message):
        trained(env=env, **SMALL | settings)


gymnax.register("NaN-test", with_reward_at_step_7(jnp.nan))
gymnax.register("Endless-test", ENDLESS)
gymnax.register(
    "Negative-test", observing(spaces.Box(0, 9, (1,)), lambda t: (2.5 - t)[None])
)


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("dqn", {"env": "NaN-test", "learning_rate": 0.0}, "step 7 .* reward of nan"),
        ("linear", {"env": "NaN-test"}, "step 7 .* reward of nan"),
        ("linear", {"env": "Endless-test", "episodes": 3}, "may never end"),
        ("linear", {"env": "Negative-test", "normalise": True}, "not negative.* -0.5"),
    ],
)
def test_a_study_stops_at_a_fault_and_stores_no_run(
    kind, settings, message, schedule, tmp_path
):
    study = jd.Study(kind=kind, settings=settings | {"features": "raw"}, seeds=2)
    with pytest.raises(jd.StudyError, match=message):
        jd.run(study, tmp_path, device="cpu", schedule=schedule)
    assert not [*tmp_path.rglob("runs-*.npz"), *tmp_path.glob("*.nc")]


def test_under_jit_the_verdicts_raise_the_fault():
    structure, hypers = jd.dqn.configure(env=with_reward_at_step_7(jnp.nan), **SMALL)
    out = jax.jit(lambda: jd.dqn.train(structure, hypers, [4, 5]))()
    with pytest.raises(jd.StudyError, match="step 7 of a run with seed 4"):
        jd.verdicts(out, 0.99)


def test_a_fault_that_cannot_affect_the_run_is_not_raised():
    out = trained(env=TERMINATES_AT_LIMIT, time_limit="terminal", **SMALL)
    assert out["episodes"] == 12
    assert trained(env=ENDLESS, **SMALL)["steps"] == 60
    assert trained(env=with_reward_at_step_7(jnp.nan), steps=6, hidden=[])["steps"] == 6


def test_an_observation_that_changes_type_is_stored_as_it_is():
    env = subclass(
        Counter,
        reset_env=lambda self, key, params: (
            jnp.zeros(1, bool),
            Counter().reset_env(key, params)[1],
        ),
    )
    assert first_transitions(5, env=env).next_obs.ravel().tolist() == [1, 2, 3, 4, 5]


def test_the_start_of_a_gymnasium_discrete_space_is_honoured():
    env = subclass(
        Lever,
        action_space=lambda self, params: gymnasium.spaces.Discrete(3, start=-1),
        observation_space=lambda self, params: gymnasium.spaces.Discrete(11, start=5),
        observe_time=lambda self, time: time + 5,
    )
    transitions = first_transitions(30, env=env)
    assert set(transitions.action) == {0, 1, 2}
    np.testing.assert_array_equal(transitions.reward, transitions.action - 1)
    np.testing.assert_array_equal(transitions.obs, np.eye(11)[np.arange(30) % 10])


@pytest.mark.parametrize("library", [spaces, gymnasium.spaces])
def test_discrete_parts_of_an_observation_are_one_hot(library):
    inner = library.Tuple([library.Discrete(2), library.Box(0, 9, (1,))])
    space = library.Dict({"b": inner, "a": library.Discrete(3)})
    env = observing(space, lambda t: {"b": (t % 2, 1.0 * t[None]), "a": t % 3})
    assert first_transitions(5, env=env).obs[4].tolist() == [0, 1, 0, 1, 0, 4]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (
            gymnasium.spaces.MultiDiscrete([2, 2]),
            "MultiDiscrete.* must be one Discrete",
        ),
        (spaces.Box(0, 1, (1,)), "continuous"),
    ],
)
def test_other_action_spaces_are_refused_with_the_right_reason(space, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.dqn.configure(env=subclass(Lever, action_space=lambda self, params: space))


def masking(value):
    """Return settings with a table of Q for three actions, the last one illegal."""

    def network(num_actions):
        return (
            lambda key, obs: jnp.zeros(3),
            lambda q, obs: jnp.where(jnp.arange(3) < 2, q, value),
        )

    env = subclass(Lever, action_space=lambda self, params: spaces.Discrete(3))
    return {"env": env, "network": network, "gamma": 0.5, "target_network": False}


def test_a_masked_action_is_never_taken_and_leaves_the_verdict_alone():
    out = trained(**masking(-jnp.inf), steps=1500, learning_rate=0.02)
    assert out["reward_max"] == 1  # the illegal action would earn 2
    np.testing.assert_allclose(out["params"][0], [1, 2, 0], atol=0.02)
    assert (out["diverged"], out["allowed_low"], out["allowed_high"]) == (False, 0, 2)


def test_a_finite_mask_is_refused_with_advice_to_use_minus_infinity():
    with pytest.raises(jd.StudyError, match=r"value -1e\+09.*-jnp.inf"):
        trained(**masking(-1e9), steps=300)


def test_a_network_of_your_own_breaks_ties_at_random():
    transitions = first_transitions(
        400, **masking(-jnp.inf), learning_rate=0.0, epsilon_start=0.0, epsilon_end=0.0
    )
    np.testing.assert_allclose(
        np.bincount(transitions.action) / 400, [0.5, 0.5], atol=0.08
    )
