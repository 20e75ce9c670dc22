"""Integer arithmetic that works on Python numbers, NumPy arrays and JAX arrays."""

from typing import Any


def ceil_div(numerator: Any, denominator: Any) -> Any:
    """Return ⌈numerator / denominator⌉ for integers, with no rounding error."""
    return -(-numerator // denominator)
