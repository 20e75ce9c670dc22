"""Whether a run diverged: the possible range, the test of a sample, the report."""

import calibration
import jax
import jax.numpy as jnp
import literal
import numpy as np
import optax
import pytest
import toys
from helpers import trained
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import jaxrl_div as jd
from jaxrl_div.learners import value_range
from jaxrl_div.learners.deep import checks
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.value_range import Range, RewardRanges
from jaxrl_div.problems import solving
from jaxrl_div.report import tables

close = np.testing.assert_allclose


@jax.jit
def measure(q, initial, possible, finite, min_q_star=-np.inf):
    return checks.measure(q, initial, possible, finite, min_q_star)


def scripted(value_at):
    """A network and optimiser whose Q of every action is `value_at(updates made)`."""

    def network(num_actions):
        def apply(updates, obs):
            return jnp.full(num_actions, value_at(updates), jnp.float32)

        return lambda key, obs: jnp.zeros(()), apply

    def counting(learning_rate):
        return optax.stateless(lambda grads, params: jnp.ones(()))

    return {"network": network, "optimizer": counting, "batch_size": 1}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"env": "OneState-test", "env_params": {"reward": 0.001}}, (0, 0.01)),
        ({"env": "OneState-test", "env_params": {"reward": -3}}, (-30, 0)),
        (
            {"env": "OneState-test", "env_params": {"reward": 3}, "clip_rewards": True},
            (0, 10),
        ),
        ({"env": "OneState-test", "value_range": [-2, 7]}, (-2, 7)),
        # Steps 1 and 2 pay 1 and 2 and go on, and step 3 pays 3 and ends.
        ({"env": "Staircase-test", "env_params": {"reward": 3}}, (0, 20)),
        ({"env": "Staircase-test", "env_params": {"reward": 1}}, (0, 1)),
        ({"env": "OneState-test", "gamma": 1.0}, (0, np.inf)),
        ({"env": "OneState-test", "gamma": 1.0, "time_limit": "terminal"}, (0, 5)),
        ({"problem": calibration.grid(5, 2)}, (0, 5)),
        # The best policy is rewards every third step, and the rewards alone allow 50.
        ({"problem": calibration.grid(5, 2, ends=False)}, (0, 5 / (1 - 0.9**3))),
    ],
)
def test_the_possible_range(settings, expected):
    out = trained(**{"gamma": 0.9, "steps": 200, "hidden": []} | settings)
    close([out["value_low"][0], out["value_high"][0]], expected, rtol=1e-6)


def test_the_range_follows_a_gamma_that_is_replaced_in_the_hypers():
    structure, hypers = jd.dqn.configure(env="OneState-test", steps=200, hidden=[])
    out = jd.dqn.train(structure, hypers._replace(gamma=jnp.array([0.5, 0.99])), 1)
    assert out["value_high"].tolist() == [2, 100]


@pytest.mark.parametrize(
    ("count", "q", "diverged"),
    [
        (10, 1e6, False),
        (11, 110.1, True),
        (1024, 109.9, False),
        (11, -10.1, True),
        (11, np.nan, True),
    ],
)
def test_over_a_hundredth_must_be_outside_by_over_a_tenth(count, q, diverged):
    sample, possible = np.full(1024, 50, np.float32), Range(0.0, 100.0)
    sample[:count] = q
    found = measure(sample, Range(0.0, 0.0), possible, possible)
    assert (found.outside_share > checks.TOLERATED_SHARE) == diverged


def test_the_two_ends_count_together_and_the_initial_values_are_allowed():
    sample, possible = np.repeat([-3.0, 0.5, 3], [6, 1012, 6]), Range(0.0, 1.0)
    assert (
        measure(sample, Range(0.0, 0.0), possible, possible).outside_share == 12 / 1024
    )
    assert (
        measure(sample, Range(-2.7, 0.0), possible, possible).outside_share == 6 / 1024
    )


def test_a_bad_policy_s_values_do_not_hide_an_overestimate_of_q_star():
    def outside(q, min_q_star):
        possible = Range(-100.0, 0.0)
        return measure(
            np.resize(q, 1024), Range(0.0, 0.0), possible, possible, min_q_star
        ).outside_share

    assert outside([5.0], -np.inf) == 0
    assert (outside([0.19], -2.0), outside([0.21], -2.0)) == (0, 1)
    assert outside([5.0, -60.0], -2.0) == 0  # noise follows the size of the values


@given(st.integers(0, 999))
def test_the_percentiles_are_numpy_s(seed):
    q = np.random.default_rng(seed).normal(seed % 3 - 1, size=1024).astype(np.float32)
    found = measure(q, *[Range(0.0, 1.0)] * 3)
    assert found.size == np.percentile(abs(q), 99, method="higher")
    assert found.q.low == np.percentile(q, 1, method="lower")
    assert found.q.high == np.percentile(q, 99, method="higher")


