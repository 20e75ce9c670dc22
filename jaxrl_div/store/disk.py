"""Files that are whole or absent, and archives of arrays that show any damage."""

import errno
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

PARTIAL = ".partial."  # starts the name of a file that is being written
ABOUT = "about"


class Damaged(Exception):
    """An archive is not as it was written."""


class Held(OSError):
    """A file cannot be replaced, as on Windows while another program has it open."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once it is on the disk."""
    partial = path.with_name(PARTIAL + path.name)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        try:
            partial.replace(path)
        except PermissionError:
            raise Held(
                f"cannot replace {path}: another program may have it open."
            ) from None
    except Held:
        raise
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        partial.unlink(missing_ok=True)


def cannot_write(path: Path, error: OSError) -> OSError:
    reason = os.strerror(error.errno) if error.errno else error
    return OSError(f"cannot write {path}: {reason}.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8")


def write_arrays(path: Path, arrays: Mapping[str, Any], **about: Any) -> None:
    text = json.dumps(about | {"arrays": list(arrays)}).encode()
    with replacing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays, **{ABOUT: text})


@contextmanager
def archive(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """It, and what it says about itself. Reading a member to its end checks its sum."""
    try:
        with zipfile.ZipFile(path) as opened:
            yield opened, json.loads(member(opened, ABOUT).item())
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise Damaged(path) from error
    except OSError as error:  # a wrong offset or method, unlike a disk that refuses
        if error.errno in (None, errno.EINVAL):
            raise Damaged(path) from error
        raise


def member(opened: zipfile.ZipFile, name: str) -> np.ndarray:
    return np.load(io.BytesIO(opened.read(f"{name}.npy")), allow_pickle=False)
