"""Intervals, the summary table, and the quartiles of curves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_div as jd
from jaxrl_div.analysis import curves, statistics


@given(st.integers(1, 500), st.floats(0, 1))
def test_a_rate_has_wilsons_interval(runs, share):
    count, z = round(share * runs), 1.959963984540054
    centre = (count + z**2 / 2) / (runs + z**2)
    half = z * np.sqrt(count * (runs - count) / runs + z**2 / 4) / (runs + z**2)
    expected = count / runs, centre - half, centre + half
    assert statistics.rate(count, runs) == pytest.approx(expected, abs=1e-9)


def test_a_median_has_the_binomial_interval_and_none_for_one_seed():
    # A resample's median is at most the k-th of 25 values with a binomial probability,
    # which passes 2.5% at k = 8 or 9, and 97.5% at 17 or 18.
    value, low, high = statistics.median(np.arange(1.0, 26))
    assert value == 13
    assert low in (8, 9)
    assert high in (17, 18)
    assert np.isnan(statistics.median(np.array([1.0]))[1:]).all()


def test_differences_are_paired():
    first = np.random.default_rng(0).normal(0, 100, 25)
    assert statistics.difference(np.median, first + 1, first) == pytest.approx(
        (1, 1, 1)
    )


def test_the_summary_has_each_cells_medians_rates_and_ratios(stored, awkward_labels):
    results = stored[2]
    table = jd.summary(results)
    assert table.index.names == ["gamma", "steps_setting", "rate"]
    for name in ("max_q", "episode_return", "discounted_return"):
        expected = np.median(results[name], axis=-1).ravel()
        np.testing.assert_allclose(table[name], expected, rtol=1e-6)
    broken = table.loc[(0.9, 400, awkward_labels[-1])]
    assert (broken.runs, broken.diverged, broken.soft_diverged_rate) == (3, 3, 1)
    assert broken.diverged_rate_low == pytest.approx(0.4385, abs=1e-4)
    assert broken.max_q_over_bound == np.inf
    untrained = table.loc[(0.9, 400, awkward_labels[0])]
    assert untrained.max_q_over_bound == pytest.approx(untrained.max_q / 10)
    assert table.loc[1.0].max_q_over_bound.isna().all()


def test_the_summary_of_one_selected_run_has_one_row(stored):
    results = stored[2].isel(gamma=0, steps_setting=1, rate=2, seed=1)
    [row] = jd.summary(results).itertuples()
    assert (row.runs, row.episode_return) == (1, results.episode_return.item())


def test_curves_do_not_flatter_by_dropping_runs_that_blew_up(stored):
    runs = stored[2].isel(gamma=0, steps_setting=0, rate=[2, 5])
    time, low, median, _ = curves.quartiles(runs, "max_q", "steps", smooth=0)
    survivors = runs.curve_max_q.isel(rate=0, time=399)
    assert time.tolist() == list(range(1, 401))
    assert low[-1] == pytest.approx(
        np.quantile([*survivors.values, 9e9, 9e9, 9e9], 0.25)
    )
    assert np.isnan(median[-1])


def test_a_curve_joins_its_measurements_and_draws_no_steps_between_them():
    settings = {"env": "OneState-test", "steps": 200, "hidden": []}
    settings |= {"diagnostics": "norms", "diagnostic_interval": 50}
    study = jd.Study(settings=settings, seeds=1)
    results = jd.run(study, device="cpu", schedule="accelerator")
    time, _, median, _ = curves.quartiles(results, "weight_norm", "steps", smooth=0)
    assert time[np.isfinite(median)].tolist() == [50, 100, 150, 200]