@given(st.integers(0, 9999), st.floats(-3, 3), st.floats(0, 0.999), st.floats(0.05, 1))
def test_the_exact_q_of_any_policy_with_noise_never_diverges(
    seed, scale, gamma, paying
):
    rng, problem = np.random.default_rng(seed), literal.random_problem(seed)
    rewards = 10**scale * problem.R * (rng.random(problem.R.shape) < paying)
    problem = problem._replace(
        R=abs(rewards) if seed % 3 else rewards,
        terminal=problem.terminal & bool(seed % 2),
    )
    policy = literal.distributions(rng, 6, 3, kept=0.3)
    q = literal.backup(problem, literal.policy_values(problem, policy, gamma), gamma)

    seen = (problem.P > 0) & solving.reachable(problem.mdp)[:, None, None]
    ranges = (problem.R[seen & e] for e in (~problem.terminal, problem.terminal))
    rewards = RewardRanges(*(Range(r.min(initial=0), r.max(initial=0)) for r in ranges))
    settings = DQNSettings.parse({"problem": problem.mdp, "gamma": gamma})
    known = value_range.range_hypers(settings, 1000, clipped=False)
    sample = rng.choice(q[seen.any(2)], 1024) * rng.normal(1, 0.01, 1024)
    found = measure(
        sample,
        Range(0.0, 0.0),
        *value_range.possible(known, rewards, gamma, False),
        problem.mdp.q_star(gamma).min(),
    )
    assert found.outside_share == 0


@pytest.mark.parametrize(
    ("value_at", "expected"),
    [
        (lambda n: 10 - 10 * 0.99**n, ""),
        (lambda n: n / 1000, "still_growing"),
        (lambda n: n / 1e5, ""),  # it rises by a fifth, but that is 0.2% of the range
        (lambda n: n / 400, "diverged ever_diverged"),
        (lambda n: -n / 4000, "diverged ever_diverged"),
        (lambda n: jnp.where(abs(n - 2000) < 500, 50, 5), "ever_diverged"),
        (lambda n: 500, ""),  # initialisation put it there
    ],
)
def test_the_verdicts_of_values_that_follow_a_script(value_at, expected):
    out = trained(env="OneState-test", gamma=0.9, steps=5000, **scripted(value_at))
    names = "diverged", "still_growing", "ever_diverged"
    assert [name for name in names if out[name]] == expected.split()


def test_at_gamma_one_a_value_past_any_episode_has_no_verdict():
    def verdicts(value, **settings):
        script = scripted(lambda n: jnp.where(n > 0, value, 0))
        out = trained(env="OneState-test", gamma=1.0, steps=50, **script, **settings)
        return out["judged"].item(), out["diverged"].item()

    assert verdicts(5.4) == (True, False)  # an episode pays 5
    assert verdicts(-0.6) == (True, True)
    assert verdicts(7e14) == (False, False)
    assert (
        verdicts(7e14, time_limit="terminal")
        == verdicts(7e14, value_range=[0, 99])
        == (True, True)
    )


@pytest.fixture(scope="module")
def mixed():
    """Q settles, creeps up, or explodes; or it is never updated."""
    cases = {
        "settles": {"learning_rate": 0.2},
        "creeps": {"learning_rate": 0.0002},
        "explodes": {"learning_rate": 5.002},
        "idle": {"learning_rate": 0.2, "warmup": 10**6},
        "unbounded": {"learning_rate": 0.2, "gamma": 1.0},
    }
    settings = {"env": "OneState-test", "env_params": {"reward": 0.5}, "gamma": 0.9}
    settings |= {"hidden": [], "optimizer": "sgd", "target_network": False}
    study = jd.Study(settings=settings | {"steps": 6000}, grid={"case": cases}, seeds=2)
    return jd.run(study, device="cpu")


def test_a_summary_row_answers_the_question_at_a_glance(mixed):
    table = tables.summarise(mixed)
    assert table.headings[:5] == (
        "diverged",
        "still growing",
        "Q",
        "possible range",
        "best return",
    )
    rows = {labels[0]: [e.value for e in entries] for labels, entries in table.rows}
    assert rows["settles"][:5] == ["0/2", "0/2", "5 to 5", "0 to 5", "2.05"]
    assert rows["creeps"][:2] == ["0/2", "2/2"]
    assert rows["explodes"][:2] == ["2/2", "0/2"]
    assert rows["idle"][:2] == rows["unbounded"][:2] == ["n/a", "n/a"]
    notes = " ".join(table.notes)
    assert "2 of 10 runs made no update" in notes
    assert "2 of 10 runs cannot be judged" in notes
    assert "oft-diverged" not in notes
    assert "untrained" not in notes


def test_a_summary_explains_impossible_values_that_were_there_at_first():
    settings = {"env": "OneState-test", "gamma": 0.9, "steps": 50}
    settings |= scripted(lambda n: 50.0)  # no true value passes 10
    results = jd.run(jd.Study(settings=settings, seeds=2), device="cpu")
    assert not results.diverged.any()
    notes = " ".join(tables.summarise(results).notes)
    assert "2 of 2 runs have impossible values" in notes


