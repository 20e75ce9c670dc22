"""How much memory there is, and what a process takes before it holds any run."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from rich.filesize import decimal

from jaxrl_div.errors import StudyError

# Measured by benchmarks/scale.py.
PARENT_BYTES = 500_000_000  # with JAX, xarray and matplotlib loaded
WORKER_BYTES = 490_000_000  # with its libraries loaded and a few programs compiled
GYMNAX_BYTES = 70_000_000  # of those
EXHAUSTED = re.compile("RESOURCE_EXHAUSTED|out of memory|bad_alloc", re.IGNORECASE)
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def free() -> int:
    """What this process may still take, on the machine and within its container."""
    return max(min([psutil.virtual_memory().available, *_left_in_cgroups()]), 0)


def free_here() -> int:
    """Return what this process alone may still take, which `ulimit -v` limits too."""
    mapped = psutil.Process().memory_info().vms
    return max(min(free(), _address_space() - mapped), 0)


def of_a_worker() -> int:
    """For a study that has been planned, and has so loaded the libraries it needs."""
    return WORKER_BYTES - GYMNAX_BYTES * ("gymnax" not in sys.modules)


def for_workers(limit: int | None) -> int:
    """What the workers may take between them."""
    return free() if limit is None else min(free(), limit - PARENT_BYTES)


def for_one_run() -> int:
    """What is free once a worker has started, which it may have done already."""
    left = min(free(), _address_space())
    return max(left - WORKER_BYTES, left // 8)


def check(subject: str, needed: int, left: int, limit: int | None, advice: str) -> None:
    for most, whose in ((limit, "is allowed"), (left, "is free")):
        if most is not None and needed > most:
            raise StudyError(
                f"{subject} {decimal(needed)} of memory, and {decimal(most)} {whose}. "
                + advice
            )


@contextmanager
def explaining_exhaustion(advice: str) -> Iterator[None]:
    """Raise one kind of `MemoryError`, wherever in training the memory ran out."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # XLA raises a RuntimeError, and only its text tells the cause.
        if not isinstance(error, MemoryError) and not EXHAUSTED.search(str(error)):
            raise
        detail = str(error).partition("\n")[0].rstrip(". ") or "an allocation failed"
        raise MemoryError(
            f"the memory ran out during training ({detail}). {advice} With --memory "
            "(in Python, memory=), fewer runs train at once."
        ) from None


def _address_space() -> int:
    """Return the limit of `ulimit -v`. Each worker has that much to itself."""
    if not hasattr(psutil, "RLIMIT_AS"):  # Windows and macOS enforce no such limit.
        return sys.maxsize
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return sys.maxsize if limit == psutil.RLIM_INFINITY else limit


def _left_in_cgroups() -> Iterator[int]:
    """Under each limit on this process. Docker's is at the root, and SLURM's between.

    Cached files do not count as used, since they make way.
    """
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controller, name in (line.split(":", 2) for line in lines):
        if controller == "memory":  # version 1
            limit, used = "memory.limit_in_bytes", ("total_rss", "total_shmem")
        elif not controller:
            limit, used = "memory.max", ("anon", "shmem")
        else:
            continue
        own = Path(name.lstrip("/"))
        for group in (CGROUPS / controller / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # not mounted here, or "max"
                words = (group / "memory.stat").read_text().split()
                stats = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                most = int((group / limit).read_text())
                yield most - sum(stats.get(key, 0) for key in used)
