"""The devices that a study will use, and how many runs they have room for."""

import jax

from jaxrl_div.errors import StudyError
from jaxrl_div.execution import memory
from jaxrl_div.execution.executors import dask
from jaxrl_div.execution.placement import Placement
from jaxrl_div.learners import schedules


def find(placement: Placement, *, x64: bool) -> tuple[tuple[jax.Device, ...], bool]:
    """Return all local devices of one kind, and whether a group is one `vmap` on them.

    A TPU has no native float64, so a learner with `x64` runs there only if asked to.
    """
    device = placement.device
    try:
        found = jax.local_devices(backend=device)
    except RuntimeError:
        if device in (None, "cpu"):
            raise
        extra = "cuda" if device == "gpu" else device
        raise StudyError(
            f"JAX finds no {device} device. It needs the hardware, and the package "
            f"installed with its `{extra}` extra."
        ) from None
    if x64 and device is None and found[0].platform == "tpu":
        found = jax.local_devices(backend="cpu")
    side_by_side = schedules.side_by_side(placement.schedule, found[0].platform)
    if not side_by_side and found[0].platform != "cpu":
        if device is not None:
            raise StudyError(f"the cpu schedule cannot run on the {device} device.")
        found = jax.local_devices(backend="cpu")
    return tuple(found), side_by_side


def free_bytes(
    placement: Placement, devices: tuple[jax.Device, ...], side_by_side: bool
) -> int:
    """For the runs of one worker, or of one device."""
    if placement.client:
        return dask.for_one_run(placement.client)
    if not side_by_side:
        return memory.for_one_run()
    stats = [device.memory_stats() or {} for device in devices]
    if devices[0].platform == "cpu" or not all("bytes_limit" in s for s in stats):
        return memory.free_here() // len(devices)
    return min(s["bytes_limit"] - s["bytes_in_use"] for s in stats)


def wave(run_bytes: int, room: int, devices: int) -> int:
    """The most runs in one batch.

    Half of each device is left for XLA's own arrays, and for a narrower copy. A
    checkpoint passes through the host, so the wave must fit there too.
    """
    on_host = memory.free_here() // 2 // run_bytes // devices
    return devices * max(min(room // 2 // run_bytes, on_host), 1)
