"""Writing a dataset as netCDF with checksums, and reading it back lazily.

xarray shares open files by their path, so a read by path may see a file that has since
been replaced. Every read here goes through a `CheckedFile` instead.
"""

from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import h5netcdf  # type: ignore[import-untyped]
import h5py  # type: ignore[import-untyped]
import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint, H5NetCDFStore
from xarray.core import indexing

from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.store import checksums, columns
from jaxrl_div.store.checksums import CheckedFile

CHUNK_BYTES = 2**17
NUMERIC_KINDS = "biuf"  # NumPy's kinds of boolean, integer and float


def write(
    dataset: xr.Dataset,
    path: Path,
    *,
    compressed: Collection[Hashable],
    mapped: Collection[Hashable],
) -> None:
    """Write the file, and append its checksums.

    Args:
        dataset: What to write.
        path: The file to create.
        compressed: The variables to compress.
        mapped: The variables that are mapped from disk. They are written one at a time,
            so that only one of them takes up memory.
    """

    def encoding(name: Hashable) -> dict[str, Any]:
        # HDF5's own checksum serves those who open the file with plain xarray.
        chunks = _chunk_shape(dataset.variables[name])
        options = {"fletcher32": True, "chunksizes": chunks}
        if name in compressed:
            options |= {"zlib": True, "complevel": 1}
        return options

    def add(part: xr.Dataset, mode: Any) -> None:
        numeric = [
            n for n, x in part.variables.items() if x.dtype.kind in NUMERIC_KINDS
        ]
        encodings = {name: encoding(name) for name in numeric}
        part.to_netcdf(path, mode, engine="h5netcdf", encoding=encodings)

    add(dataset.drop_vars(mapped), "w")
    for name in mapped:
        add(xr.Dataset({name: dataset.variables[name]}), "a")
        columns.release(dataset[name].values)
    checksums.append(path)


def read(file: CheckedFile) -> xr.Dataset:
    """Return the file's dataset, whose numbers are read only when they are used."""
    with file.reading():
        return xr.open_dataset(file, engine=_Backend, cache=False)


class _Backend(BackendEntrypoint):
    """xarray's h5netcdf backend, with each numeric variable as a `_LazyArray`."""

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> Any:
        """Return the dataset in a `CheckedFile`."""
        file, variables = filename_or_obj, {}
        # The file is opened here, as xarray leaves it open after an error. If HDF5
        # still holds a Python file when the interpreter exits, the process crashes.
        with (
            h5py.File(file) as opened,
            h5netcdf.File(opened, decode_vlen_strings=True) as parsed,
        ):
            raw = xr.open_dataset(H5NetCDFStore(parsed), decode_cf=False)
            for name, variable in raw.variables.items():
                data: Any
                if variable.dtype.kind in NUMERIC_KINDS and name not in raw.coords:
                    lazy = _LazyArray(file, str(name), variable.shape, variable.dtype)
                    data = indexing.LazilyIndexedArray(lazy)
                else:
                    data = variable.values
                encoding = variable.encoding | {"source": str(file.path)}
                variables[name] = xr.Variable(
                    variable.dims, data, variable.attrs, encoding
                )
            dataset = xr.decode_cf(xr.Dataset(variables, attrs=raw.attrs))
        dataset.set_close(file.close)
        return dataset


class _LazyArray(BackendArray):
    """One variable of the file. HDF5 has the file open only while a part is read."""

    def __init__(
        self, file: CheckedFile, name: str, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self.file, self.name, self.shape, self.dtype = file, name, shape, dtype

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def __deepcopy__(self, memo: object) -> "_LazyArray":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the numbers themselves only if nobody else could open their file."""
        if self.file.is_only_copy:
            return indexing.NumpyIndexingAdapter, (self._read(()),)
        return type(self), (self.file, self.name, self.shape, self.dtype)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        with self.file.reading(), h5py.File(self.file) as opened:
            # netCDF stores booleans as bytes.
            return np.asarray(opened[self.name][key], self.dtype)


def _chunk_shape(variable: xr.Variable) -> tuple[int, ...]:
    """Return a chunk shape that keeps each run's curve whole, and seeds together."""
    max_entries = CHUNK_BYTES // variable.dtype.itemsize
    sizes = []
    for length in reversed(variable.shape):
        # Equal chunks waste the least, since HDF5 stores the last one at full size.
        num_chunks = ceil_div(length, max(max_entries, 1))
        sizes.append(ceil_div(length, num_chunks))
        max_entries //= length
    return tuple(reversed(sizes))
