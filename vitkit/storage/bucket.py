"""Locations in an object store, through fsspec."""

import os
import posixpath
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from vitkit.runtime.errors import VitkitError
from vitkit.runtime.progress import track
from vitkit.storage.files import cache_folder, head
from vitkit.storage.location import Location, ReadAt

_TICKETS = ".turns"
LOCK_SECONDS = 120
"""How long a build that has gone silent keeps others from publishing."""


class Bucket(Location):
    def __str__(self) -> str:
        return re.sub(r"//[^/@]*@", "//", self.path)  # a URL may hold a password

    def __truediv__(self, name: str) -> Self:
        protocol, _, rest = self.path.partition("://")
        return replace(self, path=f"{protocol}:/{posixpath.normpath(f'/{rest}/{name}')}")

    @property
    def parent(self) -> Self:
        return self / ".."

    @contextmanager
    def _connected(self) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Any failure but a missing file becomes a VitkitError."""
        try:
            yield _fsspec().url_to_fs(self.path, use_listings_cache=False)
        except (FileNotFoundError, VitkitError):
            raise
        except ImportError as error:
            advice = '; in your clone of vitkit, run: pip install ".[s3]"' if self.path.startswith("s3") else ""
            raise VitkitError(f"{self}: {error}{advice}") from None
        except Exception as error:  # each store's client has types of its own
            raise VitkitError(f"{self}: {error}") from None

    def _call(self, method: str, *arguments: object, **options: object) -> Any:
        with self._connected() as (store, path):
            return getattr(store, method)(path, *arguments, **options)

    def exists(self) -> bool:
        return bool(self._call("exists"))

    def is_file(self) -> bool:
        return bool(self._call("isfile"))

    def is_dir(self) -> bool:
        return bool(self._call("isdir"))

    def size(self) -> int:
        return int(self._call("size"))

    def names(self) -> list[str]:
        with self._connected() as (store, path):
            return [name.removeprefix(f"{path}/") for name in store.find(path) if not name.endswith("/")]

    def glob(self) -> list[Self]:
        protocol = self.path.partition("://")[0]
        return [replace(self, path=f"{protocol}://{name}") for name in sorted(self._call("glob"))]

    def read(self) -> bytes:
        return self._fetch(None)

    @contextmanager
    def reading(self, start: int, end: int) -> Iterator[ReadAt]:
        data = self._fetch(range(start, end)) if start < end else b""
        if len(data) < end - start:
            raise EOFError
        yield lambda size, at: data[at - start : at - start + size]

    def _fetch(self, span: range | None) -> bytes:
        return bytes(self._call("cat_file", start=span.start, end=span.stop) if span else self._call("cat_file"))

    def local(self) -> Path:
        copy = self._in_cache("downloads")
        note = copy.with_name(f".{copy.name}.version")
        version = self._call("ukey")
        if not copy.is_file() or head(note, 200).decode() != f"{version} {copy.stat().st_mtime_ns}":
            copy.parent.mkdir(parents=True, exist_ok=True)
            partial = copy.with_name(f".{copy.name}.{os.getpid()}")
            try:
                self._call("get_file", str(partial))
                if self._call("ukey") != version:
                    raise VitkitError(f"{self} changed while it was downloaded; run again")
                partial.replace(copy)
            finally:
                partial.unlink(missing_ok=True)
            note.write_text(f"{version} {copy.stat().st_mtime_ns}")
        return copy

    def mirror(self, wanted: Callable[[str], bool]) -> Path:
        folder, names = self._in_cache("downloads"), list(filter(wanted, self.names()))
        copies = {(self / name).local() for name in track(names, "Downloading", len(names))}
        for copy in set(folder.rglob("*")) - copies:
            if wanted(str(copy.relative_to(folder))):
                copy.unlink()
        return folder

    def _in_cache(self, kind: str) -> Path:
        return cache_folder() / kind / os.path.normpath("/" + self.path).lstrip("/").replace(":", "", 1)

    def put(self, file: Path) -> None:
        with self._writing(), self._connected() as (store, path):
            store.put_file(str(file), path)
        file.unlink()

    def write(self, content: bytes) -> None:
        with self._writing():
            self._call("pipe_file", content)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise VitkitError(f"cannot write to {self}: {error}") from None

    def move(self, to: Self) -> None:
        try:
            self._call("cp_file", to.path)
        except FileNotFoundError:
            raise VitkitError(f"another vitkit run has taken {self}; run again") from None
        self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._call("rm_file")

    @property
    def workspace(self) -> Path:
        return self._in_cache("builds")

    @contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        """A store has no locks. Each build writes a ticket and then looks for others, so two cannot both see none."""
        ticket = self / _TICKETS / os.urandom(8).hex()

        def renew() -> None:
            if not ticket.exists():
                raise VitkitError(f"another vitkit run took over {self} while this one stalled; run again")
            ticket.write(b"publishing")

        try:
            while _has_rival(ticket):
                ticket.remove()
                time.sleep(random.SystemRandom().uniform(0.2, 2))
            yield renew
        finally:
            ticket.remove()


@cache
def _fsspec() -> Any:
    """A forked worker would wait for ever on its parent's I/O thread. fsspec 2025.3.0 leaves the reset to us."""
    import fsspec.asyn

    os.register_at_fork(after_in_child=fsspec.asyn.reset_lock)
    return fsspec


def _has_rival(ticket: Bucket) -> bool:
    ticket.write(b"publishing")
    for other in set(map(ticket.with_name, ticket.parent.names())) - {ticket}:
        with suppress(FileNotFoundError):
            if (ticket._call("modified") - other._call("modified")).total_seconds() < LOCK_SECONDS:  # the store's clock
                return True
        other.remove()
    return False
