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
from jaxrl_div.learners.linear.learner import LINEAR

RNG = np.random.default_rng(0)
BEHAVIOUR, TARGET = literal.distributions(RNG, 2, 6, 3)
FIXED = {"behaviour_policy": BEHAVIOUR}
OFF_POLICY = FIXED | {"target_policy": TARGET}
FROZEN = {"target_network": True, "target_period": 7}
CASES = {
    "q-learning": {"algorithm": "q-learning"},
    "sarsa": {"algorithm": "sarsa"},
    "sarsa, fixed, frozen": {"algorithm": "sarsa", **FIXED, **FROZEN},
    "value iteration, frozen": {"algorithm": "value-iteration", **FROZEN},
    "td, greedy target": {"algorithm": "td", "target_policy": "greedy"},
    "td, off-policy, frozen": {"algorithm": "td", **OFF_POLICY, **FROZEN},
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


def learn(grid=None, seeds=1, schedule="accelerator", **given):
    study = jd.Study(kind="linear", settings=given, grid=grid or {}, seeds=seeds)
    return jd.run(study, schedule=schedule, device="cpu", progress=False)


def setting(case, features, **more):
    problem = literal.random_problem(
        1, features=features, kept=0.5 if features < 9 else 0.02
    )
    given = COMMON | CASES[case] | more
    has_q = given["algorithm"] in ("q-learning", "sarsa")
    theta = np.random.default_rng(2).normal(size=(features, 3 if has_q else 1))
    given |= {"problem": problem.mdp, "features": problem.phi, "init_weights": theta}
    updates = (
        ["standard"]
        if case in ("tdc", "residual gradient")
        else ["standard", "averaging"]
    )
    return problem, given, theta, updates


def random_numbers(given, seed):
    """The first state, and each step's draws as uniform numbers."""
    structure, hypers = LINEAR.configure(jd.Study(kind="linear", settings=given).cells)
    hypers = jax.tree.map(lambda leaf: leaf[0], hypers)

    def draws():
        state = LINEAR.init(structure, hypers, np.uint32(seed))
        draw = partial(LINEAR.draw, structure, hypers, state)
        drawn = jax.vmap(draw)(np.arange(given["steps"], dtype=np.int32))
        keys = map(jax.random.key_data, (drawn.dynamics_key, drawn.second_key))
        return (
            state.actor.env_state.obs,
            drawn.restart.obs,
            drawn.choice,
            drawn.second_choice,
            *keys,
        )

    with loop.numerics(LINEAR):
        first, restarts, *words = jax.tree.map(np.asarray, jax.jit(draws)())
    return first, zip(restarts, *((w + 0.5) / 2**32 for w in words), strict=True)


def follow(learner, s, draws):
    problem, settings = learner.problem, learner.settings

    def sample(chances, u):
        return np.searchsorted(chances.cumsum(), u[0])

    def act(name, s, u):
        if not isinstance(settings[name], str):
            return sample(learner.policy(name, s), u)
        explores = settings[name] != "greedy" and u[0] < settings["epsilon_end"]
        scores = learner.scores(s, learner.theta)
        candidates = np.flatnonzero(explores | (scores == scores.max()))
        return candidates[int(len(candidates) * u[1])]

    episode, planned = [], None
    for t, (restart, choice, second_choice, dynamics, second) in enumerate(draws):
        a = act("behaviour_policy", s, choice) if planned is None else planned
        after, other = sample(problem.P[s, a], dynamics), None
        episode.append((s, learner.ratio(s, a), problem.R[s, a, after]))
        over = problem.terminal[after] or len(episode) == settings["episode_limit"]
        if learner.algorithm == "sarsa":
            planned = act("behaviour_policy", after, second_choice)
        if learner.algorithm == "residual-gradient":
            other = sample(problem.P[s, act("target_policy", s, second_choice)], second)
        if learner.algorithm != "monte-carlo":
            learner.apply(learner.change(s, a, after, planned, other), t)
        elif over:
            tail = learner.onward(after) @ learner.theta[:, 0]
            for visited, ratio, reward in reversed(episode):
                learner.theta += learner.toward(visited, 0, ratio * (reward + tail))
                tail = learner.gamma * ratio * (reward + tail)
        s, episode, planned = (restart, [], None) if over else (after, episode, planned)
    return learner.theta


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "features", "schedule"),
    [
        *((case, 12, "cpu") for case in CASES),  # sparse features
        *((case, 4, "accelerator") for case in ("q-learning", "tdc")),  # dense ones
        *(
            (case, 12, "accelerator")
            for case in ("sarsa, fixed, frozen", "monte carlo")
        ),
    ],
)
def test_sampled_updates_equal_the_literal_ones(case, features, schedule):
    problem, given, theta, updates = setting(case, features, steps=150)
    found = learn({"update": updates}, [3], schedule, **given)
    for update in updates:
        learner = literal.Learner(problem, given | {"update": update}, theta)
        expected = follow(learner, *random_numbers(given, 3))
        assert abs(expected - theta).max() > 0.1
        np.testing.assert_allclose(
            found.weights.sel(update=update, seed=3), expected, atol=1e-10
        )


