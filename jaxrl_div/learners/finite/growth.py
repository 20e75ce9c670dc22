"""Whether the values of linear runs keep growing. docs/planning.md defines the test.

Arguments named `times` and `sizes` are curves of shape [runs, points]. A size is the
largest |value| in its point, and NaN past the run's end.
"""

import numpy as np

FAR = 1e6
SLOWING = 1e-6  # the share by which a steady rise may slow, through rounding
TINY = 1e-290  # a decaying run that gets here is about to underflow


def rate(times: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The slope of log size against time, over the second half of each run."""
    known = (sizes > TINY) & np.isfinite(sizes)
    end = np.where(known, times, 0).max(1, keepdims=True)
    ends = np.column_stack(
        [(known & (times >= end / 2)).argmax(1), (known & (times == end)).argmax(1)]
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        rise = np.diff(np.log(np.take_along_axis(sizes, ends, 1)))
        return (rise / np.diff(np.take_along_axis(times, ends, 1)))[:, 0]


def diverges(
    times: np.ndarray, sizes: np.ndarray, reach: np.ndarray, noisy: np.ndarray
) -> np.ndarray:
    """Whether each run has outgrown its start and its rewards, and is not slowing.

    Exact value iteration never passes its start by more than twice the largest true
    value, however long it rises.

    Args:
        reach: The largest |value| that the rewards explain, shape [runs].
        noisy: The runs in which noise would hide slowing, and size alone decides.
    """
    end = times.max(1, keepdims=True)

    def sixth(number: int) -> tuple[np.ndarray, np.ndarray]:
        """The largest size in that sixth of a run, and the time at its end."""
        inside = 6.0 * times <= float(number) * end
        if number > 1:
            inside &= 6.0 * times > (number - 1.0) * end
        peak = np.fmax.reduce(np.where(inside, sizes, np.nan), axis=1)
        return peak, np.where(inside, times, 0).max(1)

    first = sizes[:, 0]
    allowed = np.fmax(sixth(1)[0], first) + 2 * reach
    peaks, when = np.transpose([sixth(number) for number in (4, 5, 6)], (1, 0, 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        earlier, later = np.diff(peaks, axis=0) / np.diff(when, axis=0)
    rises = peaks[1] > peaks[0] * (1 + 1e-12)
    steady = rises & (later >= earlier * (1 - SLOWING)) & (peaks[2] > allowed)
    far = (peaks[2] > FAR * (first + 2 * reach)) & (first + reach > 0)
    return steady | far | (noisy & (peaks[2] > 2 * allowed))
