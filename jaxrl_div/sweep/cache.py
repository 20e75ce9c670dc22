"""The workers' compilation cache. JAX keeps it, and never repairs a damaged entry."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from jaxrl_div.sweep.origins import cpu_fact

MAX_BYTES = 2**28
TROUBLE = re.compile("Error (reading|writing) persistent compilation cache")


def turn_on() -> None:
    """For a process of ours, before it loads JAX."""
    default = platformdirs.user_cache_dir("jaxrl-div", appauthor=False)
    if not (root := os.environ.get("JAXRL_DIV_CACHE", default)):
        return
    # Machines that share a home folder may not share their instructions.
    cpu = "".join(map(cpu_fact, ("model name", "flags", "Features")))
    folder = Path(root).expanduser() / hashlib.sha256(cpu.encode()).hexdigest()[:16]
    with suppress(OSError):  # with no cache, a worker only takes longer to start
        folder.mkdir(0o700, parents=True, exist_ok=True)
        os.environ.update(
            JAX_COMPILATION_CACHE_DIR=str(folder),
            JAX_COMPILATION_CACHE_MAX_SIZE=str(MAX_BYTES),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )


@contextmanager
def healing() -> Iterator[None]:
    """Empty the cache if JAX has trouble with it. It does not say with which entry."""
    show = warnings.showwarning

    def heal(message: Warning | str, *others: object) -> None:
        if not TROUBLE.match(str(message)):
            return show(message, *others)  # type: ignore[arg-type]
        for entry in Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*-*"):
            with suppress(OSError):
                entry.unlink()
        return None

    with warnings.catch_warnings():
        warnings.filterwarnings("always", TROUBLE.pattern)
        warnings.showwarning = heal  # type: ignore[assignment]
        yield
