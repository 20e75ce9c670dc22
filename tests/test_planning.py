"""The planning learner against a literal transcription, and its verdicts."""

import jax
import literal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from toys import from_gymnasium

import jaxrl_div as jd
from jaxrl_div.learners.finite import growth, products
from jaxrl_div.learners.planning import config, value_iteration
from jaxrl_div.learners.planning.learner import PLANNING

UPDATES = ["standard", "averaging"]


def plan(grid=None, seeds=1, schedule="accelerator", **given):
    study = jd.Study(kind="planning", settings=given, grid=grid or {}, seeds=seeds)
    return jd.run(study, schedule=schedule, device="cpu", progress=False)


def batched_sweep(problem, samples, theta, gamma, averaging):
    """Sweep once under `vmap`. The last three arguments have a first axis of runs."""
    given = {"problem": problem.mdp, "features": problem.phi, "samples": samples}
    [cell] = jd.Study(kind="planning", settings=given).cells
    with jax.enable_x64(True):
        sweep = jax.jit(jax.vmap(value_iteration.build(config.group_key(cell)).sweep))
        return np.asarray(sweep(theta, gamma >= 0, gamma, averaging)[0])


problems = st.builds(
    literal.random_problem,
    seed=st.integers(0, 999),
    states=st.integers(2, 30),
    actions=st.sampled_from([1, 2, 3, 17]),
    features=st.integers(1, 24),
    kept=st.sampled_from([0, 0.05, 0.2, 1]),
)


@settings(max_examples=25)
@given(problems, st.integers(0, 999))
def test_a_batched_sweep_equals_the_literal_one(problem, seed):
    rng = np.random.default_rng(seed)
    (size, count), actions = problem.phi.shape, problem.P.shape[1]
    samples = rng.integers(size, size=rng.integers(1, 2 * size)).tolist()
    theta, gamma = rng.normal(size=(4, count, actions)), rng.random(4)
    averaging = np.array([False, True, True, False])
    swept = batched_sweep(problem, samples, theta, gamma, averaging)
    for run in range(4):
        expected = literal.sweep(
            problem, theta[run], gamma[run], samples, averaging[run]
        )
        np.testing.assert_allclose(swept[run], expected, rtol=1e-9, atol=1e-9)


@settings(max_examples=10)
@given(problems, st.integers(0, 999))
def test_averaging_never_expands_the_largest_error(problem, seed):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(20, problem.phi.shape[1], problem.P.shape[1]))
    after = batched_sweep(problem, "all", theta, np.ones(20), np.ones(20, bool))
    before, now = (abs(t[1:] - t[0]).max((1, 2)) for t in (theta, after))
    assert (now <= before * (1 + 1e-12)).all()


@pytest.mark.parametrize("density", [0.002, 0.05, 0.6])
def test_sparse_products_and_solves_equal_dense_ones(density):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(150, 150)) * (rng.random((150, 150)) < density)
    dense[70] = rng.normal(size=150)  # one long row
    lower, x = np.tril(dense / 9, -1) + np.diag(rng.uniform(1, 2, 150)), dense[70:73].T
    with jax.enable_x64(True):
        multiplied = jax.jit(products.product(dense, (50, 3)))(x)
        solved = jax.jit(products.lower_solve(lower))(x)
    np.testing.assert_allclose(multiplied, (dense @ x).reshape(50, 3, 3), atol=1e-12)
    np.testing.assert_allclose(solved, np.linalg.solve(lower, x), atol=1e-12)


