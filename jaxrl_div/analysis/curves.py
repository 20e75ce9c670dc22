"""The quartiles of learning curves over seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.analysis.cells import by_run, nonfinite_runs
from jaxrl_div.analysis.declared import finished_runs, learner_spec

HUGE = 1e300  # It stands in for infinity, which interpolation would turn into NaN.
LARGEST_SHOWN = 1e100  # A quartile above this is taken to come from HUGE.


def time_unit(parts: Sequence[xr.Dataset]) -> str:
    """Return the unit of time that suits all of these results of one learner."""
    if "in_episodes" in parts[0] and all(by_run(p, "in_episodes").all() for p in parts):
        return "episodes"
    unit = learner_spec(parts[0]).curves.unit
    return unit if f"curve_{unit}" in parts[0] else "points"


def quartiles(
    results: xr.Dataset, name: str, unit: str, smooth: float
) -> tuple[np.ndarray, ...]:
    """Return the times in `unit`, and then the three quartiles of a curve over runs.

    A run with no measurement at a point, such as one whose episode is still going,
    repeats its last value. A point at which every run would repeat is left out, so that
    a curve joins its measurements and does not draw steps between them.

    A run that turned non-finite counts as infinite in size and error from there on,
    since dropping it would make the survivors look typical. Its other metrics, such as
    returns, are unknown from there on.

    Args:
        results: The runs.
        name: The metric whose curve is wanted.
        unit: What `time_unit` returns.
        smooth: Each run is first averaged over this trailing share of its points.
    """
    spec = learner_spec(results)
    metric, curve = spec.metric(name), by_run(results, f"curve_{name}")

    def times_in(unit: str) -> np.ndarray:
        if f"curve_{unit}" in results:
            return by_run(results, f"curve_{unit}")
        return np.broadcast_to(np.arange(1, curve.shape[1] + 1), curve.shape)

    if spec.curves.reached:
        reached = spec.curves.reached(finished_runs(results))
    else:
        reached = times_in(spec.curves.unit) > 0

    values = pd.DataFrame(curve, dtype=float).ffill(axis=1)
    window = max(round(smooth * reached.sum(1).max(initial=0)), 1)
    if window > 1:
        values = values.T.rolling(window, min_periods=1).mean().T
    values = values.clip(-HUGE, HUGE).where(reached)
    if spec.curves.stops_when_converged:
        values = values.ffill(axis=1)
    after_blow_up = nonfinite_runs(results)[:, None] & ~reached
    is_unbounded = metric.unbounded or metric.is_log
    values = values.mask(after_blow_up, HUGE if is_unbounded else np.nan)

    times = pd.DataFrame(times_in(unit)).where(reached)
    # Runs share their times in the budget's own unit, except where one stopped early.
    is_budget_unit = (
        "in_episodes" not in results
        or (by_run(results, "in_episodes") == (unit == "episodes")).all()
    )
    time = (times.max() if is_budget_unit else times.median()).to_numpy()
    bands = values.quantile([0.25, 0.5, 0.75]).to_numpy()
    bands = np.where(bands > LARGEST_SHOWN, np.nan, bands)
    only_repeats = np.isnan(curve).all(0) & ~np.isnan(bands).all(0)
    kept = ~np.isnan(time) & ~only_repeats
    return time[kept], *bands[:, kept]
