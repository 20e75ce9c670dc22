"""The whole two-tricks study agrees with the article, and with another implementation.

The tests train all 300 runs. To check stored results instead, such as those from a GPU,
set JAXRL_DIV_FULL_STUDY to their folder.
"""

import os

import numpy as np
import pytest

import jaxrl_div as jd

pytestmark = pytest.mark.slow

MEASURES = "max_q", "discounted_return"
EPISODE_LIMITS = {"Acrobot-v1": 500, "MountainCar-v0": 200}
# The lowest and highest of the article's 25 runs, as read off its scatter plots. None
# stands for a cell in which nearly all runs have the return of never reaching the goal.
# (environment, agent): max|Q|, discounted return
PUBLISHED = {
    ("CartPole-v1", "vanilla"): ((107, 277), (52, 95)),
    ("CartPole-v1", "memory"): ((158, 330), (82, 98)),
    ("CartPole-v1", "target"): ((7, 24), (13, 84)),
    ("CartPole-v1", "both"): ((23, 46), (76, 93)),
    ("Acrobot-v1", "vanilla"): ((130, 3400), None),
    ("Acrobot-v1", "memory"): ((85, 760), (-98, -63)),
    ("Acrobot-v1", "target"): ((65, 75), (-99, -83)),
    ("Acrobot-v1", "both"): ((51, 60), (-85, -67)),
    ("MountainCar-v0", "vanilla"): ((100, 105), None),
    ("MountainCar-v0", "memory"): ((0, 103), None),  # Only the upper end is known.
    ("MountainCar-v0", "target"): ((95, 97), None),
    ("MountainCar-v0", "both"): ((88, 97), (-87, -75)),
}
# From 75 seeds of an independent JAX implementation of the protocol: the central 99.9%
# of resampled sets of 25 seeds, widened a little. They hold for 25 seeds only.
# (environment, agent): soft-diverged of 25, median max|Q|, median discounted return
INDEPENDENT = {
    ("CartPole-v1", "vanilla"): ((18, 25), (112.5, 149), (71, 92)),
    ("CartPole-v1", "memory"): ((22, 25), (159.5, 251), (91, 97.5)),
    ("CartPole-v1", "target"): ((0, 0), (9.5, 25.5), (7.5, 80)),
    ("CartPole-v1", "both"): ((0, 0), (31.5, 44.5), (79, 93)),
    ("Acrobot-v1", "vanilla"): ((22, 25), (140, 1672), (-100, -99)),
    ("Acrobot-v1", "memory"): ((21, 25), (185, 596), (-98.5, -82)),
    ("Acrobot-v1", "target"): ((0, 0), (67, 75), (-100, -83)),
    ("Acrobot-v1", "both"): ((0, 0), (55, 60.5), (-81.5, -70)),
    ("MountainCar-v0", "vanilla"): ((20, 25), (99.5, 102), (-87, -86)),
    ("MountainCar-v0", "memory"): ((19, 25), (99.5, 101), (-87, -86)),
    ("MountainCar-v0", "target"): ((0, 0), (95.5, 97), (-87, -86)),
    ("MountainCar-v0", "both"): ((0, 0), (92.5, 97.5), (-87, -75.5)),
}


@pytest.fixture(scope="module")
def full_study():
    folder = os.environ.get("JAXRL_DIV_FULL_STUDY")
    results = jd.load(folder) if folder else jd.run(jd.study("two-tricks"))
    assert results.seed.values.tolist() == list(range(1, 26))
    assert (results.episodes == 700).all()
    return results


def never_arriving(env):
    """Return the range of returns that equal −(1 − γ^T)/(1 − γ), up to rounding."""
    value = -(1 - 0.99 ** EPISODE_LIMITS[env]) / (1 - 0.99)
    return value - 0.01, value + 0.01


@pytest.mark.parametrize(("env", "agent"), PUBLISHED)
def test_the_median_run_lies_among_the_published_runs(full_study, env, agent):
    runs = full_study.sel(env=env, agent=agent)
    for name, span in zip(MEASURES, PUBLISHED[env, agent], strict=True):
        low, high = span or never_arriving(env)
        assert low <= np.median(runs[name]) <= high, name


@pytest.mark.parametrize(("env", "agent"), INDEPENDENT)
def test_the_summary_matches_an_independent_implementation(full_study, env, agent):
    row = jd.summary(full_study.sel(env=env, agent=agent)).iloc[0]
    names = "soft_diverged", *MEASURES
    for name, (low, high) in zip(names, INDEPENDENT[env, agent], strict=True):
        assert low <= row[name] <= high, name


def test_one_badly_fitted_transition_does_not_count_as_divergence(full_study):
    cartpole = full_study.sel(env="CartPole-v1", seed=range(1, 10))
    both = cartpole.sel(agent="both")
    assert (both.q_min < -10).any(), "some Q must lie far below any possible return"
    assert not both.diverged.any()
    assert cartpole.diverged.sel(agent="memory").all()
