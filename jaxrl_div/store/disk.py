"""Atomic writes, and `.npz` archives that report any damage when they are read."""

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

PARTIAL_PREFIX = ".partial."  # starts the name of a file that is being written
METADATA_KEY = "about"  # the member of an archive that holds its metadata, as JSON


class DamagedArchive(Exception):
    """An archive has changed since it was written."""


class FileInUse(OSError):
    """A file cannot be replaced, as on Windows while another program has it open."""


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and then move that file to `path`.

    The file is flushed to the disk before it is moved. So whenever the process dies,
    `path` has either its old contents or all of the new ones.
    """
    partial = path.with_name(PARTIAL_PREFIX + path.name)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        try:
            partial.replace(path)
        except PermissionError:
            raise FileInUse(
                f"cannot replace {path}: another program may have it open."
            ) from None
    except FileInUse:
        raise
    except OSError as error:
        raise write_error(path, error) from None
    finally:
        partial.unlink(missing_ok=True)


def write_error(path: Path, error: OSError) -> OSError:
    """Return an error that names the path that could not be written, and the cause."""
    reason = os.strerror(error.errno) if error.errno else error
    return OSError(f"cannot write {path}: {reason}.")


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically."""
    with atomic_write(path) as partial:
        partial.write_text(text, "utf-8")


def write_arrays(path: Path, arrays: Mapping[str, Any], **metadata: Any) -> None:
    """Write an `.npz` archive atomically.

    The metadata is stored as JSON, with the arrays' names added under the key "arrays".
    """
    text = json.dumps(metadata | {"arrays": list(arrays)}).encode()
    with atomic_write(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays, **{METADATA_KEY: text})


@contextmanager
def open_archive(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """Open an archive that `write_arrays` wrote, and yield it with its metadata.

    A member's checksum is verified when it has been read to its end. So errors inside
    the `with` block are reported as damage too.
    """
    try:
        with zipfile.ZipFile(path) as opened:
            yield opened, json.loads(read_array(opened, METADATA_KEY).item())
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise DamagedArchive(path) from error
    except OSError as error:
        # These come from a wrong offset or compression method in the archive. Any other
        # number means that the system refused to read it.
        if error.errno in (None, errno.EINVAL):
            raise DamagedArchive(path) from error
        raise


def read_array(opened: zipfile.ZipFile, name: str) -> np.ndarray:
    """Read one array from an open archive, and verify its checksum."""
    return np.load(io.BytesIO(opened.read(f"{name}.npy")), allow_pickle=False)
