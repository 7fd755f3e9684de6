"""The files in which the frames of open transactions wait."""

import marshal
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from bridge.errors import SetupError

_BATCH_BYTES = 1 << 19
# Later versions look for objects that occur twice, which only takes time here.
_MARSHAL_VERSION = 2
_OR_DO_WITHOUT = "or turn off postgres.stream_open_transactions. Nothing was lost."


class Disk:
    """The room that all spools share. `open_file` gives an unbuffered file that vanishes when it is closed."""

    def __init__(self, open_file: Callable[[], IO[bytes]], folder: str, max_bytes: int) -> None:
        self.used_bytes = 0
        self._open_file = open_file
        self._folder = folder
        self._max_bytes = max_bytes

    def open(self) -> IO[bytes]:
        with self.explained():
            return self._open_file()

    def claim(self, size: int) -> None:
        if self.used_bytes + size > self._max_bytes:
            raise SetupError(
                f"The open transactions need more than {self._max_bytes:,} bytes in {self._folder}.",
                f"Raise postgres.spool_max_bytes, {_OR_DO_WITHOUT}",
            )
        self.used_bytes += size

    def release(self, size: int) -> None:
        self.used_bytes -= size

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SetupError(
                f"Open transactions cannot be kept in {self._folder}: {error.strerror}.",
                f"Set postgres.spool_folder to a writable folder with room, {_OR_DO_WITHOUT}",
            ) from None


class Spool:
    """A list of frames on disk. It is stored in chunks, so that no Python code runs for a single frame."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._file = disk.open()
        # The bytes and the frames before each chunk, and last those of the whole file.
        self._offsets = array("q", [0])
        self._counts = array("q", [0])

    def __len__(self) -> int:
        return self._counts[-1]

    def extend(self, frames: list[bytes]) -> None:
        if not frames:
            return
        chunk = marshal.dumps(frames, _MARSHAL_VERSION)
        self._disk.claim(len(chunk))
        with self._disk.explained():
            self._file.seek(self._offsets[-1])
            # A disk that fills up takes a part, and refuses only the next write.
            while chunk:
                chunk = chunk[self._file.write(chunk) :]
            self._offsets.append(self._file.tell())
        self._counts.append(len(self) + len(frames))

    def truncate(self, count: int) -> None:
        """Keeps the first `count` frames."""
        if count >= len(self):
            return
        chunk = bisect_right(self._counts, count) - 1
        kept = self._read(chunk)[: count - self._counts[chunk]]
        self._disk.release(self._offsets[-1] - self._offsets[chunk])
        del self._offsets[chunk + 1 :], self._counts[chunk + 1 :]
        with self._disk.explained():
            self._file.truncate(self._offsets[-1])
        self.extend(kept)

    def batches(self) -> Iterator[list[bytes]]:
        batch: list[bytes] = []
        start = 0
        for chunk, end in enumerate(self._offsets[1:]):
            batch += self._read(chunk)
            if end - start >= _BATCH_BYTES or end == self._offsets[-1]:
                yield batch
                batch, start = [], end

    def close(self) -> None:
        self._disk.release(self._offsets[-1])
        del self._offsets[1:], self._counts[1:]
        self._file.close()

    def _read(self, chunk: int) -> list[bytes]:
        start, end = self._offsets[chunk : chunk + 2]
        with self._disk.explained():
            self._file.seek(start)
            frames: list[bytes] = marshal.loads(self._file.read(end - start))
        return frames
