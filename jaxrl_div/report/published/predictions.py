"""Predicting with `jd.stability` whether a cell of a built-in study diverges."""

from functools import lru_cache
from typing import Any

import xarray as xr

from jaxrl_div.analysis.stability import Stability, stability
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.study import Study

# The linear learner's settings that `stability` takes under the same names.
SHARED_SETTINGS = (
    *("problem", "features", "feature_params", "algorithm", "update", "gamma"),
    *("learning_rate", "correction_rate", "sampling"),
    *("target_network", "target_period"),
)


def case_settings(results: xr.Dataset, case: str) -> Any:
    """Return the settings of the first cell that has this label on the axis `case`."""
    cells = _parse_study(results.attrs["study"]).by_labels()
    return next(cell for labels, cell in cells.items() if ("case", case) in labels)


def predict(settings: Any, policy: Any, behaviour: Any) -> Stability:
    """Return the stability of a cell's update, under a target and behaviour policy."""
    shared = {name: getattr(settings, name) for name in SHARED_SETTINGS}
    return stability(**shared, policy=policy, behaviour_policy=behaviour)


@lru_cache(1)
def _parse_study(text: str) -> Study:
    return files.loads(text)
