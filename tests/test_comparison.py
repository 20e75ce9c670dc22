"""Interquartile means, and comparisons of two labels whose runs are paired by seed."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats

import jaxrl_div as jd
from jaxrl_div.analysis import statistics
from jaxrl_div.report import panels


def made_up_results(first, second, name="episode_return"):
    values = np.array([[first, second]] * 2)
    dims = "env", "steps_setting", "seed"
    coords = {"env": ["x", "y"], "steps_setting": [10, 20], "seed": range(len(first))}
    finished = dims, np.ones(values.shape, bool)
    return xr.Dataset({name: (dims, values), "finished": finished}, coords)


def test_the_interquartile_mean_ignores_both_tails():
    estimate = statistics.iqm_estimate(np.array([-1e9, 0, 1, 2, 3, 6, 7, 1e9]))
    assert estimate.value == 3


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_the_interquartile_mean_drops_a_whole_number_of_values_at_each_end(values):
    cut = len(values) // 4
    middle = sorted(values)[cut : len(values) - cut]
    assert statistics.iqm(np.array(values)) == pytest.approx(np.mean(middle), abs=1e-6)


@pytest.mark.parametrize("estimate", [statistics.iqm_estimate, statistics.median])
def test_an_infinite_run_is_trimmed_but_an_unknown_one_is_not(estimate):
    assert estimate(np.array([1, 2, 3, 4, np.inf])).value == 3
    assert np.isnan(estimate(np.array([1, 2, 3, 4, np.nan]))).all()
    assert np.isnan(estimate(np.array([]))).all()


def test_the_interval_of_the_interquartile_mean_covers_the_truth():
    samples = np.random.default_rng(0).normal(size=(100, 25))
    covered = [low < 0 < high for _, low, high in map(statistics.iqm_estimate, samples)]
    assert 88 <= sum(covered) <= 99


def test_pairing_finds_a_small_gap_among_seeds_that_differ_widely():
    seeds = 100.0 * np.arange(8)
    table = jd.compare(made_up_results(seeds + [1, 3] * 4, seeds), "steps", 10, 20)
    assert table.index.tolist() == ["x", "y"]
    row = table.loc["x"]
    assert (row["pairs"], row["first"], row["second"]) == (8, 352, 350)
    assert row["difference"] == row["iqm_difference"] == 2
    assert 1 < row["difference_low"] < 2 < row["difference_high"] < 3
    assert row["improvement"] == 36 / 64  # each beats its own seed and those below


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, np.inf])] * 2), min_size=1))
def test_the_probability_of_improvement_is_mann_and_whitney_s(pairs):
    first, second = np.array(pairs, float).T
    expected = stats.mannwhitneyu(first, second).statistic / len(pairs) ** 2
    assert statistics.improvement(first, second).value == pytest.approx(expected)


def test_verdicts_that_all_agree_keep_an_interval():
    results = made_up_results([True] * 10, [False] * 10, "diverged")
    row = jd.compare(results, "steps", 10, 20, "diverged").loc["x"]
    width = 1.96**2 / (10 + 1.96**2)  # of Wilson's interval at 0 of 10
    assert row["difference"] == row["difference_high"] == 1
    assert row["difference_low"] == pytest.approx(1 - 2**0.5 * width, abs=1e-4)


def test_the_interval_of_a_difference_of_rates_covers_the_truth():
    rng = np.random.default_rng(0)
    shared, own = rng.random((300, 15)), rng.random((2, 300, 15))
    first, second = np.where(rng.random((300, 15)) < 0.7, shared, own) < [
        [[0.6]],
        [[0.4]],
    ]
    found = map(statistics.rate_difference, first, second)
    assert 0.92 <= np.mean([low < 0.2 < high for _, low, high in found]) <= 0.995


def test_a_pair_with_no_measure_is_left_out():
    row = jd.compare(made_up_results([1, np.nan, 5], [0, 7, 2]), "steps", 10, 20).loc[
        "y"
    ]
    assert (row["pairs"], row["difference"]) == (2, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("step", 10, 20), "unknown axis"),
        (("steps", 10, 30), "unknown steps_setting label 30"),
        (("steps", 10, 10), "two different labels"),
        (("steps", 10, 20, "return"), "Did you mean 'episode_return'"),
    ],
)
def test_a_bad_comparison_is_refused_with_its_cause(arguments, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.compare(made_up_results([1], [2]), *arguments)


def test_rates_are_drawn_with_their_intervals_and_written_on_the_map():
    results = made_up_results([True] * 4, [True, *[False] * 3], "diverged")
    bars = jd.plot.sensitivity(results.sel(env="x"), "diverged").collections[0]
    wilson = stats.binomtest(1, 4).proportion_ci(method="wilson")
    np.testing.assert_allclose(bars.get_segments()[1][:, 1], wilson)
    written = [text.get_text() for text in jd.plot.heatmap(results).texts]
    assert written == ["100%", "25%"] * 2
    pyplot.close("all")


def test_the_interval_of_a_mean_difference_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).normal(size=(2, 6))
    row = jd.compare(made_up_results(first, second), "steps", 10, 20).loc["x"]
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "estimate", [statistics.mean, statistics.iqm_estimate, statistics.median]
)
def test_intervals_of_six_seeds_cover_the_truth(estimate):
    samples = np.random.default_rng(0).normal(size=(600, 6))
    assert (
        0.925
        <= np.mean([low < 0 < high for _, low, high in map(estimate, samples)])
        <= 0.985
    )


def test_labels_from_logspace_are_found_and_shown_as_people_write_them():
    results = made_up_results([3, 4], [1, 1]).rename(steps_setting="rate")
    results["rate"] = [9.999999999999999e-06, 10 ** (-5 + 3 / 7)]
    assert jd.compare(results, "rate", 1e-5, 2.6827e-5).loc["x", "difference"] == 2.5
    legend = [series.label for series in panels.arrange(results, "rate")[0].series]
    assert legend == ["rate=1e-05", "rate=2.6827e-05"]
