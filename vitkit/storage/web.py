"""Locations behind HTTP, and on the Hugging Face Hub. The Hub's client is slow to import, so each use imports it."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn
from urllib.parse import quote

from vitkit.runtime.errors import VitkitError
from vitkit.storage.bucket import Bucket
from vitkit.storage.location import Location

_REPOSITORY = re.compile(r"hf://(?:datasets/)?([^/@]+/[^/@]+)(?:@(.+))?")


@dataclass(frozen=True)
class Web(Bucket):
    """Any server that honours range requests. Its files can be read, but not listed or written."""

    with_token: bool = False
    """The user's Hub token goes to the Hub alone."""

    def _connected(self) -> NoReturn:
        raise VitkitError(f"{self}: over HTTP, vitkit only reads shards for training; download the files first")

    def _fetch(self, span: range | None) -> bytes:
        from huggingface_hub.utils import hf_raise_for_status

        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        with hub_errors(self.name):
            response = _get(self.path, self.with_token, headers)
            if response.status_code != 404:
                hf_raise_for_status(response)
                if span and response.status_code != 206:
                    raise VitkitError(f"{self.name}: the server ignores range requests; download the folder instead")
                return bytes(response.content)
        raise FileNotFoundError(errno.ENOENT, "Not found", str(self))


class Hub(Bucket):
    def repository(self) -> str:
        """The OWNER/NAME of a location that is a whole dataset repository."""
        if not (match := _REPOSITORY.fullmatch(self.path)) or match[2]:
            raise VitkitError(f"{self}: shards go at the top of a repository; write hf://datasets/OWNER/NAME")
        return match[1]

    def pinned(self) -> Location:
        """At one commit, so that a later push cannot mix two builds."""
        from huggingface_hub.constants import ENDPOINT
        from huggingface_hub.utils import hf_raise_for_status

        if not (match := _REPOSITORY.fullmatch(self.path)):
            return self
        with hub_errors(match[1]):  # `dataset_info` asks the same, but only once
            revision = quote(match[2] or "main", safe="")
            response = _get(f"{ENDPOINT}/api/datasets/{match[1]}/revision/{revision}", True, {})
            hf_raise_for_status(response)
            return files_at(match[1], response.json()["sha"])


def _get(url: str, with_token: bool, headers: dict[str, str]) -> Any:
    """The client tries six times, also if the answer breaks off, and waits as long as a rate limit asks."""
    from huggingface_hub.utils import build_hf_headers, http_backoff

    headers = build_hf_headers(token=None if with_token else False) | {"Accept-Encoding": "identity"} | headers
    return http_backoff("GET", url, headers=headers, timeout=60)


def files_at(repository: str, commit: str | None) -> Web:
    from huggingface_hub import hf_hub_url

    return Web(hf_hub_url(repository, "file", repo_type="dataset", revision=commit), with_token=True).parent


@contextmanager
def hub_errors(subject: str) -> Iterator[None]:
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import httpx

    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        advice = "; check the name, and log in with `hf auth login` or HF_TOKEN" if status in (401, 403, 404) else ""
        raise VitkitError(
            f"{subject}: the server answered {status} {error.server_message or ''}".strip() + advice
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, RuntimeError, ValueError) as error:
        raise VitkitError(f"{subject}: {error}") from None
