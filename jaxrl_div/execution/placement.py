"""Check the options that say where a study runs, and which share of it."""

import re
from typing import Any, NamedTuple

import numpy as np
from pydantic import ByteSize, TypeAdapter

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners import schedules
from jaxrl_div.study_spec.study import MAX_RUNS

DEVICES = ("cpu", "gpu", "tpu")


class Placement(NamedTuple):
    """The user's choices of where a study runs. None leaves a choice to the planner.

    Attributes:
        device: One of DEVICES.
        schedule: One of `schedules.SCHEDULES`.
        memory: The most memory to use, in bytes.
        shard: (I, N), to run only the I-th of N shares of the study.
        client: A Dask client, or the address of its scheduler.
        workers: The number of worker processes on this machine.
    """

    device: str | None = None
    schedule: str | None = None
    memory: int | None = None
    shard: tuple[int, int] = (1, 1)
    client: Any = None
    workers: int | None = None

    @property
    def may_use_local_workers(self) -> bool:
        """Whether local workers are possible, as far as is known before JAX loads."""
        return self.client is None and {self.device, self.schedule} <= {None, "cpu"}

    @property
    def is_sharded(self) -> bool:
        """Whether only a share of the study is to be run."""
        return self.shard != (1, 1)

    def in_shard(self, num_runs: int) -> np.ndarray:
        """Return whether each of a study's runs belongs to this shard.

        Shard I of N has the runs I, I + N, I + 2N and so on, counted from 1.
        """
        index, count = self.shard
        return np.arange(1, num_runs + 1) % count == index % count


def parse(
    *,
    device: str | None = None,
    schedule: str | None = None,
    memory: Any = None,
    shard: Any = None,
    client: Any = None,
    workers: Any = None,
) -> Placement:
    """Return the placement that the options of `jd.run` or of the command describe.

    Raises:
        StudyError: If an option is malformed, or contradicts another.
    """
    if device is not None and device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    vectorized = schedules.is_vectorized(schedule, "cpu")
    excludes_workers = vectorized or device not in (None, "cpu")
    if client is not None:
        if excludes_workers:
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
        if excludes_workers or client is not None:
            raise StudyError(
                "workers counts this machine's CPU processes, so it does not go with "
                "an accelerator, the accelerator schedule or a Dask cluster."
            )
        workers, schedule = int(workers), "cpu"
    return Placement(
        device, schedule, _parse_bytes(memory), _parse_shard(shard), client, workers
    )


def _parse_bytes(size: Any) -> int | None:
    if size is None:
        return None
    # pydantic reads only the start of the text, and would take "1,5GB" for one byte.
    text = str(int(size) if isinstance(size, float) and size.is_integer() else size)
    match = re.fullmatch(r"(?i)\s*(\d{1,20}(?:\.\d+)?)\s*([kmgt]i?)?b?\s*", text)
    if match and float(match[1]) > 0:
        number, prefix = match.groups(default="")
        return int(TypeAdapter(ByteSize).validate_python(f"{number}{prefix}b"))
    raise StudyError(f"memory takes a size such as 8GB, 512MiB or 1.5G, not {size!r}.")


def _parse_shard(shard: Any) -> tuple[int, int]:
    if shard is None:
        return 1, 1
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    if match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text):
        index, count = map(int, match.groups())
        if max(index, 1) <= count <= MAX_RUNS:
            # 0 stands for N, so that a job array numbered from 0 covers the study too.
            return index or count, count
    raise StudyError(
        "shard takes I/N, such as 3/8, with I from 1 to N and N at most "
        f"{MAX_RUNS:,}, not {shard!r}."
    )
