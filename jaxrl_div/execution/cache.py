"""Turn on JAX's persistent compilation cache in the command and in its workers.

JAX does not write an entry atomically, so a kill or a full disk can leave half of one.
It then warns and compiles again whenever it needs that entry, but never replaces it.
Its option `jax_raise_persistent_cache_errors` is no remedy: it would raise from any
operation, even one made while a library is imported, and after any failed write.
"""

import hashlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import platformdirs

from jaxrl_div.store.provenance import cpu_info

FOLDER_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
MAX_BYTES = 2**28


def enable() -> None:
    """Point JAX at our cache, unless the user turned it off. Call before JAX loads."""
    default = platformdirs.user_cache_dir("jaxrl-div", appauthor=False)
    if not (root := os.environ.get("JAXRL_DIV_CACHE", default)):
        return
    # Machines that share a home folder may have different instruction sets.
    cpu = "".join(map(cpu_info, ("model name", "flags", "Features")))
    folder = Path(root).expanduser() / hashlib.sha256(cpu.encode()).hexdigest()[:16]
    with suppress(OSError):  # With no cache, a worker only takes longer to start.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # JAX's own limit takes a lock for each read, which a job array would queue for.
        if sum(entry.stat().st_size for entry in folder.iterdir()) > MAX_BYTES:
            _clear(folder)
        os.environ[FOLDER_VARIABLE] = str(folder)
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def enable_for_command() -> AbstractContextManager[None]:
    """Enable the cache in the command's own process, which compiles for accelerators.

    A cache of the user's own is left alone, and so is a JAX that has loaded already.
    """
    if FOLDER_VARIABLE in os.environ or "jax" in sys.modules:
        return nullcontext()
    enable()
    return clearing_on_error()


@contextmanager
def clearing_on_error() -> Iterator[None]:
    """Empty the cache, in place of a warning, when JAX cannot read or write an entry.

    Such a warning is known by the module that it comes from, whatever its wording.
    """
    folder = os.environ.get(FOLDER_VARIABLE)
    show_warning = warnings.showwarning

    def handle(message: Any, category: Any, filename: str, *others: Any) -> None:
        # That module's other warnings are not given while it handles an exception.
        if folder and Path(filename).match("jax/_src/compiler.py") and sys.exception():
            _clear(Path(folder))
        else:
            show_warning(message, category, filename, *others)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", module="jax._src.compiler")
        warnings.showwarning = handle  # type: ignore[assignment]
        yield


def _clear(folder: Path) -> None:
    for entry in folder.glob("*"):
        with suppress(OSError):  # Another worker may be doing the same.
            entry.unlink()
