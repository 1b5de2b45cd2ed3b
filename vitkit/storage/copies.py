"""Checked copies of remote files, within a size limit, for any number of processes at once."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128, xxh3_128_hexdigest

from vitkit.runtime.errors import DataError, VitkitError
from vitkit.storage.files import locked
from vitkit.storage.location import Location

PIECE_BYTES = 64 << 20
"""One request. A dropped connection costs no more than this."""
IDLE_SECONDS = 600


class Copies:
    """The copies of one `group` of files, in a folder that other groups share.

    A reader is given an open file, so removing a copy never breaks it. A copy's modification time is its last use.
    """

    def __init__(self, folder: Path, group: str, limit: int) -> None:
        self.folder, self.group, self.limit = folder, group, limit

    def open(self, source: Location, size: int, checksum: str) -> BinaryIO:
        """Download it, unless another process has or is about to. Raises as `Location.reading` does."""
        copy = self._path(checksum)
        try:
            if file := _open_whole(copy, size):
                return file
            self.folder.mkdir(parents=True, exist_ok=True)
            with locked(copy.with_suffix(".lock")):
                return _open_whole(copy, size) or self._download(source, size, checksum)
        except FileNotFoundError:
            raise
        except OSError as error:
            raise VitkitError(
                f"cannot keep {source.name} in {self.folder} ({error.strerror}); set VITKIT_CACHE or lower `cache_size`"
            ) from None

    def discard(self, checksum: str) -> None:
        self._path(checksum).unlink(missing_ok=True)

    def _path(self, checksum: str) -> Path:
        return self.folder / f"{self.group}-{xxh3_128_hexdigest(checksum.encode())}"  # a manifest may hold any text

    def _download(self, source: Location, size: int, checksum: str) -> BinaryIO:
        copy, digest = self._path(checksum), xxh3_128()
        for abandoned in self.folder.glob(f"{copy.name}.*.part"):
            abandoned.unlink(missing_ok=True)
        partial = copy.with_suffix(f".{os.urandom(4).hex()}.part")
        try:
            with partial.open("xb+") as file:
                with locked(self.folder / "eviction.lock"):
                    self._make_room(size)
                    file.truncate(size)  # so that other downloads count all of it
                for start in range(0, size, PIECE_BYTES):
                    end = min(start + PIECE_BYTES, size)
                    with source.reading(start, end) as read:
                        piece = read(end - start, start)
                    digest.update(piece)
                    file.write(piece)
                if digest.hexdigest() != checksum:
                    raise DataError(f"{source} fails its checksum; copy or build the shards again")
                file.flush()
                os.fsync(file.fileno())
                with locked(self.folder / "eviction.lock"), suppress(FileNotFoundError):  # evicted, but still readable
                    partial.replace(copy)
                return open(os.dup(file.fileno()), "rb", buffering=0)
        finally:
            partial.unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        """Remove other groups' idle copies, then the least recently used of this one.

        What another group is using neither counts nor goes, or two runs would keep evicting each other's files.
        """
        entries = []
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                status, is_own = path.stat(), path.name.startswith(self.group)
                if status.st_size and (is_own or time.time() - status.st_mtime > IDLE_SECONDS):  # locks are empty
                    entries.append((is_own, status.st_mtime_ns, status.st_size, path))
        excess = size + sum(held for _, _, held, _ in entries) - self.limit
        for _, _, held, path in sorted(entries):
            if excess > 0:
                path.unlink(missing_ok=True)
                excess -= held


def _open_whole(copy: Path, size: int) -> BinaryIO | None:
    with suppress(FileNotFoundError):
        if copy.stat().st_size == size:
            with suppress(PermissionError):  # another user's
                os.utime(copy, ns=(time.time_ns(),) * 2)
            return copy.open("rb", buffering=0)
    return None
