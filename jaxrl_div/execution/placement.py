"""Where a study runs, and which share of it."""

import re
from typing import Any, NamedTuple

import numpy as np
from pydantic import ByteSize, TypeAdapter

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners import schedules
from jaxrl_div.study_spec.study import MAX_RUNS

DEVICES = ("cpu", "gpu", "tpu")


class Placement(NamedTuple):
    device: str | None = None
    schedule: str | None = None
    memory: int | None = None  # bytes
    shard: tuple[int, int] = (1, 1)
    client: Any = None  # of Dask, or its scheduler's address
    workers: int | None = None  # local worker processes, if the user has chosen

    @property
    def may_be_local_workers(self) -> bool:
        return self.client is None and {self.device, self.schedule} <= {None, "cpu"}

    def share(self, runs: int) -> np.ndarray:
        """Shard I of N has runs I, I + N and so on, counted from 1."""
        index, count = self.shard
        return np.arange(1, runs + 1) % count == index % count


def parse(
    device: str | None,
    schedule: str | None,
    memory: Any,
    shard: Any,
    client: Any,
    workers: Any = None,
) -> Placement:
    if device is not None and device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    side_by_side = schedules.side_by_side(schedule, "cpu")
    if client is not None:
        if side_by_side or device not in (None, "cpu"):
            raise StudyError(
                "Dask workers run on their CPUs. For accelerators on several machines, "
                "use --shard (in Python, shard=)."
            )
        device = "cpu"
    if workers is not None:
        if not re.fullmatch(r"\s*0*[1-9]\d{0,3}\s*", str(workers)):
            raise StudyError(
                f"workers takes a whole number from 1 to 9,999, not {workers!r}."
            )
        if side_by_side or device not in (None, "cpu") or client is not None:
            raise StudyError(
                "workers counts this machine's CPU processes, so it does not go with "
                "an accelerator, the accelerator schedule or a Dask cluster."
            )
        workers, schedule = int(workers), "cpu"
    return Placement(device, schedule, _bytes(memory), _shard(shard), client, workers)


def _bytes(size: Any) -> int | None:
    if size is None:
        return None
    # Checked whole, since pydantic reads only the start: 1,5GB would be one byte.
    text = str(int(size) if isinstance(size, float) and size.is_integer() else size)
    parts = re.fullmatch(r"(?i)\s*(\d{1,20}(?:\.\d+)?)\s*([kmgt]i?)?b?\s*", text)
    if parts and float(parts[1]):
        return int(
            TypeAdapter(ByteSize).validate_python(f"{parts[1]}{parts[2] or ''}b")
        )
    raise StudyError(f"memory takes a size such as 8GB, 512MiB or 1.5G, not {size!r}.")


def _shard(shard: Any) -> tuple[int, int]:
    if shard is None:
        return 1, 1
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    parts = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not parts or not max(int(parts[1]), 1) <= int(parts[2]) <= MAX_RUNS:
        raise StudyError(
            "shard takes I/N, such as 3/8, with I from 1 to N and N at most "
            f"{MAX_RUNS:,}, not {shard!r}."
        )
    # 0 stands for N, so that an array numbered from 0 covers the study too.
    return int(parts[1]) or int(parts[2]), int(parts[2])
