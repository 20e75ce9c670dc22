"""Learning curves over seeds."""

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.analysis.cells import by_run

HUGE = 1e300  # stands in for infinity, which interpolation would turn into NaN


def quartiles(
    results: xr.Dataset, name: str, unit: str, smooth: float
) -> tuple[np.ndarray, ...]:
    """Time in `unit`, then the three quartiles of a curve over the runs.

    Each run is first averaged over the trailing share `smooth` of its points.
    A point at which no episode ended repeats the return before it. A run that turned
    non-finite counts as infinite in max|Q| from there on: to drop it would make the
    survivors look typical. It has no further returns.
    """
    reached = by_run(results, "curve_steps") > 0
    values = pd.DataFrame(by_run(results, f"curve_{name}"), dtype=float).ffill(axis=1)
    window = max(round(smooth * reached.sum(1).max(initial=0)), 1)
    if window > 1:
        values = values.T.rolling(window, min_periods=1).mean().T
    stopped = by_run(results, "nonfinite")[:, None] & (name == "max_q")
    values = values.where(reached, np.where(stopped & ~reached, HUGE, np.nan))

    times = pd.DataFrame(by_run(results, f"curve_{unit}")).where(reached)
    # Runs share their times in the budget's own unit, except where one stopped early.
    shared = (by_run(results, "in_episodes") == (unit == "episodes")).all()
    time = (times.max() if shared else times.median()).to_numpy()
    bands = values.quantile([0.25, 0.5, 0.75]).to_numpy()
    known = ~np.isnan(time)
    return time[known], *np.where(bands > 1e100, np.nan, bands)[:, known]
