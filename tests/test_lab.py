"""The built-in studies of why DQN diverges: their baselines, and their claims."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.store import labelling
from jaxrl_div.study_spec import overrides


def run_baseline(env, seeds, *fixed):
    only = [f"env={env}", "agent=dqn"]
    study = overrides.apply(
        api.find_study("baselines"), seeds=seeds, only=only, fixed=fixed
    )
    return jd.run(study, device="cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "threshold"), [("CartPole-v1", 475), ("Acrobot-v1", -100)]
)
def test_the_baseline_reaches_the_reward_threshold(env, threshold):
    assert run_baseline(env, "3").greedy_return.median() >= threshold


@pytest.mark.slow
def test_a_short_run_on_breakout_beats_chance():
    results = run_baseline("Breakout-MinAtar", "1", "steps=20000", "eval_episodes=50")
    assert results.greedy_return > 2  # a random policy scores under 0.6


def verdicts(name, **made_up):
    """Return the verdicts of a study's claims on made-up results.

    Each keyword is a result: a constant, or a function of the labels and results.
    """
    study = replace(api.find_study(name), seeds=6)
    runs = {"finished": np.ones(study.num_runs, bool)}
    results = labelling.assemble(study, runs | {"episodes": runs["finished"]}, {})
    for result, value in made_up.items():
        found = xr.DataArray(value(results) if callable(value) else value)
        results[result] = found.broadcast_like(results["finished"])
    return [str(claim.verdict) for claim in api.judge_claims(results).claims]


def test_the_target_period_claims_follow_the_results():
    assert verdicts(
        "target-period",
        soft_diverged=lambda r: r.episodes_setting > r.target_period,
        first_crossing=lambda r: 100.0 * r.target_period,
    ) == ["holds", "fails", "holds", "holds"]
    found = verdicts("target-period", soft_diverged=False, first_crossing=5e4)
    assert found == ["holds", "holds", "undecided", "fails"]


def test_the_deadly_triad_claims_follow_the_results():
    assert verdicts(
        "deadly-triad",
        nonfinite=False,
        soft_diverged=lambda r: (
            (r.n_step == 1) & (r.hidden == "[32]")
            | (r.bootstrap == "q-learning") & (r.n_step == 3)
        ),
    ) == ["holds", "holds in part", "holds in part", "holds", "fails", "undecided"]


def test_the_sensitivity_and_cures_claims_follow_the_results():
    assert verdicts(
        "sensitivity",
        soft_diverged=lambda r: (r.learning_rate > 1e-3) & (r.loss != "mse"),
    ) == ["holds", "fails", "undecided", "undecided"]
    found = verdicts("cures", soft_diverged=lambda r: ~r.cure.isin(["double", "huber"]))
    assert found == ["undecided", "holds", "holds", "holds", "undecided", "undecided"]


def test_the_soft_vs_true_claims_follow_the_results():
    assert verdicts(
        "soft-vs-true",
        bound=100.0,
        max_q=lambda r: 2000 * r.learning_rate + (r.agent == "vanilla"),
        soft_diverged=lambda r: (r.max_q > 100) & (r.agent == "vanilla"),
        q_error=lambda r: r.max_q / 10,
        regret=lambda r: 50 * (r.max_q < 100),
    ) == ["holds", "fails", "fails", "fails", "fails"]


def test_the_baselines_claims_follow_the_results():
    assert verdicts(
        "baselines",
        greedy_return=lambda r: xr.DataArray([480, -101, 6], dims="env"),
        episode_return=lambda r: 1 + r.seed / 100,
    ) == ["holds", "fails", "holds"]
