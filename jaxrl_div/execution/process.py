"""Settings for the processes that are ours: the command, and the workers."""

import atexit
import gc
import importlib
import sys
from types import ModuleType
from typing import Any


def collect_rarely() -> None:
    """Or starting and exiting search again and again for cycles among modules."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def defer_import(name: str) -> None:
    """Let `import name` cost nothing until the module is used.

    `importlib.util.LazyLoader` would not do: an import statement sets it off.
    """

    def member(attribute: str) -> Any:
        if attribute == "__file__":  # `inspect` asks that of every module
            raise AttributeError(attribute)
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = member
    sys.modules.setdefault(name, stand_in)
