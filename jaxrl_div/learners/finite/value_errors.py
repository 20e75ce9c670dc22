"""The error of learned values against the true ones, on a finite MDP.

The functions take NumPy or JAX arrays, and compute with that library. So learners can
trace them, and `jd.stability` stays in float64 without loading JAX.
"""

from typing import Any

import numpy as np


def errors(mask: np.ndarray, values: Any, true_values: Any) -> dict[str, Any]:
    """Return Σ|V − true V| and the RMS error of V [S], over the states in the mask."""
    xp = values.__array_namespace__()
    return {
        "value_error": abs(xp.where(mask, values - true_values, 0)).sum(),
        "rms_error": rms_error(mask, values, true_values),
    }


def rms_error(mask: np.ndarray, values: Any, true_values: Any) -> Any:
    """Return the RMS error of V [S] or Q [S, A], over the states in the mask [S]."""
    xp = values.__array_namespace__()
    counted = mask if values.ndim == 1 else mask[:, None]
    squares = xp.square(xp.where(counted, values - true_values, 0))
    by_state = squares if values.ndim == 1 else squares.mean(1)
    return xp.sqrt(by_state.sum() / mask.sum())
