"""Choose the executors of a study. A new executor is registered here."""

import jax

from jaxrl_div.errors import StudyError
from jaxrl_div.execution.executors.base import Executor
from jaxrl_div.execution.executors.dask import DaskExecutor
from jaxrl_div.execution.executors.processes import ProcessExecutor
from jaxrl_div.execution.executors.vmap import VmapExecutor
from jaxrl_div.execution.placement import Placement
from jaxrl_div.learners import schedules


def select_executors(
    placement: Placement, *, x64: bool, has_plugins: bool
) -> list[Executor]:
    """Return the executors that a study may use, in order of preference.

    Each group goes to the first one that supports it. The last supports every group.

    Args:
        placement: Where the user asked for the study to run.
        x64: Whether the learner computes in float64.
        has_plugins: Whether the study runs any of the user's code.
    """
    if placement.client:
        return [DaskExecutor(placement.client, has_plugins=has_plugins)]
    devices = _local_devices(placement.device, x64=x64)
    if schedules.is_vectorized(placement.schedule, devices[0].platform):
        return [VmapExecutor(devices)]
    if placement.device not in (None, "cpu"):
        raise StudyError(
            f"the cpu schedule cannot run on the {placement.device} device."
        )
    return [ProcessExecutor(placement.workers, memory_limit=placement.memory)]


def _local_devices(platform: str | None, *, x64: bool) -> tuple[jax.Device, ...]:
    """Return this machine's devices of one platform, which by default is JAX's choice.

    A TPU has no native float64, so a learner with `x64` runs there only if asked to.
    """
    try:
        devices = jax.local_devices(backend=platform)
    except RuntimeError:
        if platform in (None, "cpu"):
            raise
        extra = "cuda" if platform == "gpu" else platform
        raise StudyError(
            f"JAX finds no {platform} device. It needs the hardware, and the package "
            f"installed with its `{extra}` extra."
        ) from None
    if x64 and platform is None and devices[0].platform == "tpu":
        devices = jax.local_devices(backend="cpu")
    return tuple(devices)
