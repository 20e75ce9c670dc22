"""The online linear learner against a literal transcription and closed forms."""

import re
from functools import partial

import jax
import literal
import loky
import numpy as np
import pytest
from helpers import compiled_block, planned
from toys import from_gymnasium

import jaxrl_div as jd
from jaxrl_div.execution.executors import processes
from jaxrl_div.learners import loop
from jaxrl_div.learners.linear.algorithms import ALGORITHMS
from jaxrl_div.learners.linear.learner import LINEAR

RNG = np.random.default_rng(0)
BEHAVIOUR, TARGET = literal.distributions(RNG, 2, 6, 3)
FIXED = {"behaviour_policy": BEHAVIOUR}
OFF_POLICY = FIXED | {"target_policy": TARGET}
TARGET_NETWORK = {"target_network": True, "target_period": 7}
CASES = {
    "q-learning": {"algorithm": "q-learning"},
    "sarsa": {"algorithm": "sarsa"},
    "sarsa, fixed, target network": {"algorithm": "sarsa", **FIXED, **TARGET_NETWORK},
    "value iteration, target network": {
        "algorithm": "value-iteration",
        **TARGET_NETWORK,
    },
    "td, greedy target": {"algorithm": "td", "target_policy": "greedy"},
    "td, off-policy, target network": {
        "algorithm": "td",
        **OFF_POLICY,
        **TARGET_NETWORK,
    },
    "tdc": {"algorithm": "tdc", **OFF_POLICY},
    "residual gradient": {"algorithm": "residual-gradient", **OFF_POLICY},
    "monte carlo": {"algorithm": "monte-carlo", **OFF_POLICY},
}
COMMON = {
    "gamma": 0.9,
    "learning_rate": 0.2,
    "correction_rate": 0.3,
    "behaviour_policy": "epsilon-greedy",
    "epsilon_end": 0.4,
    "epsilon_decay": 0,
    "episode_limit": 5,
}


def learn(grid=None, seeds=1, schedule="accelerator", **settings):
    study = jd.Study(kind="linear", settings=settings, grid=grid or {}, seeds=seeds)
    return jd.run(study, schedule=schedule, device="cpu", progress=False)


def make_case(case, features, **overrides):
    """Return a case's problem, settings, first weights and forms of the update."""
    problem = literal.random_problem(
        1, features=features, kept=0.5 if features < 9 else 0.02
    )
    settings = COMMON | CASES[case] | overrides
    action_values = settings["algorithm"] in ("q-learning", "sarsa")
    theta = np.random.default_rng(2).normal(size=(features, 3 if action_values else 1))
    settings |= {"problem": problem.mdp, "features": problem.phi, "init_weights": theta}
    updates = (
        ["standard"]
        if case in ("tdc", "residual gradient")
        else ["standard", "averaging"]
    )
    return problem, settings, theta, updates


def random_numbers(settings, seed):
    """Return a run's first state, and each step's random numbers, scaled to (0, 1)."""
    structure, hypers = LINEAR.configure(
        jd.Study(kind="linear", settings=settings).cells
    )
    hypers = jax.tree.map(lambda leaf: leaf[0], hypers)

    def draws():
        state = LINEAR.init(structure, hypers, np.uint32(seed))
        draw = partial(LINEAR.draw, structure, hypers, state)
        noise = jax.vmap(draw)(np.arange(settings["steps"], dtype=np.int32))
        keys = map(jax.random.key_data, (noise.dynamics_key, noise.second_dynamics_key))
        return (
            state.actor.env_state.obs,
            noise.restart.obs,
            noise.action_bits,
            noise.second_action_bits,
            *keys,
        )

    with loop.numerics(LINEAR):
        first, restarts, *words = jax.tree.map(np.asarray, jax.jit(draws)())
    return first, zip(restarts, *((w + 0.5) / 2**32 for w in words), strict=True)


