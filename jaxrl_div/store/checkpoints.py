"""A batch of unfinished runs in a file: every array that their next block reads."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_div.store import disk

PADDING = -1  # the run of a lane whose results nobody wants


class Checkpoint(NamedTuple):
    path: Path
    runs: np.ndarray  # of each lane, as positions in the study of the file's journal


class CheckpointHeader(NamedTuple):
    """What a checkpoint says of itself."""

    origin: str
    start: int  # of the next block. At 0 the file only says which runs share a batch
    idle: int  # steps that lanes have taken after their runs' end
    updates: list[int]  # of each lane
    seconds: list[float]  # that no stored run accounts for yet


class IncompatibleCheckpoint(Exception):
    """A checkpoint is of a program with other arrays."""


def write(checkpoint: Checkpoint, saved: CheckpointHeader, carry: Any) -> None:
    import jax

    arrays = {
        f"leaf_{number}": jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for number, leaf in enumerate(jax.tree.leaves(carry))
    }
    runs = checkpoint.runs.tolist()
    disk.write_arrays(checkpoint.path, arrays, runs=runs, **saved._asdict())


def read_header(path: Path) -> tuple[Checkpoint, CheckpointHeader]:
    with disk.archive(path) as (_, about):
        saved = CheckpointHeader(*(about[name] for name in CheckpointHeader._fields))
        return Checkpoint(path, np.array(about["runs"])), saved


def read(path: Path, like: Any, lanes: np.ndarray | None, sharding: Any) -> Any:
    """The carry, on its devices. `lanes` picks from those in the file, if it is given.

    Each array is unpacked and mapped, since a run may fit in memory once and not twice.
    """
    import jax

    def placed(array: np.ndarray, like: Any) -> jax.Array:
        if lanes is not None:
            array = array[lanes]
        raw = jax.eval_shape(jax.random.key_data, like) if _is_key(like) else like
        if (array.shape, array.itemsize) != (raw.shape, raw.dtype.itemsize):
            raise IncompatibleCheckpoint
        leaf = jax.device_put(array.view(raw.dtype), sharding, may_alias=False)
        if _is_key(like):
            leaf = jax.random.wrap_key_data(leaf, dtype=like.dtype)
        return leaf.block_until_ready()

    likes, tree = jax.tree.flatten(like)
    with disk.archive(path) as (opened, about):
        arrays = [_mapped(opened, name, path.parent) for name in about["arrays"]]
    if len(arrays) != len(likes):
        raise IncompatibleCheckpoint
    return jax.tree.unflatten(tree, list(map(placed, arrays, likes)))


def _mapped(archive: zipfile.ZipFile, name: str, scratch: Path) -> np.ndarray:
    """Unpack one array into a nameless file, and map it.

    JAX may keep the mapping for as long as it likes, and Windows and NFS refuse to
    remove a mapped file. A nameless file needs no removing: it goes with its mapping.
    """
    with tempfile.TemporaryFile(dir=scratch) as file:
        with archive.open(f"{name}.npy") as member:
            shutil.copyfileobj(member, file)
        file.seek(0)
        np.lib.format.read_magic(file)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise IncompatibleCheckpoint
        return np.memmap(
            file, dtype, "r", file.tell(), shape, "F" if is_fortran else "C"
        )


def _is_key(leaf: Any) -> bool:
    """An environment's state may hold one, and NumPy has no such type."""
    import jax

    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
