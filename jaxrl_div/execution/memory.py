"""Find out how much memory is free, and explain it when there is too little."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from rich.filesize import decimal

from jaxrl_div.errors import StudyError

# What a process takes before it holds any run, as benchmarks/scale.py measures it.
PARENT_BYTES = 500_000_000  # With JAX, xarray and matplotlib loaded.
WORKER_BYTES = 560_000_000  # With its libraries loaded and a few programs compiled.
GYMNAX_BYTES = 140_000_000  # The part of that which is gymnax and its imports.

OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|out of memory|bad_alloc", re.IGNORECASE)
CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def free() -> int:
    """Return the bytes that are free on the machine, and within any container."""
    return max(min([psutil.virtual_memory().available, *_free_in_cgroups()]), 0)


def free_in_this_process() -> int:
    """Return the bytes that this process may still take, within `ulimit -v` too."""
    mapped = psutil.Process().memory_info().vms
    return max(min(free(), _address_space_limit() - mapped), 0)


def free_in_a_worker() -> int:
    """Return the bytes that one worker can give to its runs.

    The worker may have started already, and then its own size is subtracted twice. So
    an eighth of the free memory always counts.
    """
    available = min(free(), _address_space_limit())
    return max(available - WORKER_BYTES, available // 8)


def free_for_all_workers(limit: int | None) -> int:
    """Return the bytes that the workers may share, under the user's limit if any."""
    return free() if limit is None else min(free(), limit - PARENT_BYTES)


def worker_overhead() -> int:
    """Return the bytes that a worker takes before it holds any run.

    Call it after planning, when this process has loaded the libraries the study needs.
    """
    return WORKER_BYTES if "gymnax" in sys.modules else WORKER_BYTES - GYMNAX_BYTES


def check_fits(
    subject: str, needed: int, *, free: int, limit: int | None = None, advice: str
) -> None:
    """Raise a `StudyError` if `needed` bytes exceed the free memory or the limit.

    The message starts with `subject`, such as "one run needs", and ends with `advice`.
    """
    for available, kind in ((limit, "allowed"), (free, "free")):
        if available is not None and needed > available:
            raise StudyError(
                f"{subject} {decimal(needed)} of memory, and {decimal(available)} is "
                f"{kind}. {advice}"
            )


@contextmanager
def explaining_exhaustion(advice: str) -> Iterator[None]:
    """Raise one kind of `MemoryError`, wherever in training the memory ran out."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # XLA raises a RuntimeError, and only its text tells the cause.
        if not isinstance(error, MemoryError) and not OUT_OF_MEMORY.search(str(error)):
            raise
        detail = str(error).partition("\n")[0].rstrip(". ") or "an allocation failed"
        raise MemoryError(
            f"the memory ran out during training ({detail}). {advice} With --memory "
            "(in Python, memory=), fewer runs train at once."
        ) from None


def _address_space_limit() -> int:
    """Return the limit of `ulimit -v`. Each worker has that much to itself."""
    if not hasattr(psutil, "RLIMIT_AS"):  # Windows and macOS enforce no such limit.
        return sys.maxsize
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return sys.maxsize if limit == psutil.RLIM_INFINITY else limit


def _free_in_cgroups() -> Iterator[int]:
    """Yield the bytes that are left under each cgroup limit on this process.

    Docker sets its limit on the root group, and SLURM on a group between the root and
    ours. Cached files do not count as used, since the kernel evicts them on demand.
    """
    if not CGROUP_MEMBERSHIP.exists():
        return
    for line in CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller == "memory":  # This is version 1 of cgroups.
            limit_file, used = "memory.limit_in_bytes", ("total_rss", "total_shmem")
        elif not controller:  # This is version 2.
            limit_file, used = "memory.max", ("anon", "shmem")
        else:
            continue
        own_group = Path(name.lstrip("/"))
        for group in (own_group, *own_group.parents):
            folder = CGROUP_ROOT / controller / group
            # The group may not be mounted here, or its limit may be "max".
            with suppress(OSError, ValueError):
                words = (folder / "memory.stat").read_text().split()
                stats = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                limit = int((folder / limit_file).read_text())
                yield limit - sum(stats.get(key, 0) for key in used)