def literal_run(learner, s, draws):
    """Run the reference from state s on these random numbers. Return its weights."""
    problem, settings = learner.problem, learner.settings

    def sample(probs, u):
        return np.searchsorted(probs.cumsum(), u[0])

    def act(name, s, u):
        if not isinstance(settings[name], str):
            return sample(learner.policy(name, s), u)
        explores = settings[name] != "greedy" and u[0] < settings["epsilon_end"]
        q = learner.q_values(s, learner.theta)
        candidates = np.flatnonzero(explores | (q == q.max()))
        return candidates[int(len(candidates) * u[1])]

    episode, next_a = [], None
    for t, (restart, *uniforms) in enumerate(draws):
        action_u, second_action_u, dynamics_u, second_dynamics_u = uniforms
        a = act("behaviour_policy", s, action_u) if next_a is None else next_a
        next_s, second_next_s = sample(problem.P[s, a], dynamics_u), None
        episode.append((s, learner.ratio(s, a), problem.R[s, a, next_s]))
        done = problem.terminal[next_s] or len(episode) == settings["episode_limit"]
        if learner.algorithm == "sarsa":
            next_a = act("behaviour_policy", next_s, second_action_u)
        if learner.algorithm == "residual-gradient":
            second_next_s = sample(
                problem.P[s, act("target_policy", s, second_action_u)],
                second_dynamics_u,
            )
        if learner.algorithm != "monte-carlo":
            learner.apply(learner.change(s, a, next_s, next_a, second_next_s), t)
        elif done:
            future = learner.discounted_features(next_s) @ learner.theta[:, 0]
            for visited, ratio, reward in reversed(episode):
                learner.theta += learner.toward(visited, 0, ratio * (reward + future))
                future = learner.gamma * ratio * (reward + future)
        s, episode, next_a = (restart, [], None) if done else (next_s, episode, next_a)
    return learner.theta


def test_every_algorithm_is_compared_with_the_reference():
    assert {case["algorithm"] for case in CASES.values()} == set(ALGORITHMS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "features", "schedule"),
    [
        *((case, 12, "cpu") for case in CASES),  # sparse features
        *((case, 4, "accelerator") for case in ("q-learning", "tdc")),  # dense ones
        *(
            (case, 12, "accelerator")
            for case in ("sarsa, fixed, target network", "monte carlo")
        ),
    ],
)
def test_sampled_updates_equal_the_literal_ones(case, features, schedule):
    problem, settings, theta, updates = make_case(case, features, steps=150)
    results = learn({"update": updates}, [3], schedule, **settings)
    for update in updates:
        learner = literal.Learner(problem, settings | {"update": update}, theta)
        expected = literal_run(learner, *random_numbers(settings, 3))
        assert abs(expected - theta).max() > 0.1
        np.testing.assert_allclose(
            results.weights.sel(update=update, seed=3), expected, atol=1e-10
        )


@pytest.mark.parametrize("case", [case for case in CASES if case != "monte carlo"])
def test_expected_updates_are_the_mean_of_the_literal_ones(case):
    problem, settings, theta, updates = make_case(case, 4, steps=10, expected=True)
    results = learn({"update": updates}, **settings)
    for update in updates:
        learner = literal.Learner(problem, settings | {"update": update}, theta)
        state_probs = problem.start
        for t in range(10):
            policy = [learner.policy("behaviour_policy", s) for s in range(6)]
            learner.apply(learner.expected_change(state_probs), t)
            state_probs = np.einsum("s,sa,sat->t", state_probs, policy, problem.P)
            state_probs = (
                state_probs * ~problem.terminal + state_probs[-1] * problem.start
            )
        np.testing.assert_allclose(
            results.weights.sel(update=update, seed=1), learner.theta, atol=1e-10
        )


@pytest.mark.slow
def test_tabular_algorithms_find_the_true_values():
    problem = literal.random_problem(4)
    algorithms = ["q-learning", "sarsa", "value-iteration", "td", "monte-carlo"]
    settings = OFF_POLICY | {"gamma": 0.8, "learning_rate": 0.001, "steps": 400_000}
    results = learn(
        {"algorithm": algorithms}, 1, "cpu", problem=problem.mdp, **settings
    ).sel(seed=1)
    optimal = problem.mdp.q_star(0.8).max(1)
    behaviour_values, target_values = (
        literal.policy_values(problem, p, 0.8) for p in (BEHAVIOUR, TARGET)
    )
    true_values = [optimal, behaviour_values, optimal, target_values, target_values]
    np.testing.assert_allclose(results.true_values, true_values, atol=1e-12)
    np.testing.assert_allclose(results.state_values, true_values, atol=0.12)
    np.testing.assert_allclose(
        results.rms_error, results.curve_rms_error[:, -1], rtol=1e-12
    )
    assert not results.diverged.any()


