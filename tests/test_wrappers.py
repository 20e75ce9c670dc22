"""A run trains on exactly what an environment's public `reset` and `step` give."""

import pickle
import subprocess
import sys
from functools import partial, reduce
from itertools import permutations

import gymnax
import jax
import numpy as np
import pytest
from gymnax import wrappers
from gymnax.environments import CartPole, DeepSea
from gymnax.wrappers.purerl import GymnaxWrapper
from helpers import first_transitions, trained
from toys import Counter, Lever

import jaxrl_div as jd
from jaxrl_div.problems import environment, plugin


class TimesFive(GymnaxWrapper):
    def step(self, key, state, action, params=None):
        obs, state, reward, *rest = self._env.step(key, state, action, params)
        return obs, state, 5 * reward, *rest


class Doubled(GymnaxWrapper):
    """It doubles observations, and forgets info["final_observation"]."""

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return 2 * obs, state

    def step(self, key, state, action, params=None):
        obs, *rest = self._env.step(key, state, action, params)
        return 2 * obs, *rest


class RewardsTotalSteps(GymnaxWrapper):
    """Its reward is a count of steps, which carries on across episodes."""

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return obs, (state, 0)

    def step(self, key, state, action, params=None):
        obs, inner, _, *rest = self._env.step(key, state[0], action, params)
        return obs, (inner, state[1] + 1), state[1], *rest


class CutsAtThree(GymnaxWrapper):
    """It sets a time limit of its own."""

    def step(self, key, state, action, params=None):
        return self._env.step(
            key, state, action, params.replace(max_steps_in_episode=3)
        )


def sticky(env):
    return wrappers.StickyActionWrapper(env, 0.5)


STACKS = [
    *permutations([Doubled, wrappers.FlattenObservationWrapper]),
    (TimesFive, sticky, wrappers.LogWrapper, Doubled),
    (Doubled, RewardsTotalSteps, sticky),
]


@pytest.mark.parametrize("stack", STACKS, ids=lambda s: "-".join(w.__name__ for w in s))
def test_each_step_equals_the_public_step_of_the_wrappers(stack):
    wrapped = reduce(lambda env, wrap: wrap(env), stack, CartPole())
    limit = {"max_steps_in_episode": 15}
    env, _ = environment.make(plugin.adopt(wrapped).ref, limit)
    params = wrapped.default_params.replace(**limit)

    def step_both(carry, key):
        env_state, state = carry
        action = jax.random.randint(key, (), 0, 2)
        found = env.step({}, key, env_state, action)
        obs, state, *expected, _ = wrapped.step(key, state, action, params)
        return (found.restart, state), (
            (found.restart.obs, found.reward, found.terminated, found.truncated),
            (obs, *expected),
        )

    key = jax.random.key(0)
    first = env.reset({}, key), wrapped.reset(key, params)[1]
    _, (found, expected) = jax.lax.scan(step_both, first, jax.random.split(key, 200))
    np.testing.assert_array_equal(first[0].obs, wrapped.reset(key, params)[0])
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), found, expected)
    _, _, terminated, truncated = found
    assert terminated.any()
    assert truncated.any()


@pytest.mark.parametrize(
    ("wrap", "scale", "limit"),
    [
        (wrappers.LogWrapper, 1, 5),
        (Doubled, 2, 5),
        (lambda env: wrappers.LogWrapper(Doubled(env)), 2, 5),
        (wrappers.LegacyStepAPIWrapper, 1, 5),
        (CutsAtThree, 1, 3),
    ],
)
def test_a_time_limit_bootstraps_from_the_true_last_observation(wrap, scale, limit):
    transitions = first_transitions(12, env=wrap(Counter()), gamma=0.5)
    time = np.arange(12) % limit
    assert transitions.obs.ravel().tolist() == (scale * time).tolist()
    assert transitions.next_obs.ravel().tolist() == (scale * (time + 1)).tolist()
    assert (transitions.discount == 0.5).all()