@pytest.mark.parametrize("family", ["tabular", "tiles", "biased"])
def test_what_is_compiled_grows_with_the_states_and_not_their_square(family):
    def program_size(side):
        given = {"problem_params": {"size": side}, "features": family}
        if family == "tiles":
            given["feature_params"] = {"tiles": side // 2, "tilings": 2}
        if family == "biased":
            given["features"] = sparse.hstack(
                [np.ones((side**2, 1)), sparse.eye(side**2)]
            )
        study = jd.Study(kind="planning", settings={"problem": "empty-maze", **given})
        structure, _ = PLANNING.configure(study.cells)
        theta = np.zeros(structure.weights_shape)
        with jax.enable_x64(True):
            lowered = jax.jit(value_iteration.build(structure).sweep).lower(
                theta, True, 0.9, False
            )
        return len(lowered.as_text())

    assert program_size(60) < 5.5 * program_size(30)  # four times the states


@pytest.mark.parametrize("update", UPDATES)
def test_one_raw_feature_is_fitted_to_two_samples(update):
    """The feature 0.5 has the target 1, and the feature 1 has the target 2."""
    mdp = jd.MDP(np.eye(2)[:, None], [[1], [2]], coordinates=[0.5, 1])
    results = plan(problem=mdp, features="raw", gamma=0, update=update)
    assert results.weights.item() == pytest.approx(2 if update == "standard" else 5 / 3)


def test_tabular_planning_finds_q_star_and_counts_expected_steps():
    problem = literal.random_problem(3, kept=1)
    grid = {"update": UPDATES, "gamma": [0.5, 0.95, 1.0]}
    results = plan(grid, 2, "cpu", problem=problem.mdp, tolerance=1e-12)
    assert (results.status == "converged").all()
    assert results.value_error.max() < 1e-9
    assert not jax.config.jax_enable_x64  # The caller keeps its own precision.

    run = results.sel(update="standard", gamma=0.95, seed=1)
    np.testing.assert_allclose(
        run.weights[:-1], problem.mdp.q_star(0.95)[:-1], atol=1e-9
    )
    costs = problem._replace(R=np.ones_like(problem.R))
    steps = literal.policy_values(costs, np.eye(3)[run.policy], 1)
    assert run.greedy_steps == pytest.approx(steps.sum())


def test_a_run_is_the_same_alone_among_others_and_retraced():
    given = {
        "problem": "empty-maze",
        "problem_params": {"size": 7},
        "features": "slices",
    }
    grid = {"update": UPDATES, "gamma": [0.3, 1.0], "retrace": [False, True]}
    batched = plan(grid, [5, 6, 7], "cpu", **given).sel(update="standard", gamma=1)
    alone = plan(None, [7], "cpu", gamma=1, **given)
    for name in ("weights", "sweeps", "curve_value_error", "curve_change"):
        for retrace in (False, True):
            np.testing.assert_array_equal(
                batched[name].sel(seed=7, retrace=retrace), alone[name][0]
            )
    assert not np.array_equal(batched.weights.sel(seed=5), batched.weights.sel(seed=7))


def test_curves_follow_a_closed_form():
    """With one state, reward 1 and γ = 0.5, V falls from 10 as 2 + 8 / 2^k."""
    mdp = jd.MDP([[[1]]], [[1]])
    results = plan(
        problem=mdp, gamma=0.5, init_weights=[10], tolerance=0.01, retrace=True
    )
    run, gaps = results.sel(seed=1).isel(time=slice(11)), 8 / 2.0 ** np.arange(11)
    assert run.sweeps == 10
    assert np.isnan(results.curve_max_value[0, 11:]).all()
    np.testing.assert_array_equal(run.curve_sweeps, range(11))
    np.testing.assert_array_equal(run.curve_max_value, 2 + gaps)
    np.testing.assert_allclose(run.curve_value_error, gaps)
    np.testing.assert_array_equal(run.curve_change[1:], gaps[1:])
    np.testing.assert_array_equal(run.curve_distance, gaps - gaps[-1])
    assert run.distance_rises == 0


def test_slow_growth_is_divergence_and_slow_convergence_is_not():
    """Each sweep multiplies w by γ(6 − 4ε)/5 = 1.12 γ."""
    factors = np.array([0.5, 0.99999, 1.00001, 1.1])
    grid = {"gamma": factors / 1.12, "max_sweeps": [100, 3000]}
    results = plan(grid, problem="tsitsiklis-van-roy", features="raw", init_weights=[1])
    verdicts = ["converged", "unsettled", "diverged", "diverged"]
    assert results.status.values[..., 0].T.tolist() == [verdicts] * 2
    np.testing.assert_allclose(results.growth[1:, 0, 0], np.log(factors[1:]), rtol=1e-6)
    assert results.nonfinite.values.ravel().tolist() == [False] * 7 + [True]


def test_values_on_their_way_to_a_far_limit_are_unsettled():
    corridor = jd.maze("G" + "." * 299)  # at γ = 1, values fall by exactly 1 a sweep
    grid = {"max_sweeps": [5, 40, 250], "gamma": [0.99999, 1.0]}
    results = plan(grid, problem=corridor, init_range=[0, 0])
    assert (results.status == "unsettled").all()


def test_a_drift_without_end_is_divergence():
    """No sample is next to the goal, so at γ = 1 values fall for ever."""
    constant_feature = np.ones((4, 1))
    results = plan(
        {"update": UPDATES},
        problem=jd.maze("G..."),
        features=constant_feature,
        samples=[[3, 0]],
        gamma=1,
        max_sweeps=2000,
    )
    assert (results.status == "diverged").all()


def test_a_bounded_oscillation_is_not_growth():
    times = np.arange(600)[None]
    sizes = np.array([50 + 40 * np.sin(times[0] * f) for f in (0.1, 0.5, 2.0)])
    times, reach = times.repeat(3, 0), np.ones(3)
    assert not growth.diverges(times, sizes, reach, reach < 0).any()
    assert growth.diverges(times, sizes * 1.01**times, reach, reach < 0).all()


def test_another_solution_at_gamma_1_is_not_called_converged():
    lake = from_gymnasium("FrozenLake-v1")
    results = plan({"init_range": [[0, 100], [0, 0]]}, problem=lake, gamma=1.0)
    assert results.status.values.ravel().tolist() == ["spurious", "converged"]
    assert results.converged.values.ravel().tolist() == [False, True]
    assert results.state_values[1, 0, 0] == pytest.approx(14 / 17, abs=1e-6)
    assert jd.summary(results)[["spurious", "unsettled"]].sum().tolist() == [1, 0]
