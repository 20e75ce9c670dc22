"""Saving a batch of unfinished runs to a file, and restoring it.

A checkpoint holds the batch's carry, which is every array that the next block of steps
reads. Each array has a leading batch axis, with a row for each run.
"""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_div.store import disk

PADDING = -1  # the run index of a row that only fills up the batch


class Checkpoint(NamedTuple):
    """The path of a checkpoint, and the runs that it holds.

    Attributes:
        path: The file, which is in a journal.
        runs: The index of each row's run in that journal's study, or `PADDING`.
    """

    path: Path
    runs: np.ndarray


class CheckpointHeader(NamedTuple):
    """The progress of a saved batch. The field names are keys in the file.

    Attributes:
        origin: What computed the runs so far. See `provenance`.
        start: The first step of the next block. If it is 0, the file only records which
            runs share a batch.
        idle: The number of steps that rows have taken after their runs had ended.
        updates: The number of updates that each row has made.
        seconds: The time spent that no stored run accounts for yet, for each entry of
            `finished.SECONDS`.
    """

    origin: str
    start: int
    idle: int
    updates: list[int]
    seconds: list[float]


class IncompatibleCheckpoint(Exception):
    """A checkpoint was written by a program whose arrays differ from this one's."""


def write(checkpoint: Checkpoint, header: CheckpointHeader, carry: Any) -> None:
    """Save a batch's carry, which is any tree of arrays, together with its header."""
    import jax

    arrays = {
        f"leaf_{number}": jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for number, leaf in enumerate(jax.tree.leaves(carry))
    }
    runs = checkpoint.runs.tolist()
    disk.write_arrays(checkpoint.path, arrays, runs=runs, **header._asdict())


def read_header(path: Path) -> tuple[Checkpoint, CheckpointHeader]:
    """Return a checkpoint's runs and header, without reading its arrays."""
    with disk.open_archive(path) as (_, metadata):
        fields = {name: metadata[name] for name in CheckpointHeader._fields}
        return Checkpoint(path, np.array(metadata["runs"])), CheckpointHeader(**fields)


def read(path: Path, avals: Any, rows: np.ndarray | None, sharding: Any) -> Any:
    """Return a checkpoint's carry, placed on its devices.

    The arrays are memory-mapped instead of read, because a run may fit in memory once
    but not twice.

    Args:
        path: The checkpoint's file.
        avals: A tree with the shape and dtype that each array must have.
        rows: Indices into the saved batch axis, or None to take all of it as it is.
        sharding: Where to put the arrays, as for `jax.device_put`.

    Raises:
        IncompatibleCheckpoint: If the saved arrays do not match `avals`.
    """
    import jax

    def to_device(array: np.ndarray, aval: Any) -> jax.Array:
        if rows is not None:
            array = array[rows]
        raw = jax.eval_shape(jax.random.key_data, aval) if _is_key(aval) else aval
        if (array.shape, array.itemsize) != (raw.shape, raw.dtype.itemsize):
            raise IncompatibleCheckpoint
        leaf = jax.device_put(array.view(raw.dtype), sharding, may_alias=False)
        if _is_key(aval):
            leaf = jax.random.wrap_key_data(leaf, dtype=aval.dtype)
        return leaf.block_until_ready()

    leaf_avals, treedef = jax.tree.flatten(avals)
    with disk.open_archive(path) as (archive, metadata):
        arrays = [_map_array(archive, name, path.parent) for name in metadata["arrays"]]
    if len(arrays) != len(leaf_avals):
        raise IncompatibleCheckpoint
    return jax.tree.unflatten(treedef, list(map(to_device, arrays, leaf_avals)))


def _map_array(archive: zipfile.ZipFile, name: str, scratch: Path) -> np.ndarray:
    """Extract one array into an anonymous file in `scratch`, and memory-map it.

    JAX may keep the mapping for as long as it likes, and Windows and NFS refuse to
    remove a mapped file. An anonymous file disappears by itself, with its mapping.
    """
    with tempfile.TemporaryFile(dir=scratch) as file:
        with archive.open(f"{name}.npy") as member:
            shutil.copyfileobj(member, file)
        file.seek(0)
        np.lib.format.read_magic(file)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise IncompatibleCheckpoint
        order: Any = "F" if is_fortran else "C"
        return np.memmap(
            file, dtype, mode="r", offset=file.tell(), shape=shape, order=order
        )


def _is_key(leaf: Any) -> bool:
    """Return whether a leaf is a PRNG key, for which NumPy has no dtype.

    An environment's state may contain one.
    """
    import jax

    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
