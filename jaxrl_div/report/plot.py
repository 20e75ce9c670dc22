"""Figures of any study's results: `scatter`, `violin` and `curves`.

Each takes `by`, the axis or axes that become colours; the others become panels. With
`ax`, a sequence of Axes takes the panels, and one Axes takes every series at once.
Each returns the Axes it drew in: one, or an array of them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrl_div.errors import unknown
from jaxrl_div.report import drawing, panels

By = str | Sequence[str] | None


def scatter(
    results: xr.Dataset, y: str = "discounted_return", *, by: By = None, ax: Any = None
) -> Axes | np.ndarray:
    """Each run's return against its max|Q|, with the bound."""
    if y not in drawing.RETURN_NAMES:
        raise unknown("return", y, drawing.RETURN_NAMES)
    return _plot(partial(drawing.scatter, y=y), results, by, ax)


def violin(results: xr.Dataset, *, by: By = None, ax: Any = None) -> Axes | np.ndarray:
    """The spread of max|Q| over seeds, on a log axis, with the bound."""
    return _plot(drawing.violin, results, by, ax)


def curves(
    results: xr.Dataset,
    y: str = "max_q",
    *,
    smooth: float | None = None,
    by: By = None,
    ax: Any = None,
) -> Axes | np.ndarray:
    """The median of `y` over seeds through training, with a band for the middle half.

    Time is in episodes if that was the budget's unit, and otherwise in steps. Each
    run is first averaged over the trailing share `smooth` of its length: by default
    0.02 for returns, and 0 for max|Q|.
    """
    if y not in drawing.NAMES:
        raise unknown("curve", y, drawing.NAMES)
    return _plot(partial(drawing.curves, y=y, smooth=smooth), results, by, ax)


def _plot(
    draw: Callable[..., drawing.Keys], results: xr.Dataset, by: By, ax: Any
) -> Axes | np.ndarray:
    arranged, axes = panels.place(results, by, ax)
    drawing.fill(draw, arranged, axes, own_figure=ax is None)
    return axes[0] if len(axes) == 1 else np.array(axes)
