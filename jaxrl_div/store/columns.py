"""Results as flat arrays, with a row for each run. Large curves are kept on disk."""

import math
import mmap
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_div.store import disk, provenance
from jaxrl_div.store.finished import SECONDS, Finished

IN_MEMORY_BYTES = 2**28  # of curves and tables
SLAB_BYTES = 2**24  # of the runs that are handled at once
TABLE_BYTES = 1000  # for each run: its numbers and verdicts, and copies in a table


class ArraySpec(NamedTuple):
    """One run's value of a result."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


Layout = Mapping[str, ArraySpec]


def merge_layouts(layouts: Iterable[Layout]) -> dict[str, ArraySpec]:
    """Every result of any, with room for the largest."""
    merged: dict[str, ArraySpec] = {}
    for name, like in (item for layout in layouts for item in layout.items()):
        before = merged.get(name, like)
        merged[name] = ArraySpec(
            tuple(map(max, before.shape, like.shape)), before.dtype
        )
    return dict(sorted(merged.items()))


def row_bytes(layout: Layout) -> int:
    return sum(like.nbytes for like in layout.values())


def is_large(layout: Layout, runs: int) -> bool:
    return runs * row_bytes(layout) > IN_MEMORY_BYTES


def bytes_in_memory(layout: Layout, runs: int) -> int:
    rows = 4 * slab_runs(layout) if is_large(layout, runs) else runs
    held = min(rows, runs) * row_bytes(layout)
    return held + runs * TABLE_BYTES


def bytes_on_disk(layout: Layout, runs: int) -> int:
    """To write `results.nc`, which for a while needs the mapped files too."""
    return runs * row_bytes(layout) * (1 + is_large(layout, runs))


def slab_runs(layout: Layout) -> int:
    return max(SLAB_BYTES // max(row_bytes(layout), 1), 1)


def padding(dtype: Any) -> Any:
    """What a curve or table holds past its end, and any result of a missing run."""
    return np.full((), np.nan, dtype) if dtype.kind == "f" else np.zeros((), dtype)


class Columns:
    """Takes in runs in any order. A run that comes twice stays as it first came.

    Large arrays are mapped from nameless files in `scratch`, or else the system's
    folder for such files. They go when nothing refers to them.
    """

    def __init__(self, runs: int, layout: Layout, scratch: Path | None = None) -> None:
        self.layout, self.is_large = layout, is_large(layout, runs)
        self.finished, self._origin = np.zeros(runs, bool), np.full(runs, -1)
        self._origins: dict[str, int] = {}
        self._seconds = np.zeros(len(SECONDS))
        self.arrays = {
            name: _mapped(runs, like, scratch)
            if self.is_large and like.shape and like.nbytes
            else np.full((runs, *like.shape), padding(np.dtype(like.dtype)))
            for name, like in layout.items()
        }

    def add(self, batch: Finished) -> None:
        """A run at a negative position belongs to no column, and is left out."""
        new = (batch.runs >= 0) & ~self.finished[np.maximum(batch.runs, 0)]
        if not new.any():
            return
        runs = batch.runs[new]
        for name in batch.outcome.keys() & self.arrays.keys():
            values = batch.outcome[name] if new.all() else batch.outcome[name][new]
            filled: tuple[Any, ...] = (runs, *map(slice, values.shape[1:]))
            self.arrays[name][filled] = values
        self.finished[runs] = True
        self._origin[runs] = self._origins.setdefault(batch.origin, len(self._origins))
        self._seconds += batch.seconds * new.mean()
        self.release()

    def release(self) -> None:
        if self.is_large:
            for array in self.arrays.values():
                release(array)

    def provenance(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Each run's `origin`, which no order of arrival changes, and attributes."""
        ordered = sorted(self._origins)
        numbers = np.array([*map(ordered.index, self._origins), -1])
        seconds = dict(zip(SECONDS, self._seconds.tolist(), strict=True))
        return numbers[self._origin], provenance.to_attrs(ordered) | seconds


def release(array: Any) -> None:
    """If it is mapped from a file, give back the memory that touching it has taken."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)


def _mapped(runs: int, like: ArraySpec, scratch: Path | None) -> np.ndarray:
    """Written out in full: a disk that fills under a mapping kills the process."""
    count = min(max(SLAB_BYTES // like.nbytes, 1), runs)
    slab = np.full((count, *like.shape), padding(np.dtype(like.dtype)))
    try:
        with tempfile.TemporaryFile(dir=scratch) as file:
            for first in range(0, runs, count):
                file.write(slab[: runs - first].data)
            file.flush()
            mapping = mmap.mmap(file.fileno(), runs * like.nbytes)
    except OSError as error:
        raise disk.cannot_write(scratch or Path(tempfile.gettempdir()), error) from None
    return np.ndarray((runs, *like.shape), like.dtype, mapping)
