"""Our processes' compilation cache. JAX keeps it, and never repairs a damaged entry."""

import hashlib
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import platformdirs

from jaxrl_div.store.provenance import cpu_info

FOLDER = "JAX_COMPILATION_CACHE_DIR"
MAX_BYTES = 2**28
TROUBLE = re.compile(
    "Error (?:reading|writing) persistent compilation cache entry for '(.*?)'"
)


def turn_on() -> None:
    """For a process of ours, before it loads JAX."""
    default = platformdirs.user_cache_dir("jaxrl-div", appauthor=False)
    if not (root := os.environ.get("JAXRL_DIV_CACHE", default)):
        return
    # Machines that share a home folder may not share their instructions.
    cpu = "".join(map(cpu_info, ("model name", "flags", "Features")))
    folder = Path(root).expanduser() / hashlib.sha256(cpu.encode()).hexdigest()[:16]
    with suppress(OSError):  # with no cache, a worker only takes longer to start
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # JAX's own limit takes a lock for each read, which a job array would queue for.
        if sum(entry.stat().st_size for entry in folder.iterdir()) > MAX_BYTES:
            _remove(folder, "*")
        os.environ[FOLDER] = str(folder)
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def for_the_command() -> AbstractContextManager[None]:
    """Which compiles for accelerators itself. A cache of the user's own comes first."""
    if FOLDER in os.environ or "jax" in sys.modules:
        return nullcontext()
    turn_on()
    return healing()


@contextmanager
def healing() -> Iterator[None]:
    """Remove an entry that JAX has trouble with, so that JAX writes it anew.

    JAX names only its function, so that function's other entries go too.
    """
    show = warnings.showwarning

    def heal(message: Any, *others: Any) -> None:
        if trouble := TROUBLE.match(str(message)):
            _remove(Path(os.environ[FOLDER]), f"{trouble[1]}-*")
        else:
            show(message, *others)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", TROUBLE.pattern)
        warnings.showwarning = heal  # type: ignore[assignment]
        yield


def _remove(folder: Path, pattern: str) -> None:
    for entry in folder.glob(pattern):
        with suppress(OSError):  # another worker may be doing the same
            entry.unlink()
