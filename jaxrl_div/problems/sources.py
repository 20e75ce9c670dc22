"""Reading and writing problems and feature matrices. Reading never unpickles."""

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
MDP_ARRAYS = "P", "R", "terminal", "start", "coordinates", "successors"


def problem(source: str | os.PathLike[str] | MDP, **params: Any) -> MDP:
    """Return a built-in problem, or the one in a maze or `.npz` file.

    Args:
        source: A built-in name or a path. An MDP is returned as it is.
        **params: The `problem_params` of a built-in problem.
    """
    if isinstance(source, MDP):
        return source
    if not isinstance(source, str | os.PathLike):
        raise StudyError(f"expected a name, a path or a jd.MDP, not {source!r}.")
    if source in examples.EXAMPLES or not is_file_name(source):
        return examples.make(str(source), params)
    return read_problem(Path(source).expanduser())


def is_file_name(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` has a suffix or names a file that exists.

    Any other word is taken for a misspelt built-in name.
    """
    return bool(Path(source).suffix) or os.path.isfile(source)  # noqa: PTH113


def read_problem(path: Path) -> MDP:
    """Return the MDP in an `.npz` file, or the maze in any other file."""
    with _reading_arrays(path):
        if path.suffix.lower() != ".npz":
            _check_size(path.stat().st_size, MAX_TEXT_BYTES)
            return maze(path.read_text("utf-8-sig"))
        _check_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        if set(arrays) == {"layout"}:
            layout = json.loads(arrays["layout"].item())
            return maze("\n".join(layout["rows"]), layout["walls"])
        for name in arrays:
            if name not in MDP_ARRAYS:
                raise unknown_name("array", name, MDP_ARRAYS)
        for name in ("P", "R"):
            if name not in arrays:
                raise StudyError(f"it has no array named {name!r}.")
        return MDP(**arrays)


def read_matrix(path: Path) -> Matrix:
    """Return the features in a file from `numpy.save` or `scipy.sparse.save_npz`."""
    from scipy import sparse

    with _reading_arrays(path):
        if path.suffix.lower() == ".npy":
            _check_size(path.stat().st_size, MAX_ARRAY_BYTES)
            with path.open("rb") as file:
                _check_no_objects(file, "it")
            return Matrix(np.load(path, mmap_mode="r", allow_pickle=False))
        if path.suffix.lower() != ".npz" or "format.npy" not in _check_archive(path):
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


def _check_archive(path: Path) -> list[str]:
    """Refuse an archive that is too large or holds objects, and return its names."""
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(m.file_size for m in archive.infolist()), MAX_ARRAY_BYTES)
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    _check_no_objects(
                        member, f"the array {name.removesuffix('.npy')!r}"
                    )
        return archive.namelist()


def _check_no_objects(file: IO[bytes], subject: str) -> None:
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
def _reading_arrays(path: Path) -> Iterator[None]:
    """Turn the errors of a missing or damaged file of arrays into a `StudyError`."""
    try:
        with reading(path):
            yield
    except StudyError:  # It is a ValueError too, and must pass unchanged.
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise StudyError(
            f"{path} is damaged, or holds more than plain arrays: {error}"
        ) from None
