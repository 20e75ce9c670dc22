"""Checksums over every byte of an HDF5 file, and a reader that checks them.

HDF5's own checksums leave out text and the index of chunks, and they accept a chunk
that is all zeros. Damaged metadata can even send HDF5 into an endless loop. So we
append a CRC-32 for each block of the file, and check a block before HDF5 sees it.
HDF5 ignores whatever follows its own data. docs/format.md gives the layout.
"""

import io
import os
import struct
import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.errors import StudyError

BLOCK_BYTES = 2**16
CHECKSUM = struct.Struct("<I")
FOOTER = struct.Struct("<Q16s")  # the length of the HDF5 data, and then MAGIC
MAGIC = b"jaxrl-div crc32\n"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
VERSION_OFFSET = 8  # where HDF5's superblock keeps its version
# Where each version of HDF5's superblock keeps the length of the data.
LENGTH_OFFSETS = {0: 40, 1: 44, 2: 28, 3: 28}
# Where version 0, which we write, marks a file that some program has open for writing.
OPEN_FLAG_OFFSET = 20


class FileReplaced(StudyError):
    """The file at a path is no longer the one that was opened there."""


def append(path: Path) -> None:
    """Add the checksums to an HDF5 file that has been written and closed."""
    with path.open("rb+") as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), b"")
        table = b"".join(CHECKSUM.pack(zlib.crc32(block)) for block in blocks)
        file.write(table + FOOTER.pack(file.tell(), MAGIC))


class CheckedFile(io.RawIOBase):
    """A read-only file that returns the bytes it had when opened, or raises an error.

    It keeps its own handle, so it outlives the removal or replacement of its path.
    After `close`, or once it is unpickled, it opens the path again when it is read,
    and refuses any other file that it finds there. A file with no checksums, such as
    one from an earlier release, is read unchecked.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._handle: io.FileIO | None = None
        self._failure: BaseException | None = None
        self._position = 0
        with self.reading():
            self._handle = io.FileIO(self.path)
            self._size, self._checksums = self._read_checksums()
            self._identity = self._identify()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn any failure to read or parse the file into a `StudyError` with a cause.

        Interrupts and `MemoryError` pass through unchanged.
        """
        self._failure = None
        try:
            yield
            if self._failure is not None:
                raise self._failure
        except BaseException as raised:
            # These frames would keep HDF5's reference to this object for as long as the
            # error lives. If that is until the interpreter exits, the process crashes.
            traceback.clear_frames(raised.__traceback__)
            # h5py may swallow an exception of `readinto`, or raise another instead.
            error = self._failure or raised
            if not isinstance(error, Exception) or isinstance(
                error, StudyError | MemoryError
            ):
                raise error from None
            if isinstance(error, OSError) and error.errno:
                cause = os.strerror(error.errno)
                if isinstance(error, PermissionError | BlockingIOError):
                    cause += ". Another program may have it open"
                raise StudyError(f"cannot read {self.path}: {cause}.") from None
            raise StudyError(
                f"{self.path} is damaged or not a results file: {error}"
            ) from None

    def verify(self) -> None:
        """Check the whole file now, without waiting for each part to be read."""
        with self.reading():
            for number in range(len(self._checksums) // CHECKSUM.size):
                self._read_block(number)

    def readable(self) -> bool:
        """Return True, since the file can be read."""
        return True

    def seekable(self) -> bool:
        """Return True, since the file can be read in any order."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move to a position and return it. The file ends before its checksums."""
        bases = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = bases[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill a buffer with verified bytes, and return how many there were."""
        target = memoryview(buffer).cast("B")
        wanted = max(min(len(target), self._size - self._position), 0)
        done = 0
        try:
            while done < wanted:
                number, start = divmod(self._position + done, BLOCK_BYTES)
                block = memoryview(self._read_block(number))
                part = block[start : start + wanted - done]
                target[done : done + len(part)] = part
                done += len(part)
        except BaseException as error:
            self._failure = self._failure or error
            raise
        self._position += done
        return done

    def close(self) -> None:
        """Close the handle until the next read. Windows cannot replace an open file."""
        if self._handle is not None:
            self._handle.close()
            self._handle = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the path, and not the contents, which may be many gigabytes."""
        state = vars(self) | {"_handle": None, "_failure": None}
        return type(self).__new__, (type(self),), state

    @property
    def is_only_copy(self) -> bool:
        """Whether the file is still open here, but can no longer be found by name."""
        return self._handle is not None and not (
            self.path.exists()
            and os.path.samestat(self.path.stat(), os.fstat(self._handle.fileno()))
        )

    def _read_block(self, number: int) -> bytes:
        """Read one block, and verify its checksum if the file has checksums."""
        self._ensure_same_file()
        start = number * BLOCK_BYTES
        block = self._read_at(start, min(BLOCK_BYTES, self._size - start))
        if number == 0 and block[VERSION_OFFSET : VERSION_OFFSET + 1] == b"\0":
            # Another program may have set this flag, which changes no result.
            block = block[:OPEN_FLAG_OFFSET] + b"\0" + block[OPEN_FLAG_OFFSET + 1 :]
        expected = self._checksums[
            number * CHECKSUM.size : (number + 1) * CHECKSUM.size
        ]
        if self._checksums and CHECKSUM.pack(zlib.crc32(block)) != expected:
            raise StudyError(
                f"{self.path} is damaged, or another program has written into it: the "
                f"block at byte {start:,} does not match its checksum."
            )
        return block

    def _ensure_same_file(self) -> None:
        """Reopen the path if need be, and refuse a different file there."""
        if self._handle is not None and self._checksums:
            return  # The checksums will show any change.
        if self._handle is None and self.path.exists():
            self._handle = io.FileIO(self.path)
        if self._handle is None or self._identify() != self._identity:
            self.close()
            raise FileReplaced(
                f"{self.path} has been replaced or removed since these results were "
                "read from it. Load the folder again."
            )

    def _identify(self) -> tuple[int, bytes | int]:
        """Return a value that tells this file from any other that takes its name."""
        status = os.fstat(self._descriptor)
        if not self._checksums:
            return status.st_size, status.st_mtime_ns
        return status.st_size, self._read_at(self._size, len(self._checksums))

    def _read_checksums(self) -> tuple[int, bytes]:
        """Return the length of the HDF5 data, and its checksums if it has any."""
        total = os.fstat(self._descriptor).st_size
        superblock = self._read_at(0, 64)
        if len(superblock) < 64 or not superblock.startswith(HDF5_SIGNATURE):
            raise ValueError("it does not start as a netCDF-4 file does.")
        size, mark = FOOTER.unpack(self._read_at(total - FOOTER.size, FOOTER.size))
        table_bytes = ceil_div(size, BLOCK_BYTES) * CHECKSUM.size
        if mark == MAGIC and size + table_bytes + FOOTER.size == total:
            return size, self._read_at(size, table_bytes)
        # A file that never had checksums ends where HDF5 says that it does.
        length_offset = LENGTH_OFFSETS[superblock[VERSION_OFFSET]]
        [declared] = struct.unpack_from("<Q", superblock, length_offset)
        if declared != total:
            raise ValueError("its end is missing or has been overwritten.")
        return total, b""

    @property
    def _descriptor(self) -> int:
        assert self._handle is not None
        return self._handle.fileno()

    def _read_at(self, offset: int, count: int) -> bytes:
        if hasattr(os, "pread"):  # Forked processes share a handle's position.
            return os.pread(self._descriptor, count, offset)
        os.lseek(self._descriptor, offset, os.SEEK_SET)
        return os.read(self._descriptor, count)
