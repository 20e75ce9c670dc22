"""The built-in study lands where an independent implementation does."""

import os

import pytest
from scipy.stats import binom

import jaxrl_div as jd

pytestmark = pytest.mark.slow
# From 75 seeds of an independent JAX implementation of the protocol: the central 99.9%
# of resampled sets of 25 seeds, widened a little.
# (environment, agent): soft-diverged of 25, median max|Q|, median discounted return
RANGES = {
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
FULL = os.environ.get("JAXRL_DIV_FULL_STUDY")
SHORT_SEEDS = 9


@pytest.fixture(scope="module")
def short():
    return jd.run(jd.study("two-tricks", seeds=SHORT_SEEDS))


@pytest.mark.parametrize(("env", "agent"), RANGES)
def test_the_first_seeds_are_consistent_with_the_ranges(short, env, agent):
    """The ranges hold for medians of 25, so fewer seeds get a sign test instead.

    If the true median is in its range, all nine runs lie on one side of that range
    with a probability below 2⁻⁹.
    """
    runs = short.sel(env=env, agent=agent)
    (fewest, most), *medians = RANGES[env, agent]
    least = binom.ppf(0.001, SHORT_SEEDS, fewest / 25) if fewest else 0
    assert least <= runs.soft_diverged.sum() <= most
    assert (runs.episodes == 700).all()
    for name, (low, high) in zip(("max_q", "discounted_return"), medians, strict=True):
        assert runs[name].max() >= low, name
        assert runs[name].min() <= high, name


@pytest.mark.skipif(not FULL, reason="set JAXRL_DIV_FULL_STUDY to a results folder")
@pytest.mark.parametrize(("env", "agent"), RANGES)
def test_the_full_study_lands_in_the_ranges(env, agent):
    row = jd.summary(jd.load(FULL).sel(env=env, agent=agent)).iloc[0]
    assert row.runs == 25
    names = "soft_diverged", "max_q", "discounted_return"
    for name, (low, high) in zip(names, RANGES[env, agent], strict=True):
        assert low <= row[name] <= high, name


def test_cartpole_with_both_tricks_has_not_diverged(short):
    runs = short.sel(env="CartPole-v1", agent="both")
    assert (runs.q_min < -10).any(), "one badly fitted transition is no divergence"
    assert not runs.diverged.any()
    assert short.diverged.sel(env="CartPole-v1", agent="memory").all()
