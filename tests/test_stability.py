"""`jd.stability` against simulation and closed forms."""

import literal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import from_gymnasium

import jaxrl_div as jd

ALGORITHMS = "td", "tdc", "residual-gradient", "sarsa"


def simulate(problem, settings, state_probs, theta, doublings):
    """The literal expected update is affine, so squaring it takes 2^doublings steps.

    Returns where it ends, and the largest size of an eigenvalue other than 1.
    """

    def update(x):
        learner = literal.Learner(
            problem, settings, x[: theta.size].reshape(theta.shape)
        )
        learner.w = x[theta.size :].reshape(theta.shape)
        for t in range(1, 1 + settings.get("target_period", 1)):
            learner.apply(learner.expected_change(state_probs), t)
        return np.append(learner.theta, learner.w)

    size = 2 * theta.size
    offset = update(np.zeros(size))
    step = np.eye(size + 1)
    step[:size] = np.column_stack([*(update(e) - offset for e in np.eye(size)), offset])
    eigenvalues = np.linalg.eigvals(step)
    with np.errstate(all="ignore"):
        for _ in range(doublings):
            step = step @ step
        end = step @ np.concatenate([theta.ravel(), 0 * theta.ravel(), [1]])
    radius = abs(eigenvalues[abs(eigenvalues - 1) > 1e-10]).max()
    return end[: theta.size].reshape(theta.shape), radius


def test_stability_agrees_with_simulation_on_random_problems():
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        problem = literal.random_problem(seed, 4, 2, 2, kept=0.4, signed=seed % 3 > 0)
        if seed % 2:  # a third feature that depends on the others
            problem = problem._replace(
                phi=np.column_stack([problem.phi, problem.phi.sum(1)])
            )
        behaviour, target = literal.distributions(rng, 2, 4, 2)
        state_probs = np.append(rng.dirichlet([0.5] * 3) * 0.97 + 0.01, 0)
        settings = {
            "algorithm": ALGORITHMS[seed // 6 % 4],
            "gamma": 0.99,
            "learning_rate": rng.choice([0.3, 8.0]),
            "correction_rate": 0.2,
            "behaviour_policy": behaviour,
        }
        action_values = settings["algorithm"] == "sarsa"
        if settings["algorithm"] in ("td", "sarsa"):
            settings |= {
                "target_network": True,
                "target_period": rng.integers(1, 4).item(),
            }
            if not seed % 3:
                settings |= {"update": "averaging"}
        theta = rng.normal(size=(problem.phi.shape[1], 1 + action_values))
        policy = behaviour if action_values else target
        analysis = jd.stability(
            problem.mdp,
            problem.phi,
            policy,
            state_probs,
            init_weights=theta,
            normalise=False,
            **settings,
        )
        end, radius = simulate(
            problem, settings | {"target_policy": policy}, state_probs, theta, 32
        )
        period = settings.get("target_period", 1)
        assert analysis.spectral_radius**period == pytest.approx(radius), seed
        verdicts.append(analysis.verdict)
        if analysis.verdict == "unstable":
            assert not abs(end).max() < 1e6, seed
        else:
            np.testing.assert_allclose(
                analysis.weights.reshape(end.shape), end, 1e-4, 1e-4, err_msg=seed
            )
    assert min(verdicts.count("stable"), verdicts.count("unstable")) >= 10


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["td", "monte-carlo"])
def test_sampled_runs_settle_at_the_fixed_point(algorithm):
    problem = literal.random_problem(8, features=3)
    behaviour, target = literal.distributions(np.random.default_rng(0), 2, 6, 3)
    shared = {"problem": problem.mdp, "features": problem.phi, "algorithm": algorithm}
    shared |= {"gamma": 0.8, "learning_rate": 0.001, "behaviour_policy": behaviour}
    analysis = jd.stability(policy=target, **shared)
    settings = shared | {"target_policy": target, "steps": 300_000}
    runs = jd.run(jd.Study(kind="linear", settings=settings, seeds=32), progress=False)
    assert analysis.verdict == "stable"
    weights = runs["weights"][..., 0]
    four_errors = 4 * weights.std("seed") / np.sqrt(32)
    assert (abs(weights.mean("seed") - analysis.weights) < four_errors).all()
    assert (four_errors < 0.1).all()
    assert runs.rms_error.mean() == pytest.approx(analysis.rms_error, abs=0.02)


