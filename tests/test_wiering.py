"""The six linear studies, against an independent float64 NumPy implementation."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import jaxrl_div as jd
from jaxrl_div import api

pytestmark = pytest.mark.slow
HOLDS, FAILS = "holds", "fails"
BAIRD = "baird", "raw", [0, 1], "uniform", 0.99


@cache
def study(name):
    """Run a built-in study once, on a smaller grid where the whole one is slow."""
    built_in = api.find_study(name)
    if name == "exploration-divergence":
        labels = {"gamma": [0.6, 0.75, 0.9], "epsilon_end": [0.8, 0.9, 1.0]}
        built_in = replace(built_in, grid=built_in.grid | labels)
    if name == "counterexamples":  # with one seed, one worker compiles each program
        built_in = replace(built_in, seeds=1)
    if name == "averaging-control":
        built_in = replace(built_in, seeds=6, grid=built_in.grid | {"gamma": [0.99]})
    return jd.run(built_in, progress=False)


def close(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-4)


def run(kind, grid, seeds, **settings):
    return jd.run(jd.Study(kind=kind, settings=settings, grid=grid, seeds=seeds))


def sweeps_to(runs, distance):
    """Return the sweep at which each run first comes this close to its limit."""
    return runs.curve_sweeps.isel(time=(runs.curve_distance < distance).argmax("time"))


@pytest.mark.parametrize(
    ("gamma", "standard", "averaging"),
    [
        (0, 0, 0),
        (0.05, 0.412787, 0.268207),
        (0.25, 3.615716, 2.328100),
        (0.5, 19.228134, 12.186747),
        (0.75, 149.366437, 94.899698),
        (0.8, 263.905646, 171.574690),
        (0.9, 1208.011171, 967.891125),
        (0.95, 3394.792895, 5265.490417),
        (1, 0, 1098646.636363),
    ],
)
def test_figure_1a_has_the_reference_errors(gamma, standard, averaging):
    runs = study("cmac-maze").sel(gamma=gamma)
    assert (runs.status == "converged").all()
    assert runs.value_error.values.T.tolist() == [close([standard, averaging])] * 4


def test_averaging_is_better_from_0_05_to_0_9_exactly():
    errors = study("cmac-maze").value_error.round(6)
    better = errors.sel(update="averaging") < errors.sel(update="standard")
    assert better.values.T.tolist() == [[False] + [True] * 18 + [False] * 2] * 4


def test_figure_1b_has_the_reference_convergence():
    runs = study("cmac-maze")
    standard, averaging = (runs.sel(gamma=1, update=u) for u in runs["update"].values)
    np.testing.assert_allclose(np.diff(standard.weights[:, 1:51, 3]), -2, atol=1e-4)
    np.testing.assert_allclose(averaging.sweeps, 10_000, rtol=0.03)
    np.testing.assert_allclose(sweeps_to(standard, 1), 960, rtol=0.08)
    np.testing.assert_allclose(sweeps_to(averaging, 1), 6700, rtol=0.03)
    # About 170, which depends on the first weights.
    assert ((standard.distance_rises > 110) & (standard.distance_rises < 230)).all()
    assert (averaging.largest_distance_rises == 0).all()
    # It rises on sweep 1, and from some first weights on sweep 2 as well.
    early = (averaging.curve_distance[:, :3].diff("time") > 0).sum("time")
    assert (averaging.distance_rises == early).all()
    assert (averaging.curve_distance[:, 1] > averaging.curve_distance[:, 0]).all()
    np.testing.assert_allclose(sweeps_to(runs.sel(gamma=0.8), 0.01), 75, atol=1.5)


def test_large_initial_weights_diverge_only_without_averaging():
    runs = study("cmac-init")
    assert (runs.status.sel(update="averaging") == "converged").all()
    assert runs.status[0].values.T.tolist() == [["converged"] * 2 + ["diverged"]] * 10
    np.testing.assert_allclose(np.exp(runs.growth[0, 2]), 1.0004, atol=2e-5)
    assert not runs.nonfinite.any()


def test_divergence_begins_between_initial_scales_of_2000_and_3000():
    """The sweeps of 1,300 and 2,800 are those at a tolerance of 1e-7."""
    grid = {"init_range": [[0, scale] for scale in (100, 1000, 2000, 3000)]}
    maze = {"problem": "empty-maze", "features": "slices", "gamma": 1}
    runs = run("planning", grid, 4, **maze, tolerance=1e-7, max_sweeps=20_000)
    assert runs.status.values.T.tolist() == [["converged"] * 3 + ["diverged"]] * 4
    np.testing.assert_allclose(runs.sweeps[:2].median("seed"), [1300, 2800], rtol=0.06)


@pytest.mark.parametrize(
    ("gamma", "update", "steps"),
    [
        (0.3, "averaging", 206_290),
        (0.8, "standard", 1_653_800),
        (0.8, "averaging", 282_370),
        (0.9, "standard", 1_418_492),
        (0.9, "averaging", 282_370),
        (1, "standard", 130_050),
        (1, "averaging", 318_432),
    ],
)
def test_figure_2_has_the_reference_greedy_steps(gamma, update, steps):
    runs = study("cmac-walls").sel(gamma=gamma, update=update)
    assert (runs.greedy_steps == steps).all()
    assert -jd.problem("wall-maze").q_star(1).max(1).sum() == 130_050


@pytest.mark.parametrize(
    ("case", "slope", "intercept", "simulated"),
    [
        ("value iteration", 5, -3.5, 1.00),
        ("Q-learning", 0.5, -0.35, 0.10),
        ("SARSA(0)", 0.275, -0.35, -0.07),
        ("TD(0)", 2.75, -3.5, -1.03),
        ("Monte Carlo", 0, -3.5, -3.52),
        ("averaging value iteration", 5, -6, -1.51),
        ("averaging Q-learning", 0.5, -0.6, -0.15),
    ],
)
def test_growth_through_exploration_follows_its_closed_form(
    case, slope, intercept, simulated
):
    runs = study("exploration-divergence").sel(case=case, epsilon_end=1)
    noise = 0.01 if "Q-" in case or "SARSA" in case else 0.06
    np.testing.assert_allclose(
        runs.growth.mean("seed") / 0.01, slope * runs.gamma + intercept, atol=noise
    )
    # From θ = 1 to the end, which includes SARSA's first rise.
    overall = np.log(runs.weights.sel(gamma=0.9).max(["feature", "action"])) / 20
    assert overall.mean() == pytest.approx(simulated, abs=noise)


def test_the_critical_gamma_rises_with_the_step_size():
    """Growth is linear in log(1 + α(0.5γ − 0.25)), so two discounts locate its zero."""
    example = {"problem": "exploration-example", "features": "raw", "init_weights": [1]}
    example |= {"behaviour_policy": "uniform", "episodes": 2000}
    grid = {"learning_rate": [0.1, 0.5], "gamma": [0.7, 0.8]}
    runs = run("linear", grid, 200, **example, algorithm="value-iteration")
    for alpha, critical_gamma in ((0.1, 0.7118), (0.5, 0.7871)):
        logs = np.log(runs.weights.sel(learning_rate=alpha)).mean("seed").values.ravel()
        assert np.interp(0, logs, [0.7, 0.8]) == pytest.approx(
            critical_gamma, abs=1.5e-3
        )

    runs = run("linear", {}, 10, **example, algorithm="sarsa", gamma=0.9)
    overall = np.log(runs.weights.max(["feature", "action"])) / 200
    assert overall.mean() == pytest.approx(-0.10, abs=0.005)


@pytest.mark.parametrize("algorithm", ["value-iteration", "q-learning"])
def test_the_predicted_critical_gamma_is_0_7(algorithm):
    analysis = jd.stability(
        "exploration-example",
        "raw",
        np.eye(10)[9],
        algorithm=algorithm,
        behaviour_policy="uniform",
    )
    assert analysis.critical_gamma == close(0.7)


def test_bairds_example_ends_at_the_reference_weights_and_errors():
    runs = study("counterexamples").sel(expected=True, seed=1)
    weights = runs.weights.sel(case="Baird, semi-gradient").values.ravel()
    assert weights == close([114.433716] * 6 + [6.850030, 335.001209])
    assert runs.rms_error.sel(case="Baird, TDC").item() == close(1.93546)
    assert runs.rms_error.sel(case="Baird, residual gradient").item() == close(1.93501)


def test_bairds_example_has_the_reference_spectral_radii():
    analysis = jd.stability(*BAIRD, 0.01)
    assert (analysis.verdict, round(analysis.spectral_radius, 7)) == (
        "unstable",
        1.0023925,
    )
    # The critical eigenvalues are imaginary, so a finite step lowers the critical γ.
    assert jd.stability(*BAIRD, 1e-6).critical_gamma == close(0.8824)
    assert 0.882 < analysis.critical_gamma < 15 / 17
    analysis = jd.stability(*BAIRD, 0.005, algorithm="tdc", correction_rate=0.05)
    assert (analysis.verdict, round(analysis.spectral_radius, 8)) == (
        "stable",
        0.99999988,
    )
    analysis = jd.stability(*BAIRD, 0.01, algorithm="residual-gradient")
    assert (analysis.verdict, round(analysis.spectral_radius, 8)) == (
        "stable",
        0.99999976,
    )
    stable = [
        period
        for period in range(1, 120)
        if jd.stability(
            *BAIRD, 0.01, target_network=True, target_period=period
        ).spectral_radius
        < 1
    ]
    assert stable == list(range(77, 120))


def test_tsitsiklis_and_van_roys_example_follows_its_closed_form():
    grid = {"problem_params": [{"termination": 0.1}, {"termination": 0.5}]}
    example = {"problem": "tsitsiklis-van-roy", "features": "raw", "init_weights": [1]}
    runs = run("planning", grid, 1, **example, gamma=0.9, max_sweeps=100, tolerance=0)
    np.testing.assert_allclose(runs.weights.squeeze(), [2.218468, 0.72**100], rtol=1e-6)
    assert runs.status[0] == "diverged"


@pytest.mark.parametrize(
    ("name", "verdicts", "figures"),
    [
        (
            "cmac-maze",
            [HOLDS] * 4 + [FAILS, HOLDS, FAILS],
            "error_maps figure_1a figure_1b",
        ),
        ("cmac-init", [HOLDS] * 3, "initial_scales"),
        ("cmac-walls", [HOLDS, FAILS, FAILS], "figure_2 policies"),
        ("exploration-divergence", [HOLDS] * 5 + [FAILS], "curves_max_q growth_map"),
        ("counterexamples", [HOLDS] * 4 + [FAILS], "baird tvr"),
        (
            "averaging-control",
            ["holds in part"] * 2,
            "curves_episode_return episode_return mean_return",
        ),
    ],
)
def test_the_report_gives_each_claim_its_verdict(name, verdicts, figures, tmp_path):
    _, judged = api.write_report(study(name), tmp_path)
    found = [claim.verdict for claim in judged.claims]
    assert found[: len(verdicts)] == verdicts
    assert (tmp_path / "report.html").read_text("utf-8").count(
        ">fails<"
    ) >= found.count(FAILS)
    assert sorted(path.stem for path in tmp_path.glob("figures/*")) == figures.split()


@pytest.mark.parametrize(
    "name", ["cmac-maze", "exploration-divergence", "counterexamples"]
)
def test_a_part_of_a_study_is_reported_without_claiming_the_rest(name, tmp_path):
    results = study(name)
    part = results.isel({axis: [0] for axis in results["finished"].dims})
    _, judged = api.write_report(part, tmp_path)
    assert not {claim.verdict for claim in judged.claims[1:]} & {HOLDS, FAILS}
