"""Problems and feature matrices in files. Reading one never unpickles."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from jaxrl_div.errors import StudyError, reading, unknown_name
from jaxrl_div.problems import examples
from jaxrl_div.problems.matrix import Matrix
from jaxrl_div.problems.mazes import maze
from jaxrl_div.problems.mdp import MDP

MAX_TEXT_BYTES = 16 * 2**20
MAX_ARRAY_BYTES = 2**31
ARRAYS = "P", "R", "terminal", "start", "coordinates", "successors"


def problem(source: str | os.PathLike[str] | MDP, **params: Any) -> MDP:
    """A built-in problem with its parameters, or the one in a maze or `.npz` file."""
    if isinstance(source, MDP):
        return source
    if not isinstance(source, str | os.PathLike):
        raise StudyError(f"expected a name, a path or a jd.MDP, not {source!r}.")
    if source in examples.EXAMPLES or not is_file_name(source):
        return examples.make(str(source), params)
    return read_problem(Path(source).expanduser())


def is_file_name(source: str | os.PathLike[str]) -> bool:
    """A bare word that names no file is taken for a misspelt built-in name."""
    return bool(Path(source).suffix) or os.path.isfile(source)  # noqa: PTH113


def read_problem(path: Path) -> MDP:
    with _reading(path):
        if path.suffix.lower() != ".npz":
            _check_size(path.stat().st_size, MAX_TEXT_BYTES)
            return maze(path.read_text("utf-8-sig"))
        _checked_names(path)
        with np.load(path, allow_pickle=False) as archive:
            held = dict(archive)
        if set(held) == {"layout"}:
            layout = json.loads(held["layout"].item())
            return maze("\n".join(layout["rows"]), layout["walls"])
        for name in held:
            if name not in ARRAYS:
                raise unknown_name("array", name, ARRAYS)
        for name in ARRAYS[:2]:
            if name not in held:
                raise StudyError(f"it has no array named {name!r}.")
        return MDP(**held)


def read_matrix(path: Path) -> Matrix:
    """From `numpy.save` or `scipy.sparse.save_npz`."""
    from scipy import sparse

    with _reading(path):
        if path.suffix.lower() == ".npy":
            _check_size(path.stat().st_size, MAX_ARRAY_BYTES)
            with path.open("rb") as file:
                _check_plain(file, "it")
            return Matrix(np.load(path, mmap_mode="r", allow_pickle=False))
        if path.suffix.lower() != ".npz" or "format.npy" not in _checked_names(path):
            raise StudyError(
                "a feature matrix is a .npy file from numpy.save, or a .npz file from "
                "scipy.sparse.save_npz."
            )
        return Matrix(sparse.load_npz(path))


def write(source: MDP | Matrix, path: Path) -> None:
    """Save an `.npz` file from which the same contents are read back."""
    from scipy import sparse

    if isinstance(source, Matrix):
        sparse.save_npz(path, source.values)
    elif source.layout is not None:
        np.savez_compressed(path, layout=json.dumps(asdict(source.layout)))
    else:
        np.savez_compressed(path, allow_pickle=False, **source.to_arrays())


def _checked_names(path: Path) -> list[str]:
    """The names in an archive that is small enough to unpack, and holds no objects."""
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(m.file_size for m in archive.infolist()), MAX_ARRAY_BYTES)
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    _check_plain(member, f"the array {name.removesuffix('.npy')!r}")
        return archive.namelist()


def _check_plain(file: IO[bytes], subject: str) -> None:
    """Refuse an array of Python objects, by its header alone."""
    if np.lib.format.read_magic(file) == (1, 0):
        *_, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        *_, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise StudyError(
            f"{subject} holds Python objects, which is more than plain arrays. Save it "
            "as numbers, with rows of equal length."
        )


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise StudyError(
            f"it holds {size >> 20:,} MB; the limit is {limit >> 20:,} MB."
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """`reading`, for files that may hold arrays."""
    try:
        with reading(path):
            yield
    except StudyError:  # which is a ValueError too
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise StudyError(
            f"{path} is damaged, or holds more than plain arrays: {error}"
        ) from None
