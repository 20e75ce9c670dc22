"""Plug-ins: a user's own code as the value of a setting.

Naming a plug-in runs none of its code. Only `PluginRef.load` does.
"""

import hashlib
import importlib
import re
import sys
import sysconfig
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxrl_div.errors import StudyError, reading, unknown_name
from jaxrl_div.problems.pickling import Portable

REFERENCE = re.compile(r"(.+):([^\W\d][\w.]*)")
MAIN_MODULE = "__main__"  # It stands for the module of an object that no file can name.
LIBRARY_PATHS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    str(Path(__file__).parents[1]),
)


@dataclass(frozen=True)
class PluginRef:
    """A user's object, or where to find one.

    Code can change between two studies while its name and identity stay, as when a
    notebook sets a global. So only the `token` makes two references equal.

    Attributes:
        name: Its label in a study.
        module: The name of its module, or the path of its file.
        attribute: Its name in that module, which may have dots.
        value: The object itself, if it was given in Python.
        text: The contents of the file, as the study read them.
        folder: A folder in which its imports are searched for first.
        token: A random identity.
    """

    name: str = field(compare=False)
    module: str = field(compare=False)
    attribute: str = field(compare=False)
    value: Any = field(default=None, compare=False, repr=False)
    text: bytes | None = field(default=None, compare=False, repr=False)
    folder: Path | None = field(default=None, compare=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __reduce__(self) -> tuple[Any, ...]:
        return PluginRef, tuple((vars(self) | {"value": Portable(self.value)}).values())

    @property
    def is_built_in(self) -> bool:
        """Whether it refers to one of this package's choices, and not a user's code."""
        return self.value is None and self.folder is None

    def load(self) -> Any:
        """Return the object. Its module is imported or run on the first call."""
        if self.value is not None:
            return self.value
        if self.module == MAIN_MODULE:
            raise StudyError(
                f"{self.name!r} was a Python object, which results do not store. Pass "
                "the jd.Study that holds it."
            )
        with self.on_failure("cannot be loaded"):
            module = _load_module(self.module, self.text, self.folder)
            return reduce(_get_attribute, self.attribute.split("."), module)

    @contextmanager
    def on_failure(self, failure: str) -> Iterator[None]:
        """Turn any exception in this context into a `StudyError` about the plug-in.

        The message says that the plug-in `failure`, as in "cannot be loaded", and names
        the last line of the user's code in the traceback.
        """
        try:
            yield
        except StudyError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            user_frames = [
                frame
                for frame in frames
                if not frame.filename.startswith((*LIBRARY_PATHS, "<frozen"))
            ]
            location = ""
            if user_frames:
                last = user_frames[-1]
                location = f" ({last.filename}, line {last.lineno})"
            reason = str(error).partition("\n")[0].rstrip(".")
            raise StudyError(
                f"the plug-in {self.name!r} {failure}: {type(error).__name__}: "
                f"{reason}{location}."
            ) from error


@dataclass(frozen=True)
class Plugin:
    """A plug-in as the value of a setting.

    Settings compare plug-ins by name alone. Whether the code has changed is checked
    against a results folder, by the `fingerprint` of what it computes.
    """

    name: str
    ref: PluginRef = field(compare=False)

    def renamed(self, name: str) -> "Plugin":
        """Return the same code under another name, and with a new identity."""
        return Plugin(name, replace(self.ref, name=name, token=uuid.uuid4().hex))

    def has_same_object(self, other: Any) -> bool:
        """Return whether both hold the same object, or the same pair of functions."""
        if not isinstance(other, Plugin):
            return False
        value, other_value = self.ref.value, other.ref.value
        return value is other_value or (
            isinstance(value, list | tuple) and value == other_value
        )

    @property
    def file_name(self) -> str | None:
        """The name for a stored copy of its file, or None if it has no file."""
        text = self.ref.text
        return None if text is None else f"{digest(text)}.py"


def adopt(value: Any) -> Plugin | None:
    """Return a plug-in for a Python object, or None for a plain value such as text.

    The object is a function, a class, an environment, a Flax module, or a pair of
    functions such as `(init, apply)`.
    """
    if isinstance(value, Plugin):
        return value.renamed(value.name)
    is_function_pair = isinstance(value, list | tuple) and any(map(callable, value))
    is_object = hasattr(value, "reset") or hasattr(value, "apply")
    if not (is_function_pair or callable(value) or is_object):
        return None
    named = value[-1] if is_function_pair else getattr(value, "func", value)
    name = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))
    module = getattr(value, "__module__", MAIN_MODULE)
    if getattr(sys.modules.get(module), name, None) is not value:
        module = MAIN_MODULE
    return Plugin(name, PluginRef(name, module, name, value))


def find(name: str, reference: str, folder: Path) -> Plugin | None:
    """Return the plug-in that `module:function` or `file.py:function` refers to.

    It returns None if `reference` has neither form. A file is read, but not run.
    Relative paths start from `folder`.
    """
    if not (match := REFERENCE.fullmatch(reference)):
        return None
    path = (folder / match[1]).absolute()
    file = path if path.suffix == ".py" else path.with_name(f"{path.name}.py")
    if file != path and (path.name == MAIN_MODULE or not file.is_file()):
        return Plugin(name, PluginRef(name, path.name, match[2], folder=path.parent))
    with reading(file):
        text = file.read_bytes()
    return Plugin(
        name, PluginRef(name, str(file), match[2], text=text, folder=path.parent)
    )


def fingerprint(name: str, lowered: Any) -> str:
    """Return a plug-in's name, and a digest of a lowered program that uses it."""
    # The text names each output, and stored digests call this field `position`.
    text = lowered.as_text().replace("].env_state.", "].position.")
    return f"{name} {digest(text.encode())}"


def _get_attribute(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise unknown_name("function", name, (n for n in dir(owner) if n[0] != "_"))
    return getattr(owner, name)


def digest(text: bytes) -> str:
    """Return the first 16 hexadecimal digits of a SHA-256 hash."""
    return hashlib.sha256(text).hexdigest()[:16]


@cache
def _load_module(name: str, text: bytes | None, folder: Path | None) -> ModuleType:
    """Import a module, or run a file from the `text` that the study read.

    Every worker then runs the same code, even if the file is edited meanwhile.
    """
    search_paths = [str(folder)] if folder else []
    sys.path[:0] = search_paths
    try:
        importlib.invalidate_caches()
        if text is None:
            return importlib.import_module(name)
        module = ModuleType(f"plugin_{digest(text)}")
        module.__file__ = name
        sys.modules[module.__name__] = module  # A dataclass looks its module up.
        exec(compile(text, name, "exec"), vars(module))
        return module
    finally:
        for entry in search_paths:
            sys.path.remove(entry)
