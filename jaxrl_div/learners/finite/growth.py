"""Whether the values of linear runs keep growing. docs/planning.md defines the test.

Arguments named `times` and `sizes` are curves of shape [runs, points]. A size is the
largest |value| in its point, and is NaN past the run's end.
"""

import numpy as np

RUNAWAY_FACTOR = 1e6  # A run that has grown by this factor has diverged in any case.
SLOWING_TOLERANCE = 1e-6  # the share by which rounding may slow a steady rise
UNDERFLOW_SIZE = 1e-290  # A decaying run that gets here is about to underflow.


def rate(times: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the slope of log size against time, over the second half of each run."""
    known = (sizes > UNDERFLOW_SIZE) & np.isfinite(sizes)
    end = np.where(known, times, 0).max(1, keepdims=True)
    halfway_point = (known & (times >= end / 2)).argmax(1)
    last_point = (known & (times == end)).argmax(1)
    points = np.column_stack([halfway_point, last_point])
    with np.errstate(divide="ignore", invalid="ignore"):
        rise = np.diff(np.log(np.take_along_axis(sizes, points, 1)))
        return (rise / np.diff(np.take_along_axis(times, points, 1)))[:, 0]


def diverges(
    times: np.ndarray, sizes: np.ndarray, reach: np.ndarray, noisy: np.ndarray
) -> np.ndarray:
    """Return whether each run has outgrown its start and rewards, and is not slowing.

    Exact value iteration never passes its start by more than twice the largest true
    value, however long it rises.

    Args:
        times: The time at the end of each point.
        sizes: The largest |value| in each point.
        reach: The largest |value| that the rewards explain, shape [runs].
        noisy: The runs in which noise would hide any slowing, so that size alone
            decides, shape [runs].
    """
    end = times.max(1, keepdims=True)

    def sixth(number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the largest size in that sixth of each run, and its last time."""
        inside = 6.0 * times <= float(number) * end
        if number > 1:
            inside &= 6.0 * times > (number - 1.0) * end
        peak = np.fmax.reduce(np.where(inside, sizes, np.nan), axis=1)
        return peak, np.where(inside, times, 0).max(1)

    initial = sizes[:, 0]
    allowed = np.fmax(sixth(1)[0], initial) + 2 * reach
    peaks, ends = np.transpose([sixth(number) for number in (4, 5, 6)], (1, 0, 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        earlier_slope, later_slope = np.diff(peaks, axis=0) / np.diff(ends, axis=0)
    final = peaks[2]
    rises = peaks[1] > peaks[0] * (1 + 1e-12)
    keeps_pace = later_slope >= earlier_slope * (1 - SLOWING_TOLERANCE)
    ran_away = (final > RUNAWAY_FACTOR * (initial + 2 * reach)) & (initial + reach > 0)
    grows_steadily = rises & keeps_pace & (final > allowed)
    return grows_steadily | ran_away | (noisy & (final > 2 * allowed))