def test_a_time_limit_is_not_a_termination_unless_asked():
    """With reward 1, γ = 0.9 and a limit of 5, V is 10, or else 1 / (1 − 0.72)."""
    settings = {
        "gamma": 0.9,
        "episode_limit": 5,
        "learning_rate": 0.002,
        "episodes": 9000,
    }
    results = learn(
        {"time_limit": ["bootstrap", "terminal"]},
        problem=jd.MDP([[[1]]], [[1]]),
        **settings,
    )
    np.testing.assert_allclose(results.weights.squeeze(), [10, 3.57], atol=0.02)
    assert (results.steps == 45_000).all()
    assert (results.episode_return == 5).all()
    np.testing.assert_allclose(results.discounted_return, (1 - 0.9**5) / 0.1)


def test_a_run_that_overflows_stops_and_leaves_its_neighbours_alone():
    settings = {
        "problem": "empty-maze",
        "problem_params": {"size": 5},
        "features": "slices",
        "steps": 3000,
    }
    results = learn({"learning_rate": [0.1, 1e30, 5.0]}, [7, 8], **settings)
    assert results.diverged.values.tolist() == [[False] * 2, [True] * 2, [True] * 2]
    assert (results.steps[1] < 100).all()
    alone = learn(None, [7], "cpu", **settings)
    np.testing.assert_allclose(results.weights[0, 0], alone.weights[0], atol=1e-9)
    assert not np.allclose(results.weights[0, 0], results.weights[0, 1])


@pytest.mark.slow
def test_values_that_explore_far_beyond_v_star_are_not_divergence():
    grid = {"expected": [False, True], "learning_rate": [0.003, 0.03, 0.3]}
    settings = {"algorithm": "sarsa", "gamma": 1, "epsilon_end": 1, "steps": 20_000}
    results = learn(grid, 10, problem=jd.maze("G" + "." * 9), **settings)
    assert results.max_q.max() > 100  # V* is at most 9
    assert not results.diverged.any()
    assert (results.reward_min == -1).all()


def test_tiles_and_kernels_learn_mountain_car():
    grid = {
        "features": {
            "tiles": {"features": "tiles", "learning_rate": 2.0},
            "kernels": {
                "features": "locally-weighted",
                "learning_rate": 1.0,
                "feature_params": {"centres": 12},
            },
        },
        "env_params": [
            {"max_steps_in_episode": 1000, "force": f} for f in (1e-3, 1e-2)
        ],
    }
    results = learn(grid, 3, "cpu", env="MountainCar-v0", episodes=300, epsilon_decay=0)
    returns = results.episode_return.median("seed")
    assert (returns[:, 0] > -250).all()  # acting at random almost never arrives
    assert (returns[:, 1] > -40).all()  # a strong engine drives straight up
    assert "state_values" not in results


def test_an_environment_and_a_problem_share_a_study():
    grid = {"on": {"lake": {"env": "FrozenLake-misc"}, "baird": {"problem": "baird"}}}
    results = learn(grid, steps=100).sel(seed=1)
    num_weights = np.isfinite(results.weights).sum(["feature", "action"])
    assert num_weights.values.tolist() == [64, 14]
    assert np.isnan(results.rms_error).values.tolist() == [True, False]


def test_an_environment_that_fails_in_double_precision_is_planned():
    settings = {"env": "Freeway-MinAtar", "features": "raw"}
    study = jd.Study(kind="linear", settings=settings)
    assert planned(study).layout["weights"].shape == (700, 3)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["sarsa", "monte-carlo", "tdc"])
def test_a_step_does_not_copy_the_weights(algorithm):
    """A copy would make each step cost as much as all the weights."""
    study = jd.Study(
        kind="linear", settings={"problem": "empty-maze", "algorithm": algorithm}
    )
    task = next(planned(study).tasks())
    pool = loky.get_reusable_executor(1, env=processes.ENVIRONMENT)
    text = pool.submit(compiled_block, task).result()
    assert "f64[2601," in text
    assert not re.search(r"f64\[2601,\d\]\S* copy\(", text[: text.index("ENTRY")])


