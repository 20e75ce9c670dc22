"""Results as flat arrays, with one row for each run.

When a study's curves and tables are too large for memory, they are memory-mapped from
temporary files and processed in slabs. A slab is a range of consecutive runs.
"""

import math
import mmap
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_div.store import disk, provenance
from jaxrl_div.store.finished import SECONDS, FinishedBatch

IN_MEMORY_BYTES = 2**28  # Results above this size keep their curves and tables on disk.
SLAB_BYTES = 2**24  # the size of the runs that are processed at once
SLABS_IN_MEMORY = 4  # how many slabs' worth of memory to allow for large results
TABLE_BYTES = 1000  # one run's scalars and verdicts, with their copies in a DataFrame


class ArraySpec(NamedTuple):
    """The shape and dtype of one result of one run."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        """The size of the array in bytes."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


Layout = Mapping[str, ArraySpec]  # all the results of one run, by name


def merge_layouts(layouts: Iterable[Layout]) -> dict[str, ArraySpec]:
    """Return a layout with every result of these layouts, at its largest shape."""
    merged: dict[str, ArraySpec] = {}
    for layout in layouts:
        for name, spec in layout.items():
            earlier = merged.get(name, spec)
            shape = tuple(map(max, earlier.shape, spec.shape))
            merged[name] = ArraySpec(shape, earlier.dtype)
    return dict(sorted(merged.items()))


def row_bytes(layout: Layout) -> int:
    """Return the size of all the results of one run."""
    return sum(spec.nbytes for spec in layout.values())


def is_large(layout: Layout, runs: int) -> bool:
    """Return whether this many runs must keep their curves and tables on disk."""
    return runs * row_bytes(layout) > IN_MEMORY_BYTES


def bytes_in_memory(layout: Layout, runs: int) -> int:
    """Estimate the memory that collating this many runs needs."""
    rows = SLABS_IN_MEMORY * slab_runs(layout) if is_large(layout, runs) else runs
    return min(rows, runs) * row_bytes(layout) + runs * TABLE_BYTES


def bytes_on_disk(layout: Layout, runs: int) -> int:
    """Return the disk space that writing `results.nc` needs.

    Large results need twice their size, as the mapped files exist until it is written.
    """
    size = runs * row_bytes(layout)
    return 2 * size if is_large(layout, runs) else size


def slab_runs(layout: Layout) -> int:
    """Return the number of runs in a slab, which is at least 1."""
    return max(SLAB_BYTES // max(row_bytes(layout), 1), 1)


def padding(dtype: Any) -> Any:
    """Return the fill value of a dtype: NaN for floats, and otherwise zero.

    It fills a curve or table past its end, and every result of a missing run.
    """
    return np.full((), np.nan, dtype) if dtype.kind == "f" else np.zeros((), dtype)


class Columns:
    """The results of a study, which are filled in as its runs arrive in any order.

    Large arrays are mapped from anonymous files in `scratch`, or by default in the
    system's temporary folder. The files disappear when nothing refers to the arrays.

    Attributes:
        layout: The results that are kept for each run.
        is_large: Whether the curves and tables are mapped from disk.
        finished: Whether each run has been added, shape [runs].
        arrays: Each result by name, shape [runs, ...].
    """

    def __init__(self, runs: int, layout: Layout, scratch: Path | None = None) -> None:
        self.layout = layout
        self.is_large = is_large(layout, runs)
        self.finished = np.zeros(runs, bool)
        self.arrays = {
            name: _mapped_column(runs, spec, scratch)
            if self.is_large and spec.shape and spec.nbytes
            else np.full((runs, *spec.shape), padding(np.dtype(spec.dtype)))
            for name, spec in layout.items()
        }
        self._origin_ids: dict[str, int] = {}  # numbered in order of arrival
        self._run_origin_ids = np.full(runs, -1)
        self._seconds = np.zeros(len(SECONDS))

    def add(self, batch: FinishedBatch) -> None:
        """Store a batch of runs.

        A run that was added before keeps its first results. A negative index marks a
        run that is not in this study, and is skipped.
        """
        is_new = (batch.runs >= 0) & ~self.finished[np.maximum(batch.runs, 0)]
        if not is_new.any():
            return
        runs = batch.runs[is_new]
        for name in batch.outcome.keys() & self.arrays.keys():
            values = batch.outcome[name]
            if not is_new.all():
                values = values[is_new]
            index: tuple[Any, ...] = (runs, *map(slice, values.shape[1:]))
            self.arrays[name][index] = values
        self.finished[runs] = True
        origin_id = self._origin_ids.setdefault(batch.origin, len(self._origin_ids))
        self._run_origin_ids[runs] = origin_id
        self._seconds += batch.seconds * is_new.mean()
        self.release()

    def release(self) -> None:
        """Free the memory that reading or writing the mapped arrays has taken."""
        if self.is_large:
            for array in self.arrays.values():
                release(array)

    def provenance(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Return each run's `origin`, and the attributes for the origins and times.

        Origins are numbered in sorted order, so the order in which the runs arrived
        does not matter. A missing run has the origin −1.
        """
        origins = sorted(self._origin_ids)
        sorted_ids = np.array([*map(origins.index, self._origin_ids), -1])
        seconds = dict(zip(SECONDS, self._seconds.tolist(), strict=True))
        return sorted_ids[self._run_origin_ids], provenance.to_attrs(origins) | seconds


def release(array: Any) -> None:
    """Free the pages of an array that is mapped from a file, and ignore any other."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)


def _mapped_column(runs: int, spec: ArraySpec, scratch: Path | None) -> np.ndarray:
    """Return an array [runs, ...] of padding that is mapped from an anonymous file.

    The file is written in full first. If it were sparse and the disk filled up, a write
    to the mapping would kill the process instead of raising an error.
    """
    slab_rows = min(max(SLAB_BYTES // spec.nbytes, 1), runs)
    slab = np.full((slab_rows, *spec.shape), padding(np.dtype(spec.dtype)))
    try:
        with tempfile.TemporaryFile(dir=scratch) as file:
            for first in range(0, runs, slab_rows):
                file.write(slab[: runs - first].data)
            file.flush()
            mapping = mmap.mmap(file.fileno(), runs * spec.nbytes)
    except OSError as error:
        raise disk.write_error(scratch or Path(tempfile.gettempdir()), error) from None
    return np.ndarray((runs, *spec.shape), spec.dtype, mapping)
