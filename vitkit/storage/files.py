"""Small operations on local files."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xxhash import xxh3_64_intdigest, xxh3_128

StrPath = str | os.PathLike[str]


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vitkit")
    return Path(os.environ.get("VITKIT_CACHE") or default).resolve()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for a lock file that exists only while it is used. The lock ends with its process, however that ends."""
    while True:
        with path.open("ab") as file:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:  # the last holder has removed it
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def head(path: Path, size: int) -> bytes:
    """The first bytes of a file; none if it is not a file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def read_span(path: StrPath, start: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(size)


def content_key(data: bytes) -> int:
    """Equal for identical files."""
    return xxh3_64_intdigest(data)


def checksum(path: Path) -> str:
    digest = xxh3_128()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def encodable(name: str) -> str:
    """A file's name as JSON can hold it, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="replace")
