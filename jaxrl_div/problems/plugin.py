"""A user's own code as the value of a setting. Naming it runs none of it."""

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
UNSTORED = "__main__"  # the module of an object that no file can name
LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    str(Path(__file__).parents[1]),
)


@dataclass(frozen=True)
class PluginRef:
    """An object, or where to find one.

    Code can change between two studies while its name and identity stay, as when a
    notebook sets a global. So only the `token` makes two of these equal.
    """

    name: str = field(compare=False)
    module: str = field(compare=False)
    attribute: str = field(compare=False)
    value: Any = field(default=None, compare=False, repr=False)
    text: bytes | None = field(default=None, compare=False, repr=False)  # of `module`
    folder: Path | None = field(default=None, compare=False)  # searched for modules
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __reduce__(self) -> tuple[Any, ...]:
        return PluginRef, tuple((vars(self) | {"value": Portable(self.value)}).values())

    @property
    def is_built_in(self) -> bool:
        return self.value is None and self.folder is None

    def load(self) -> Any:
        if self.value is not None:
            return self.value
        if self.module == UNSTORED:
            raise StudyError(
                f"{self.name!r} was a Python object, which results do not store. Pass "
                "the jd.Study that holds it."
            )
        with self.blamed("cannot be loaded"):
            module = _module(self.module, self.text, self.folder)
            return reduce(_member, self.attribute.split("."), module)

    @contextmanager
    def blamed(self, fault: str) -> Iterator[None]:
        """Whatever the code raises is bad input. The message names the user's line."""
        try:
            yield
        except StudyError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if not f.filename.startswith((*LIBRARIES, "<fro"))]
            where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
            reason = str(error).partition("\n")[0].rstrip(".")
            raise StudyError(
                f"the plug-in {self.name!r} {fault}: {type(error).__name__}: "
                f"{reason}{where}."
            ) from error


@dataclass(frozen=True)
class Plugin:
    """Settings compare plug-ins by name. A results folder checks what they compute."""

    name: str
    ref: PluginRef = field(compare=False)

    def called(self, name: str) -> "Plugin":
        return Plugin(name, replace(self.ref, name=name, token=uuid.uuid4().hex))

    def is_like(self, other: Any) -> bool:
        """Whether both hold the same object, or the same pair of functions."""
        if not isinstance(other, Plugin):
            return False
        ours, theirs = self.ref.value, other.ref.value
        return ours is theirs or (isinstance(ours, list | tuple) and ours == theirs)

    @property
    def file_name(self) -> str | None:
        """For a copy of its text, if it is a file of the study's."""
        text = self.ref.text
        return None if text is None else f"{digest(text)}.py"


def adopt(value: Any) -> Plugin | None:
    """A plug-in for a Python object, or None for a value that a file could hold."""
    if isinstance(value, Plugin):
        return value.called(value.name)
    is_functions = isinstance(value, list | tuple) and any(map(callable, value))
    is_object = hasattr(value, "reset") or hasattr(value, "apply")
    if not (is_functions or callable(value) or is_object):
        return None
    named = value[-1] if is_functions else getattr(value, "func", value)
    name = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))
    module = getattr(value, "__module__", UNSTORED)
    if getattr(sys.modules.get(module), name, None) is not value:
        module = UNSTORED
    return Plugin(name, PluginRef(name, module, name, value))


def find(name: str, reference: str, folder: Path) -> Plugin | None:
    """`module:function` or `file.py:function`, or None if the text is neither."""
    if not (parts := REFERENCE.fullmatch(reference)):
        return None
    path = (folder / parts[1]).absolute()
    file = path if path.suffix == ".py" else path.with_name(f"{path.name}.py")
    if file != path and (path.name == UNSTORED or not file.is_file()):
        return Plugin(name, PluginRef(name, path.name, parts[2], folder=path.parent))
    with reading(file):
        text = file.read_bytes()
    return Plugin(
        name, PluginRef(name, str(file), parts[2], text=text, folder=path.parent)
    )


def fingerprint(name: str, lowered: Any) -> str:
    """A name, and a digest of the traced program."""
    # The text names each output. Stored digests have this field by its former name.
    text = lowered.as_text().replace("].env_state.", "].position.")
    return f"{name} {digest(text.encode())}"


def _member(holder: Any, name: str) -> Any:
    if not hasattr(holder, name):
        raise unknown_name("function", name, (n for n in dir(holder) if n[0] != "_"))
    return getattr(holder, name)


def digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


@cache
def _module(name: str, text: bytes | None, folder: Path | None) -> ModuleType:
    """A file is run from the text that the study read, so every worker gets that."""
    searched = [str(folder)] if folder else []
    sys.path[:0] = searched
    try:
        importlib.invalidate_caches()
        if text is None:
            return importlib.import_module(name)
        module = ModuleType(f"plugin_{digest(text)}")
        module.__file__ = name
        sys.modules[module.__name__] = module  # dataclasses look their module up
        exec(compile(text, name, "exec"), vars(module))
        return module
    finally:
        for entry in searched:
            sys.path.remove(entry)