BAIRD, CAR = {"problem": "baird"}, {"env": "MountainCar-v0", "features": "tiles"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "or else a `problem`"),
        (BAIRD | CAR, "a `problem` or an `env`"),
        (BAIRD | {"algorithm": "qlearning"}, "Did you mean 'q-learning'"),
        (BAIRD | {"behaviour_policy": [0.5, 0.6]}, "behaviour_policy sum to 1.1"),
        (BAIRD | {"behaviour_policy": [1]}, "each of the 2 actions"),
        (BAIRD | {"behaviour_policy": "greedy"}, "Did you mean 'epsilon-greedy'"),
        (
            BAIRD
            | {"algorithm": "td", "behaviour_policy": [1, 0], "target_policy": [0, 1]},
            "action 1, and the behaviour policy never",
        ),
        (BAIRD | {"expected": True, "episodes": 5}, "no episodes"),
        (BAIRD | {"algorithm": "monte-carlo", "sampling": "uniform"}, "whole episodes"),
        (BAIRD | {"sampling": [1, 0]}, "each of the 7 states"),
        (BAIRD | {"init_weights": [1, 2]}, "each of the 7 features"),
        (BAIRD | {"init_range": [2, 1]}, r"\[lowest, highest\]"),
        (BAIRD | {"features": "raw", "update": "averaging"}, "sum to 3. Set normalise"),
        (BAIRD | {"gamma": 1}, "no terminal state can be reached from state 0 or 6"),
        (CAR | {"expected": True}, "needs a finite `problem`"),
        (CAR | {"algorithm": "value-iteration"}, "needs a finite `problem`"),
        (CAR | {"features": "tabular"}, "Choose 'tiles' or 'rbf'"),
        (CAR | {"features": "raw", "update": "averaging"}, "not negative"),
        (CAR | {"features": "rbf", "update": "averaging"}, "Set normalise"),
        (CAR | {"feature_params": {"tiles": 10**5}}, "the limit is"),
        (CAR | {"env": "CartPole-v1"}, "dimension 1 .* feature_params.low"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(jd.StudyError, match=message):
        learn(**settings)


def test_steps_after_a_runs_end_are_not_recorded():
    """The block goes on past the budget, and the run has finished no episode."""
    settings = {"problem": "wall-maze", "features": "slices", "init_range": [0, 1]}
    study = jd.Study(kind="linear", settings=settings, grid={"steps": [5, 45]}, seeds=4)
    results = jd.run(study).isel(steps_setting=0)
    assert not results.episodes.any()
    assert results.curve_max_q.isel(time=slice(5, None)).isnull().all()
    assert results.max_q.equals(results.curve_max_q.max("time"))


def test_greedy_ties_are_broken_at_random():
    lake = from_gymnasium("FrozenLake-v1", is_slippery=False)
    settings = {"epsilon_decay": 0, "learning_rate": 0.5, "gamma": 0.9, "steps": 8000}
    results = learn(problem=lake, seeds=10, window=200, **settings)
    # Going left into the wall for ever, as the first action does, scores 0.
    assert results.episode_return.median() == pytest.approx(0.85, abs=0.07)


def test_errors_leave_out_states_that_cannot_be_reached():
    P = np.zeros((3, 1, 3))
    P[:, 0, 2] = 1
    mdp = jd.MDP(P, np.ones((3, 1)), terminal=[2], start=0)
    assert learn(problem=mdp, steps=400).rms_error < 1e-9
    assert learn(problem=mdp, steps=1, sampling="uniform").value_error > 1.8


def test_the_former_name_of_algorithm_is_explained():
    with pytest.raises(jd.StudyError, match="'method' is now 'algorithm'"):
        jd.Study(kind="linear", settings={"problem": "baird"}, grid={"method": ["td"]})
    with pytest.raises(jd.StudyError, match="'method' is now 'algorithm'"):
        jd.stability("baird", method="td")


def test_a_problem_that_was_traced_in_single_precision_is_learned_in_double():
    # JAX keeps its float32 copy of an array for as long as a program holds it.
    mdp = jd.MDP(np.ones((1, 1, 1)), [[0.1]])
    tables = "start", "rewards", "expected_rewards", "probabilities"
    in_use = jax.jit(lambda x: [x * getattr(mdp, name) for name in tables])
    in_use(np.ones(1))
    settings = {"problem": mdp, "algorithm": "td", "learning_rate": 1.0, "steps": 1}
    study = jd.Study(
        kind="linear", settings=settings, grid={"expected": [True, False]}, seeds=1
    )
    results = jd.run(study, device="cpu", schedule="accelerator", progress=False)
    assert results["weights"].values.ravel().tolist() == [0.1, 0.1]
