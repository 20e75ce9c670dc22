"""The rule for DQN's `diverged` in results of formats 1 and 2.

Those runs never measured a sample of their buffer, so today's rule cannot judge them.
Their unfinished runs and shards hold no verdicts, and get these when they are read.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

MARGIN = 0.1  # of the bound


def applies(measured: Mapping[Any, Any]) -> bool:
    """Whether these DQN runs lack the measurements that today's rule needs."""
    return "outside_share" not in measured


def verdicts(
    measured: Mapping[str, Any], gamma: np.ndarray, scale: np.ndarray
) -> dict[str, np.ndarray]:
    """Test the most extreme Q against [least reward, greatest reward]/(1 − γ).

    `scale` is the size of the largest reward, and at least 1. Values are compared as
    rewards, so that γ = 1 needs no division.
    """
    least, most = (
        np.asarray(measured[f"reward_{end}"], float) for end in ("min", "max")
    )

    def outside(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            below = low * (1 - gamma) < least - MARGIN * scale
            above = high * (1 - gamma) > most + MARGIN * scale
        return np.asarray(measured["nonfinite"]) | below | above

    def ends(*names: str) -> list[np.ndarray]:
        return [np.asarray(measured[name], float) for name in names]

    lows, highs = ends("curve_q_min", "curve_q_max")
    return {
        "diverged": outside(*ends("q_min", "q_max")),
        "ever_diverged": outside(np.fmin.reduce(lows, -1), np.fmax.reduce(highs, -1)),
    }
