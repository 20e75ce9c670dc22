"""What `jd.stability` says about a cell of a built-in study."""

from functools import lru_cache
from typing import Any

import xarray as xr

from jaxrl_div.analysis.stability import Stability, stability
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.study import Study

SHARED = (
    *("problem", "features", "feature_params", "algorithm", "update", "gamma"),
    *("learning_rate", "correction_rate", "sampling"),
    *("target_network", "target_period"),
)


def settings_of(results: xr.Dataset, case: str) -> Any:
    """Of the first cell with this label on the axis `case`."""
    cells = _study(results.attrs["study"]).by_labels()
    return next(cell for labels, cell in cells.items() if ("case", case) in labels)


def predict(settings: Any, policy: Any, behaviour: Any) -> Stability:
    shared = {name: getattr(settings, name) for name in SHARED}
    return stability(**shared, policy=policy, behaviour_policy=behaviour)


@lru_cache(1)
def _study(text: str) -> Study:
    return files.loads(text)
