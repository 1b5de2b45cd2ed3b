"""The Hugging Face Hub: what a push would change, the commits that change it, and reading files back."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError, RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff, httpx

from vitkit.runtime.errors import VitkitError
from vitkit.runtime.progress import track
from vitkit.shards.card import write_card
from vitkit.shards.manifest import CARD, MANIFEST, OUR_FILE, Manifest

FILES_A_COMMIT = 90  # the Hub advises under 100, or the commit request may time out


@dataclass
class Remote:
    """A dataset repository as it stands."""

    exists: bool
    private: bool = True
    commit: str | None = None
    files: dict[str, RepoFile] = field(default_factory=dict)


@dataclass
class Changes:
    shards: dict[str, Path]
    """Shards and indexes to upload. Their names are new, so readers do not see them until the switch."""
    switch: dict[str, bytes]
    """The card and the manifest, where they differ."""
    deletions: list[str]


@contextmanager
def hub_errors(subject: str) -> Iterator[None]:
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


def writable_repo(url: str) -> str:
    """The repository that an hf:// output names. It is refused now if it would be once the build is done."""
    if not (match := re.fullmatch(r"hf://(?:datasets/)?([^/@]+/[^/@]+)", url)):
        raise VitkitError(f"{url}: shards go at the top of a repository; write hf://datasets/OWNER/NAME")
    with hub_errors(match[1]):
        open_repo(match[1], public=False, create=False)
    return match[1]


def open_repo(repo: str, *, public: bool, create: bool) -> Remote:
    """A repository to upload to. A new one is private unless `public`."""
    remote = _look_up(repo)
    if create and not remote.exists:
        HfApi().create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        remote = _look_up(repo)  # an organisation's rules may have decided otherwise
    if not (remote.private or public):
        raise VitkitError(f"{repo} is public; upload to it with `vitkit push --public`, or choose another name")
    return remote


def download(repo: str, remote: Remote, name: str) -> bytes | None:
    url = hf_hub_url(repo, name, repo_type="dataset", revision=remote.commit)
    return fetch(url, {}, with_token=True) if name in remote.files else None


def _look_up(repo: str) -> Remote:
    api = HfApi()
    try:
        info = api.dataset_info(repo, revision="main")
    except RepositoryNotFoundError:
        return Remote(exists=False)
    try:
        entries = list(api.list_repo_tree(repo, recursive=True, repo_type="dataset"))
    except RemoteEntryNotFoundError:  # a repository with no files
        entries = []
    files = {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}
    return Remote(True, bool(info.private), info.sha, files)


def plan_changes(repo: str, remote: Remote, folder: Path, manifest: Manifest) -> Changes:
    listed = {file.path: file.bytes for file in manifest.files()}
    # A name holds its build's hash, so a file of the same name and size is the same file.
    missing = [path for path, size in listed.items() if path not in remote.files or remote.files[path].size != size]
    switch = {name: (folder / name).read_bytes() for name in (CARD, MANIFEST)}
    if CARD in remote.files and not _same(remote, CARD, switch[CARD]) and switch[CARD] == write_card(manifest).encode():
        # The local card has nothing of the user's, so keep whatever they wrote on the Hub.
        theirs = download(repo, remote, CARD)
        switch[CARD] = write_card(manifest, theirs.decode(errors="replace") if theirs else None).encode()
    return Changes(
        {path: folder / path for path in missing},
        {name: content for name, content in switch.items() if not _same(remote, name, content)},
        sorted(path for path in remote.files if OUR_FILE.fullmatch(path) and path not in listed),
    )


def _same(remote: Remote, path: str, content: bytes) -> bool:
    blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
    return path in remote.files and remote.files[path].blob_id == blob


def commit_changes(repo: str, changes: Changes, parent: str | None) -> None:
    """Shards go first, in as many commits as they need. The last commit switches readers over."""
    uploads = list(changes.shards.items())
    batches = [uploads[start : start + FILES_A_COMMIT] for start in range(0, len(uploads) or 1, FILES_A_COMMIT)]
    for number, batch in enumerate(track(batches, "Uploading", len(batches)), 1):
        operations: list[CommitOperationAdd | CommitOperationDelete] = [CommitOperationAdd(*item) for item in batch]
        if number == len(batches):
            operations += [CommitOperationAdd(*item) for item in changes.switch.items()]
            operations += [CommitOperationDelete(path) for path in changes.deletions]
        if operations:
            message = f"Upload vitkit shards ({number} of {len(batches)})"
            parent = (
                HfApi()
                .create_commit(repo, operations, commit_message=message, repo_type="dataset", parent_commit=parent)
                .oid
            )


def files_url(repo: str, revision: str | None) -> str:
    """The base URL of a repository's files, pinned to one commit so that a later push cannot mix two builds."""
    with hub_errors(repo):
        commit = HfApi().dataset_info(repo, revision=revision or "main").sha
        return hf_hub_url(repo, MANIFEST, repo_type="dataset", revision=commit).removesuffix(f"/{MANIFEST}")


def fetch(url: str, headers: dict[str, str], *, with_token: bool) -> bytes | None:
    """A file or a range of one, with retries; None if it is not there."""
    name = url.rpartition("/")[2]
    headers = build_hf_headers(token=None if with_token else False) | {"Accept-Encoding": "identity"} | headers
    with hub_errors(name), http_stream_backoff("GET", url, headers=headers, timeout=60) as response:
        if response.status_code == 404:
            return None
        hf_raise_for_status(response)
        if "Range" in headers and response.status_code != 206:
            raise VitkitError(f"{name}: the server ignores range requests; download the folder, or use another server")
        return response.read()
