"""The files that people read and edit: the tables, the figures and the page.

A results folder keeps a log with the digest of each such file that we wrote. A file
whose contents are not in the log is the user's, and is never overwritten or removed.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from jaxrl_div.errors import warn
from jaxrl_div.store import disk

LOG = ".written"
STUDY, RUNS, PAGE, FIGURES = "study.toml", "runs.csv", "report.html", "figures"


def write(folder: Path, name: str, save: Callable[[Path], object]) -> Path:
    """Write a file by calling `save` with a path, and return where the file is.

    If its name is taken by a file of the user's, or by one that another program has
    open, it gets a name such as `runs.new.csv`, and a warning says so. Our earlier
    files under such names are removed.
    """
    usual = folder / name
    obstacle = "is yours, or has been changed since it was written"
    for path in _candidate_paths(usual, "new"):
        if os.path.lexists(path) and not is_ours(folder, path):
            continue
        try:
            with disk.atomic_write(path) as partial:
                save(partial)
                # Log it before it gets its name. Otherwise a kill between the two steps
                # would leave a file of ours that looks like the user's.
                _append_to_log(folder, _log_entry(folder, path, partial))
            break
        except disk.FileInUse:
            if not path.exists():
                raise
            if path == usual:
                obstacle = "cannot be replaced, as another program may have it open"
    if path != usual:
        warn(f"{usual} {obstacle}. It is kept, and the new one is {path.name}.")
    for other in versions(folder, name):
        if other not in (path, usual) and is_ours(folder, other):
            with suppress(OSError):  # If it is in use, the next write removes it.
                other.unlink()
    return path


def write_text(folder: Path, name: str, text: str) -> Path:
    """Write text as `write` does, with the same line endings on every system."""
    return write(folder, name, lambda path: path.write_bytes(text.encode()))


def versions(folder: Path, name: str) -> list[Path]:
    """Return the existing files among `a.b`, `a.new.b`, `a.new-2.b` and so on."""
    usual = folder / name
    similar = sorted(usual.parent.glob(f"{usual.stem}.new*{usual.suffix}"))
    others = (path for path in similar if re.search(r"\.new(-\d+)?$", path.stem))
    return [path for path in (usual, *others) if os.path.lexists(path)]


def latest(folder: Path, name: str) -> Path | None:
    """Return where `write` last put a file, if it is still there unchanged."""
    ours = (path for path in versions(folder, name) if is_ours(folder, path))
    return max(ours, key=lambda path: path.stat().st_mtime_ns, default=None)


def is_ours(folder: Path, path: Path) -> bool:
    """Return whether the file is exactly as we wrote it, under this name."""
    try:
        return not path.is_symlink() and _log_entry(folder, path, path) in _read_log(
            folder
        )
    except OSError:  # What cannot be read cannot be shown to be ours.
        return False


def is_logged(folder: Path, path: Path) -> bool:
    """Return whether the log has any file of this name. Earlier releases kept none."""
    return _log_entry_name(folder, path) in _read_log(folder)


def adopt(folder: Path, path: Path) -> None:
    """Log a file of an earlier release, which has been shown to be unedited."""
    _append_to_log(folder, _log_entry(folder, path, path))


def free_name(path: Path, tag: str) -> Path:
    """Return the first of `a.b`, `a.tag.b`, `a.tag-2.b` and so on that is unused."""
    return next(
        name for name in _candidate_paths(path, tag) if not os.path.lexists(name)
    )


def _candidate_paths(path: Path, tag: str) -> Iterator[Path]:
    yield path
    yield path.with_stem(f"{path.stem}.{tag}")
    yield from (path.with_stem(f"{path.stem}.{tag}-{number}") for number in count(2))


def _log_entry(folder: Path, path: Path, contents: Path) -> bytes:
    """Return the log's line for `path`, with the digest of the file `contents`."""
    with contents.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return digest.encode() + _log_entry_name(folder, path)


def _log_entry_name(folder: Path, path: Path) -> bytes:
    return os.fsencode(f"  {path.relative_to(folder).as_posix()}\n")


def _read_log(folder: Path) -> bytes:
    return (folder / LOG).read_bytes() if (folder / LOG).exists() else b""


def _append_to_log(folder: Path, entry: bytes) -> None:
    """Add a line to the log, unless it is there already.

    The log is only appended to, so `report` may write to it while a study does.
    """
    if entry not in _read_log(folder):
        with (folder / LOG).open("ab", buffering=0) as log:
            log.write(entry)
            os.fsync(log.fileno())