@given(st.integers(0, 999), st.floats(0, 0.99))
def test_on_policy_td_is_stable_and_tabular_td_is_exact(seed, gamma):
    problem = literal.random_problem(seed, signed=True)
    policy = literal.distributions(np.random.default_rng(seed), 6, 3)
    small_steps = {"gamma": gamma, "learning_rate": 1e-4}
    on_policy = jd.stability(problem.mdp, problem.phi, policy, **small_steps)
    assert on_policy.verdict == "stable"
    analysis = jd.stability(problem.mdp, policy=policy, sampling="uniform", gamma=gamma)
    np.testing.assert_allclose(
        analysis.values, literal.policy_values(problem, policy, gamma), atol=1e-9
    )
    assert analysis.value_error < 1e-8
    assert analysis.critical_gamma is None


def test_radius_and_critical_gamma_follow_a_closed_form():
    """w moves by α(2.8γ − 2.5) w on average."""
    example = "tsitsiklis-van-roy", "raw", "uniform", "uniform"
    assert jd.stability(*example, 0.5, 0.1).spectral_radius == pytest.approx(0.89)
    assert jd.stability(*example, 0.5, 1e-18).critical_gamma == pytest.approx(2.5 / 2.8)
    assert jd.stability(*example, 0.5, 2.0).spectral_radius == pytest.approx(1.2)
    assert jd.stability(*example, 0.5, 2.0).critical_gamma == 0


def test_a_drift_is_marginal_and_has_no_fixed_point():
    analysis = jd.stability(
        jd.maze("G..."), np.ones((4, 1)), sampling=[0, 0, 0, 1], gamma=1
    )
    assert (analysis.verdict, analysis.spectral_radius) == ("marginal", 1)
    assert np.isnan(analysis.weights).all()


def test_crowded_normalised_kernels_can_diverge():
    """One kernel is 0.5 and 1 on the two states, and twenty others share the rest."""
    shared = {
        "problem": "exploration-example",
        "features": "locally-weighted",
        "feature_params": {"centres": [[1]] + [[-0.29]] * 20, "width": 0.25},
        "algorithm": "value-iteration",
        "gamma": 1,
        "learning_rate": 0.01,
        "behaviour_policy": "uniform",
        "init_weights": [1] + [0] * 20,
    }
    assert jd.stability(policy=np.eye(10)[9], **shared).verdict == "unstable"
    runs = jd.run(
        jd.Study(kind="linear", settings=shared | {"episodes": 2000}, seeds=3)
    )
    assert runs.diverged.all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"problem": "bard"}, "Did you mean 'baird'"),
        ({"features": "slice"}, "Did you mean 'slices'"),
        ({"features": np.ones((3, 2))}, "3 rows, and the problem has 7 states"),
        ({"policy": [0.2, 0.2]}, "sum to 0.4"),
        ({"policy": "best"}, "uniform, optimal"),
        ({"gamma": 1.5}, "gamma = 1.5"),
        ({"learning_rate": 0}, "above 0"),
        ({"steps": 5}, "unknown setting 'steps'"),
        ({"features": -np.ones((7, 1)), "update": "averaging"}, "feature 0 of state 0"),
        ({"problem": "empty-maze", "algorithm": "q-learning"}, "10,404 weights"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.stability(**{"problem": "baird"} | given)


@pytest.mark.parametrize("policy", ["uniform", "optimal"])
def test_errors_leave_out_the_cliff_that_no_episode_stands_on(policy):
    analysis = jd.stability(from_gymnasium("CliffWalking-v1"), policy=policy)
    assert analysis.rms_error == pytest.approx(0, abs=1e-6)