@pytest.mark.parametrize("case", [case for case in CASES if case != "monte carlo"])
def test_expected_updates_are_the_mean_of_the_literal_ones(case):
    problem, given, theta, updates = setting(case, 4, steps=10, expected=True)
    found = learn({"update": updates}, **given)
    for update in updates:
        learner = literal.Learner(problem, given | {"update": update}, theta)
        shares = problem.start
        for t in range(10):
            policy = [learner.policy("behaviour_policy", s) for s in range(6)]
            learner.apply(learner.expected_change(shares), t)
            shares = np.einsum("s,sa,sat->t", shares, policy, problem.P)
            shares = shares * ~problem.terminal + shares[-1] * problem.start
        np.testing.assert_allclose(
            found.weights.sel(update=update, seed=1), learner.theta, atol=1e-10
        )


@pytest.mark.slow
def test_tabular_methods_find_the_true_values():
    problem = literal.random_problem(4)
    methods = ["q-learning", "sarsa", "value-iteration", "td", "monte-carlo"]
    given = OFF_POLICY | {"gamma": 0.8, "learning_rate": 0.001, "steps": 400_000}
    found = learn({"algorithm": methods}, 1, "cpu", problem=problem.mdp, **given).sel(
        seed=1
    )
    optimal = problem.mdp.q_star(0.8).max(1)
    behaving, aiming = (
        literal.policy_values(problem, p, 0.8) for p in (BEHAVIOUR, TARGET)
    )
    truths = [optimal, behaving, optimal, aiming, aiming]
    np.testing.assert_allclose(found.true_values, truths, atol=1e-12)
    np.testing.assert_allclose(found.state_values, truths, atol=0.12)
    np.testing.assert_allclose(
        found.rms_error, found.curve_rms_error[:, -1], rtol=1e-12
    )
    assert not found.diverged.any()


def test_a_time_limit_is_not_an_ending_unless_asked():
    """One state that pays 1, at γ = 0.9, with a limit of 5: V = 10, or 1/(1 − 0.72)."""
    given = {"gamma": 0.9, "episode_limit": 5, "learning_rate": 0.002, "episodes": 9000}
    found = learn(
        {"time_limit": ["bootstrap", "terminal"]},
        problem=jd.MDP([[[1]]], [[1]]),
        **given,
    )
    np.testing.assert_allclose(found.weights.squeeze(), [10, 3.57], atol=0.02)
    assert (found.steps == 45_000).all()
    assert (found.episode_return == 5).all()
    np.testing.assert_allclose(found.discounted_return, (1 - 0.9**5) / 0.1)


def test_a_run_that_overflows_stops_and_leaves_its_neighbours_alone():
    given = {
        "problem": "empty-maze",
        "problem_params": {"size": 5},
        "features": "slices",
        "steps": 3000,
    }
    found = learn({"learning_rate": [0.1, 1e30, 5.0]}, [7, 8], **given)
    assert found.diverged.values.tolist() == [[False] * 2, [True] * 2, [True] * 2]
    assert (found.steps[1] < 100).all()
    alone = learn(None, [7], "cpu", **given)
    np.testing.assert_allclose(found.weights[0, 0], alone.weights[0], atol=1e-9)
    assert not np.allclose(found.weights[0, 0], found.weights[0, 1])


@pytest.mark.slow
def test_values_that_explore_far_beyond_v_star_are_not_divergence():
    grid = {"expected": [False, True], "learning_rate": [0.003, 0.03, 0.3]}
    given = {"algorithm": "sarsa", "gamma": 1, "epsilon_end": 1, "steps": 20_000}
    found = learn(grid, 10, problem=jd.maze("G" + "." * 9), **given)
    assert found.max_q.max() > 100  # V* is at most 9
    assert not found.diverged.any()
    assert (found.reward_min == -1).all()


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
    found = learn(grid, 3, "cpu", env="MountainCar-v0", episodes=300, epsilon_decay=0)
    returns = found.episode_return.median("seed")
    assert (returns[:, 0] > -250).all()  # acting at random almost never arrives
    assert (returns[:, 1] > -40).all()  # a strong engine drives straight up
    assert "state_values" not in found


def test_an_environment_and_a_problem_share_a_study():
    grid = {"on": {"lake": {"env": "FrozenLake-misc"}, "baird": {"problem": "baird"}}}
    found = learn(grid, steps=100).sel(seed=1)
    assert np.isfinite(found.weights).sum(["feature", "action"]).values.tolist() == [
        64,
        14,
    ]
    assert np.isnan(found.rms_error).values.tolist() == [True, False]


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
    ("given", "message"),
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
def test_bad_settings_are_refused(given, message):
    with pytest.raises(jd.StudyError, match=message):
        learn(**given)


def test_steps_after_a_runs_end_are_not_recorded():
    """The block goes on past the budget, and the run has finished no episode."""
    settings = {"problem": "wall-maze", "features": "slices", "init_range": [0, 1]}
    study = jd.Study(kind="linear", settings=settings, grid={"steps": [5, 45]}, seeds=4)
    found = jd.run(study).isel(steps_setting=0)
    assert not found.episodes.any()
    assert found.curve_max_q.isel(time=slice(5, None)).isnull().all()
    assert found.max_q.equals(found.curve_max_q.max("time"))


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