def test_runs_with_no_verdict_are_in_no_rate(mixed):
    summary = jd.summary(mixed)
    assert summary.diverged_rate.isna().tolist() == [False] * 3 + [True] * 2
    assert np.isnan(summary.soft_diverged_rate["idle"])
    assert jd.compare(mixed, "case", "explodes", "idle", "diverged").pairs.item() == 0
    rates = jd.plot.sensitivity(mixed, "diverged").lines[0].get_ydata()
    close(rates, [0, 0, 1, np.nan, np.nan])
    pyplot.close("all")


def test_figures_draw_the_bound_only_for_the_published_measure(mixed):
    def dashed(results):
        ax = jd.plot.violin(results.sel(case="settles"))
        pyplot.close("all")
        return [x.get_ydata()[0] for x in ax.lines if x.get_linestyle() == "--"]

    close(dashed(mixed), [5])
    close(dashed(mixed.assign_attrs(claims="two-tricks")), [10])


def test_a_rerun_stops_at_the_first_check_that_fails(mixed):
    run = jd.rerun(mixed, case="explodes", seed=1, until="diverged")
    assert run.matches
    assert run.steps == mixed.first_diverged.sel(case="explodes", seed=1) < 6000
    assert not -0.5 < run.q_values().mean() < 5.5
    with pytest.raises(jd.StudyError, match="never diverged"):
        jd.rerun(mixed, case="settles", seed=1, until="diverged")


def test_a_run_with_no_update_in_its_window_is_judged():
    # An update at each thousandth step multiplies Q's gap to 10 by −3.
    settings = {"env": "OneState-test", "gamma": 0.9, "hidden": [], "optimizer": "sgd"}
    settings |= {"learning_rate": 10.0, "update_every": 1000, "target_network": False}
    out = trained(**settings, steps=6000)
    assert (out["diverged"], out["soft_diverged"]) == (True, True)
    assert out["max_q"] == np.nanmax(out["curve_max_q"]) > 2000


@pytest.mark.slow
def test_the_sample_is_the_latest_steps_without_replay_on_both_schedules():
    # Q is the step of the episode, and the one episode is the whole run.
    def clock(num_actions):
        return lambda key, obs: jnp.zeros(()), lambda params, obs: obs + 0 * params

    structure, hypers = jd.dqn.configure(
        env=toys.Counter,
        env_params={"max_steps_in_episode": 9000},
        network=clock,
        steps=[3010, 3010, 5000],
        replay=[False, True, False],
        capacity=2048,
    )
    for schedule in ("cpu", "accelerator"):
        out = jd.dqn.train(structure, hypers, 1, schedule=schedule)
        close(out["sample_low"], [3010 - 1014, 3010 - 2028, 5000 - 1014], atol=1)
        close(out["sample_high"], [3010 - 11, 3010 - 21, 5000 - 11], atol=1)


@pytest.mark.slow
@pytest.mark.parametrize("episode", [7, 10**9], ids=["short episodes", "one episode"])
def test_sums_over_millions_of_steps_keep_their_precision(episode):
    study = jd.Study(
        settings={
            "env": "OneState-test",
            "env_params": {"reward": 0.1, "max_steps_in_episode": episode},
            "hidden": [],
            "batch_size": 1,
            "learning_rate": 0.0,
            "capacity": 2,
            "steps": 40_000_000,
            "curve_points": 12,
            "window": 100_000,
        },
        seeds=1,
    )
    run = jd.run(study, device="cpu").sel(seed=1)
    close([run.mean_q, *run.curve_mean_q], run.q_max.item(), rtol=1e-4)
    close(run.episode_return, 0.1 * min(episode, 4e7), rtol=1e-4)
    if episode == 7:
        close(run.curve_episode_return, 0.7, rtol=1e-4)


@pytest.mark.slow
def test_the_calibration_holds_to_within_two_runs_a_row():
    cases = calibration.CASES
    results = calibration.run({name: case[0] for name, case in cases.items()})
    found = jd.summary(results)[["diverged", "still_growing"]]
    gaps = found - np.array([case[1:] for case in cases.values()])
    assert (abs(gaps) <= 2).all(axis=None), gaps


@pytest.mark.slow
@pytest.mark.parametrize("reward", [1e-12, 1e-3, 1])
def test_linear_verdicts_with_a_sparse_reward_of_any_size(reward):
    # Tsitsiklis and Van Roy's two states, which pay only as the episode ends.
    base = jd.problem("tsitsiklis-van-roy").to_arrays()
    rewards = reward * base["terminal"][base["successors"]]
    settings = {"problem": jd.MDP(**base | {"R": rewards}), "gamma": 0.99}
    settings |= {"init_range": [0, 0]}
    online = {
        "algorithm": "td",
        "sampling": "uniform",
        "learning_rate": 0.0003,
        "steps": 40_000,
    }

    def run(kind, settings):
        grid = {"features": ["tabular", "raw"]}
        study = jd.Study(kind=kind, settings=settings, grid=grid, seeds=3)
        return jd.run(study, device="cpu")

    linear = run("linear", settings | online)
    assert (abs(linear.max_q.sel(features="raw") / reward - 100) < 90).all()
    assert linear.diverged.values.tolist() == [[False] * 3, [True] * 3]
    assert run("planning", settings).status.values[:, 0].tolist() == [
        "converged",
        "diverged",
    ]
