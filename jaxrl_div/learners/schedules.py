"""The two ways to run a group of runs."""

from jaxrl_div.errors import unknown_name

SCHEDULES = ("cpu", "accelerator")


def side_by_side(schedule: str | None, platform: str) -> bool:
    """Whether a group is one `vmap`. By default it is, except on a CPU."""
    if schedule is None:
        return platform != "cpu"
    if schedule not in SCHEDULES:
        raise unknown_name("schedule", schedule, SCHEDULES)
    return schedule == "accelerator"