def test_a_wrapper_keeps_its_state_across_episodes():
    transitions = first_transitions(25, env=RewardsTotalSteps(Lever()))
    assert transitions.reward.tolist() == list(range(25))


@pytest.mark.slow
def test_an_object_with_the_step_of_gymnax_trains_like_its_id_bit_for_bit():
    envs = ["CartPole-v1", GymnaxWrapper(CartPole()), "DeepSea-bsuite", DeepSea]
    study = jd.Study(settings={"steps": 1000}, grid={"env": envs}, seeds=1)
    curves = jd.run(study, device="cpu").curve_mean_q.values
    np.testing.assert_array_equal(curves[1::2], curves[::2])


def test_a_last_observation_that_cannot_be_known_is_refused_if_it_is_needed():
    settings = {"env": Doubled(CutsAtThree(Counter())), "steps": 9, "hidden": []}
    with pytest.raises(jd.StudyError, match=r"step 3 .*final_observation"):
        trained(**settings)
    assert trained(**settings, time_limit="terminal")["episodes"] == 3


def test_overestimation_is_unknown_where_an_episode_cannot_be_played_on():
    settings = {"env": TimesFive(Counter()), "steps": 9, "hidden": []}
    out = trained(**settings, diagnostics="all", time_limit=["bootstrap", "terminal"])
    assert out["greedy_return"].tolist() == [25, 25]
    assert np.isnan(out["overestimation"]).tolist() == [True, False]


class OverridesStepEnv(GymnaxWrapper):
    def step_env(self, key, state, action, params):
        return self._env.step_env(key, state, 0, params)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: OverridesStepEnv(Lever()), "defines `step_env`, which the public"),
        (lambda: wrappers.GymnaxToGymWrapper(CartPole()), "keeps its own state"),
    ],
)
def test_a_wrapper_that_cannot_take_effect_is_refused(make, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.dqn.configure(env=make())


def test_a_wrapper_can_be_sent_to_a_worker():
    ref = plugin.adopt(wrappers.LogWrapper(sticky(Lever()))).ref
    copy = pickle.loads(pickle.dumps(ref))
    assert copy == ref
    assert copy.load()._sticky_action_prob == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dqn", "linear"])
def test_a_registered_wrapper_changes_the_rewards(kind):
    for name, make in (
        ("Lever-test", Lever),
        ("Five-test", lambda: TimesFive(Lever())),
    ):
        if name not in gymnax.registered_envs:
            gymnax.register(name, make)
    settings = {"steps": 200, "epsilon_end": 1.0, "features": "raw"}
    grid = {"env": ["Lever-test", "Five-test"]}
    results = jd.run(jd.Study(kind=kind, settings=settings, grid=grid, seeds=1))
    plain, wrapped = results.episode_return.values.ravel()
    assert wrapped == pytest.approx(5 * plain)
    assert 3 < plain < 7


SCRIPT = """
from functools import partial
import jax, jaxrl_div as jd
from flax import struct
from gymnax.environments import CartPole
from gymnax.wrappers import FlattenObservationWrapper, LogWrapper
from gymnax.wrappers.purerl import GymnaxWrapper

@struct.dataclass
class Boxed:
    inner: object

class Scaled(GymnaxWrapper):
    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return obs, Boxed(state)
    @partial(jax.jit, static_argnames="self")
    def step(self, key, state, action, params=None):
        obs, state, reward, *rest = self._env.step(key, state.inner, action, params)
        return obs, Boxed(state), 5 * reward, *rest

logged = LogWrapper(FlattenObservationWrapper(CartPole()))
grid = {"env": [logged, Scaled(logged), lambda: Scaled(logged)]}
settings = {"steps": 100, "hidden": [], "epsilon_end": 1.0}
results = jd.run(jd.Study(settings=settings, grid=grid, seeds=1), device="cpu")
assert results.reward_max.values.ravel().tolist() == [1, 5, 5]
"""


@pytest.mark.slow
def test_wrappers_from_a_notebook_run_in_workers():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
