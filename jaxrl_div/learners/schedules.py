"""The names of the schedules, which say how the runs of a group share the hardware."""

from jaxrl_div.errors import unknown_name

SCHEDULES = ("cpu", "accelerator")


def is_vectorized(schedule: str | None, platform: str) -> bool:
    """Return whether a schedule trains all the runs of a group under one `vmap`.

    Args:
        schedule: One of SCHEDULES. With None, runs are vectorised except on a CPU.
        platform: JAX's name for the kind of device, such as "gpu".
    """
    if schedule is None:
        return platform != "cpu"
    if schedule not in SCHEDULES:
        raise unknown_name("schedule", schedule, SCHEDULES)
    return schedule == "accelerator"
