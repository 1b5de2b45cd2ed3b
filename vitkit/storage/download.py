"""Fetching one file by its URL, without leaving the prefixes that the user allowed."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin

from xxhash import xxh3_128_hexdigest

from vitkit.runtime.errors import VitkitError
from vitkit.storage.bucket import Bucket
from vitkit.storage.files import locked
from vitkit.storage.urls import is_covered, without_secrets

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, PoolManager

SILENT_SECONDS, TOTAL_SECONDS = 20.0, 300.0
_PAUSES = (0.25, 1)
"""Between tries, in seconds."""
_REDIRECTS = 5
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_kept_in: ContextVar[Path | None] = ContextVar("downloads", default=None)


class DownloadError(Exception):
    """Its message holds no credentials and no query."""


class TooLargeError(DownloadError):
    pass


class _PassingError(DownloadError):
    """Another try may succeed."""


@contextmanager
def keeping_downloads(scratch: Path) -> Iterator[None]:
    """Inside the block, this process and those that it forks fetch each URL once."""
    token = _kept_in.set(scratch / "downloads")
    try:
        yield
    finally:
        _kept_in.reset(token)


def download(url: str, prefixes: Sequence[str], limit: int) -> bytes:
    if not is_covered(url, prefixes):
        raise DownloadError("it is outside the allowed prefixes")
    if not (folder := _kept_in.get()):
        return _fetch(url, prefixes, limit)
    copy = folder / xxh3_128_hexdigest(ascii([url, *prefixes]).encode())
    folder.mkdir(exist_ok=True)
    with locked(copy.with_suffix(".lock")):
        if not copy.exists():
            (own := copy.with_suffix(f".{os.urandom(4).hex()}")).write_bytes(_fetch(url, prefixes, limit))
            own.replace(copy)
    return copy.read_bytes()


def _fetch(url: str, prefixes: Sequence[str], limit: int) -> bytes:
    if url.startswith("s3://"):
        return _from_bucket(Bucket(url), limit)
    for pause in _PAUSES:
        with suppress(_PassingError):
            return _from_web(url, prefixes, limit)
        time.sleep(pause)
    return _from_web(url, prefixes, limit)


def _from_bucket(file: Bucket, limit: int) -> bytes:
    """The store's client has a timeout and retries of its own."""
    try:
        _refuse_large(size := file.size(), limit)
        return file.read() if size else b""
    except FileNotFoundError:
        raise DownloadError("the bucket has no such file") from None
    except VitkitError as error:
        raise DownloadError(str(error).removeprefix(f"{file}: ")) from None


def _from_web(url: str, prefixes: Sequence[str], limit: int) -> bytes:
    from urllib3.exceptions import HTTPError

    try:
        for _ in range(_REDIRECTS + 1):
            with _request(url) as response:
                if not (target := response.get_redirect_location()):
                    return _body(response, limit)
            url = urljoin(url, target)
            if not (url.lower().startswith("http") and is_covered(url, prefixes)):
                raise DownloadError(f"it redirects to {without_secrets(url)}, which is not allowed")
    except (HTTPError, ValueError) as error:  # their messages may repeat the query
        raise _PassingError(f"the request failed ({type(error).__name__})") from None
    raise DownloadError("it redirects too often")


@contextmanager
def _request(url: str) -> Iterator["BaseHTTPResponse"]:
    from urllib3.util import make_headers, parse_url

    login = parse_url(url).auth
    headers = make_headers(user_agent="vitkit", basic_auth=login and unquote(login, "latin-1"))
    response = _pool(os.getpid()).request(
        "GET", url, headers=headers, timeout=SILENT_SECONDS, retries=False, redirect=False, preload_content=False
    )
    try:
        yield response
    finally:
        response.close()  # a connection whose answer was read whole is back in the pool by now
        response.release_conn()


@cache
def _pool(process: int) -> "PoolManager":
    """One for each process, since a forked worker must not use its parent's connections."""
    from urllib3 import PoolManager

    return PoolManager()


def _body(response: "BaseHTTPResponse", limit: int) -> bytes:
    if response.status != 200:
        error = _PassingError if response.status in _PASSING_STATUSES else DownloadError
        raise error(f"the server answered {response.status}")
    _refuse_large(response.length_remaining or 0, limit)
    body, deadline = bytearray(), time.monotonic() + TOTAL_SECONDS
    while piece := response.read1(1 << 16, decode_content=True):
        body += piece
        _refuse_large(len(body), limit)
        if time.monotonic() > deadline:
            raise DownloadError(f"it takes over {TOTAL_SECONDS:g} seconds")
    return bytes(body)


def _refuse_large(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"it has over {limit:,} bytes")
