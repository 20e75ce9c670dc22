"""The claims of `counterexamples`: two classic cases of divergence, and their cures."""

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
    select_cell,
    select_labels,
)
from jaxrl_div.report.published import predictions
from jaxrl_div.report.tables import format_significant

AGREEMENT_RULE = (
    "The runs with expected updates, the runs with sampled updates, and the spectral "
    "radius ρ of the expected update must all agree with the claim."
)


def _agrees(case: str, results: xr.Dataset, *, diverges: bool) -> Finding:
    """Check that the prediction and every run of a case agree with `diverges`."""
    expected, sampled = (
        select_cell(results, expected=e, case=case) for e in (True, False)
    )
    settings = predictions.case_settings(results, case)
    prediction = predictions.predict(settings, settings.target, settings.behaviour)
    measured = np.append(expected["diverged"], sampled["diverged"])
    error, count = float(expected["rms_error"][0]), int(sampled["diverged"].sum())
    text = (
        f"{case}: ρ = {prediction.spectral_radius:.8f}. Expected updates end with an "
        f"RMS error of {format_significant(error)}, and {count} of "
        f"{sampled.sizes['seed']} sampled runs diverged."
    )
    predicted = prediction.verdict == "unstable"
    return Finding(
        text, holds_if(predicted == diverges and (measured == diverges).all())
    )


def _grows_as_derived(results: xr.Dataset) -> Finding:
    """Check the weight against (γ(6 − 4ε)/5)¹⁰⁰, with γ = 0.9 and ε = 0.1."""
    weight = select_cell(results, expected=True, case="TvR, least squares")["weights"]
    measured, derived = float(weight[0, 0, 0]), (0.9 * (6 - 4 * 0.1) / 5) ** 100
    text = f"After 100 sweeps, w = {measured:.6f}. The formula gives {derived:.6f}."
    return Finding(text, holds_if(np.isclose(measured, derived, rtol=1e-9)))


def _error_stays_high(results: xr.Dataset) -> Finding:
    error = float(
        select_cell(results, expected=True, case="Baird, TDC")["rms_error"][0]
    )
    return Finding(f"The RMS error is {error:.5f}.", holds_if(1.8 < error < 2))


def _curves(problem: str, results: xr.Dataset) -> Iterator[Captioned]:
    cases = [case for case in results["case"].values if case.startswith(problem)]
    chart = charts.curves(select_labels(results, case=cases), "rms_error", "case")
    caption = (
        f"The curves show the error of expected and of sampled updates on {problem} "
        + gallery.BANDS
    )
    yield Captioned(problem.lower(), chart, caption)


PUBLICATION = Publication(
    "R. Sutton and A. Barto, “Reinforcement Learning: An Introduction”, second "
    "edition, chapter 11. TvR is Tsitsiklis and Van Roy's example. The last claim is "
    "our hypothesis, and not the book's.",
    [
        Claim(
            "Semi-gradient TD diverges on Baird's example.",
            AGREEMENT_RULE,
            [partial(_agrees, "Baird, semi-gradient", diverges=True)],
        ),
        Claim(
            "Even a least-squares fit diverges on TvR, by a factor of γ(6 − 4ε)/5 in "
            "each sweep.",
            AGREEMENT_RULE,
            [partial(_agrees, "TvR, least squares", diverges=True), _grows_as_derived],
        ),
        Claim(
            "TDC and residual gradient are stable.",
            AGREEMENT_RULE,
            [
                partial(_agrees, f"{problem}, {cure}", diverges=False)
                for problem in ("Baird", "TvR")
                for cure in ("TDC", "residual gradient")
            ],
        ),
        Claim(
            "After 1,000 sweeps on Baird's example, TDC's error is still almost 2.",
            "The RMS error must lie between 1.8 and 2.",
            [_error_stays_high],
        ),
        Claim(
            "A target network makes semi-gradient TD stable.",
            AGREEMENT_RULE,
            [
                partial(_agrees, f"{problem}, target every {period}", diverges=False)
                for problem, period in (("Baird", 10), ("Baird", 500), ("TvR", 500))
            ],
        ),
    ],
    [partial(_curves, "Baird"), partial(_curves, "TvR")],
)
