"""Baird's counterexample, and Tsitsiklis and Van Roy's, with the cures."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from jaxrl_div.report import charts, gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import (
    Claim,
    Finding,
    Publication,
    holds_if,
    narrow,
    select,
)
from jaxrl_div.report.published import predictions
from jaxrl_div.report.tables import figure

AGREE = "Expected runs, sampled runs and the spectral radius ρ must all agree."


def _behaves(case: str, diverges: bool, results: xr.Dataset) -> Finding:
    exact, sampled = (select(results, expected=e, case=case) for e in (True, False))
    settings = predictions.settings_of(results, case)
    found = predictions.predict(settings, settings.target, settings.behaviour)
    measured = np.append(exact["diverged"], sampled["diverged"])
    error, count = float(exact["rms_error"][0]), int(sampled["diverged"].sum())
    text = (
        f"{case}: ρ = {found.spectral_radius:.8f}; expected updates end with an RMS "
        f"error of {figure(error)}; {count} of {sampled.sizes['seed']} sampled runs "
        "diverged"
    )
    predicted = found.verdict == "unstable"
    return Finding(
        text, holds_if(predicted == diverges and (measured == diverges).all())
    )


def _grows_as_derived(results: xr.Dataset) -> Finding:
    weight = select(results, expected=True, case="TvR, least squares")["weights"]
    measured, derived = float(weight[0, 0, 0]), (0.9 * (6 - 4 * 0.1) / 5) ** 100
    text = f"after 100 sweeps w = {measured:.6f}, against {derived:.6f}"
    return Finding(text, holds_if(np.isclose(measured, derived, rtol=1e-9)))


def _stays_far(results: xr.Dataset) -> Finding:
    error = float(select(results, expected=True, case="Baird, TDC")["rms_error"][0])
    return Finding(f"the RMS error is {error:.5f}", holds_if(1.8 < error < 2))


def _curves(problem: str, results: xr.Dataset) -> Iterator[Captioned]:
    cases = [case for case in results["case"].values if case.startswith(problem)]
    chart = charts.curves(narrow(results, case=cases), "rms_error", "case")
    caption = (
        f"{problem}: the error of expected and of sampled updates, {gallery.BANDS}"
    )
    yield Captioned(problem.lower(), chart, caption)


PUBLICATION = Publication(
    "R. Sutton and A. Barto, “Reinforcement Learning: An Introduction”, second "
    "edition, chapter 11. TvR is Tsitsiklis and Van Roy's example. The last claim is "
    "our hypothesis, and not the book's.",
    [
        Claim(
            "Semi-gradient TD diverges on Baird's example.",
            AGREE,
            [partial(_behaves, "Baird, semi-gradient", True)],
        ),
        Claim(
            "Even a least-squares fit diverges on TvR, by γ(6 − 4ε)/5 a sweep.",
            AGREE,
            [partial(_behaves, "TvR, least squares", True), _grows_as_derived],
        ),
        Claim(
            "TDC and residual gradient are stable.",
            AGREE,
            [
                partial(_behaves, f"{problem}, {cure}", False)
                for problem in ("Baird", "TvR")
                for cure in ("TDC", "residual gradient")
            ],
        ),
        Claim(
            "After 1,000 sweeps on Baird's example, TDC's error is still almost 2.",
            "From 1.8 to 2.",
            [_stays_far],
        ),
        Claim(
            "A target network makes semi-gradient TD stable.",
            AGREE,
            [
                partial(_behaves, f"{problem}, target every {period}", False)
                for problem, period in (("Baird", 10), ("Baird", 500), ("TvR", 500))
            ],
        ),
    ],
    [partial(_curves, "Baird"), partial(_curves, "TvR")],
)
