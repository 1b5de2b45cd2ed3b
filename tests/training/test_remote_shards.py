"""TreeDataset on the Hub, behind HTTP and in a bucket, through their real clients on loopback."""

import json
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

import vitkit
from tests.support.helpers import REPOSITORY, chat, process, snapshot, write_json
from vitkit import DataError, TreeDataset, VitkitError
from vitkit.storage.files import cache_folder

SAMPLES, SHARDS = 1200, 24
SHARD_BYTES = 52_224
ALL, A_THIRD = "1GB", f"{SHARD_BYTES * SHARDS // 3}B"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    source = write_json(folder / "a.json", [chat("Q", f"Answer {n}") for n in range(SAMPLES)])
    vitkit.shard(source, folder / "shards", shards=SHARDS, workers=1)
    return folder / "shards"


@pytest.fixture
def url(hub, local):
    hub.private, hub.files = True, snapshot(local)
    return f"{hub.url}/files/resolve/main"


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


def downloads(hub):
    return Counter(path for _, path, _ in hub.requests if path.endswith(".tar"))


def cached():
    return sorted((cache_folder() / "shards").glob("*"))


def cached_bytes():
    return sum(path.stat().st_size for path in cached())


def keys(dataset, epoch=0):
    dataset.set_epoch(epoch)
    return [sample.key for sample in dataset]


def on_two_ranks(location, cache_size):
    """The keys of two epochs. The ranks keep in step, as in training."""
    command, seen = [sys.executable, REPOSITORY / "tests/support/remote_epochs.py", location, cache_size], []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with ExitStack() as stack:
        ranks = [stack.enter_context(subprocess.Popen([*command, rank, "2"], **pipes)) for rank in "01"]
        for lines in zip(*(rank.stdout for rank in ranks), strict=True):
            seen += [key for line in lines for key in json.loads(line)]
            for rank in ranks:
                rank.stdin.write(b"\n")
    assert [rank.returncode for rank in ranks] == [0, 0]
    return seen


def test_ranks_and_workers_download_a_split_that_fits_once_and_read_it_as_a_local_one(hub, url, local):
    dataset = TreeDataset(local, 4)
    assert on_two_ranks("hf://datasets/me/data", ALL) == keys(dataset, 0) + keys(dataset, 1)
    assert list(downloads(hub).values()) == [1] * SHARDS
    assert {token for _, path, token in hub.requests if path.endswith(".tar")} == {"Bearer hf_test"}


def test_ranks_and_workers_download_a_larger_split_once_an_epoch(hub, url):
    seen = on_two_ranks("hf://datasets/me/data", A_THIRD)
    assert max(downloads(hub).values()) <= 2
    assert cached_bytes() <= int(A_THIRD[:-1])
    dataset = TreeDataset(url, 4, cache_size=A_THIRD)
    assert seen == keys(dataset, 0) + keys(dataset, 1)


@pytest.mark.parametrize("room", [2, 3, 8, SHARDS - 1])
def test_a_larger_split_stays_within_the_limit_and_gives_each_sample_once(hub, url, local, room):
    dataset, seen = TreeDataset(url, 4, cache_size=f"{room * SHARD_BYTES}B"), []
    for sample in dataset:
        seen.append(sample)
        assert cached_bytes() <= room * SHARD_BYTES
    assert sorted(seen) == list(vitkit.open_shards(local))
    assert list(downloads(hub).values()) == [1] * SHARDS


def test_the_order_of_a_larger_split_mixes_shards_and_follows_seed_and_epoch(url):
    dataset = TreeDataset(url, 4, cache_size=A_THIRD)
    first = keys(dataset)
    assert len({int(key[-9:]) * SHARDS // SAMPLES for key in first[600:620]}) > 1
    assert keys(dataset, 1) != first
    assert keys(TreeDataset(url, 4, cache_size=A_THIRD, seed=1)) != first
    assert keys(pickle.loads(pickle.dumps(TreeDataset(url, 6, cache_size=A_THIRD)))) == first


def test_resuming_downloads_only_the_shards_that_are_left(hub, url):
    dataset = TreeDataset(url, 4, cache_size=A_THIRD)
    rest = [dataset[index].key for batch in dataset.batches(start_step=270) for index in batch]
    assert downloads(hub).total() <= 5
    assert rest == keys(dataset)[270 * 4 :]


def test_the_shards_that_were_passed_in_still_read_by_range(hub, url):
    shards = vitkit.open_shards(url)
    TreeDataset(shards, 4)
    hub.bytes_served = 0
    assert shards[41].key == "train_000000041"
    assert hub.bytes_served < 4096
    assert cached() == []


@pytest.mark.parametrize("fault", [429, 500, 503, "drop", "cut"])
def test_a_failed_request_is_repeated_alone(hub, url, local, fault, no_waiting, monkeypatch):
    monkeypatch.setattr("vitkit.storage.copies.PIECE_BYTES", SHARD_BYTES // 3)
    hub.faults = [("manifest", fault), (".idx", fault), (".tar", fault), (".tar", fault)]
    assert TreeDataset(url, 4)[0] == TreeDataset(local, 4)[0]
    assert downloads(hub).total() == 3 + 2


def test_finding_the_hubs_commit_is_repeated_too(hub, url):
    hub.faults = [("/revision/", 503), ("/revision/", "cut")]
    assert process("-c", "import vitkit; print(len(vitkit.open_shards('hf://me/data')))").stdout == f"{SAMPLES}\n"


@pytest.mark.parametrize("fault", [503, "cut"])
def test_retries_end(hub, url, fault, no_waiting):
    hub.faults = [(".tar", fault)] * 100
    with pytest.raises(VitkitError, match=r"\.tar: "):
        TreeDataset(url, 4)[0]
    assert downloads(hub).total() == 6
    assert cached() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tar: tar[:-1] + b"x", "fails its checksum"),
        (lambda tar: tar[:-1], "is cut off"),
        (lambda tar: None, "is missing"),
    ],
)
def test_a_shard_that_differs_from_the_manifest_is_not_kept(hub, url, change, cause):
    hub.files |= {name: change(content) for name, content in hub.files.items() if name.endswith(".tar")}
    with pytest.raises(DataError, match=cause):
        TreeDataset(url, 4)[0]
    assert cached() == []


def test_a_killed_download_is_made_again_and_leaves_nothing(hub, url, local):
    hub.faults = [(".tar", stall := threading.Event())]
    with subprocess.Popen([sys.executable, "-c", f"import vitkit; vitkit.TreeDataset({url!r}, 4)[0]"]) as reader:
        while hub.faults and reader.poll() is None:
            time.sleep(0.05)
        reader.kill()
    stall.set()
    assert {path.suffix for path in cached()} == {".lock", ".part"}
    assert TreeDataset(url, 4)[0] == TreeDataset(local, 4)[0]
    assert [path.suffix for path in cached()] == [""]


def test_eviction_does_not_break_a_reader(url, local):
    shards = TreeDataset(url, 4, cache_size=A_THIRD).shards
    reader = iter(shards)
    first, (copy,) = next(reader), cached()
    shards[SAMPLES // 2 :]
    assert not copy.exists()
    assert [first, *reader] == list(vitkit.open_shards(local))


def test_a_copy_that_was_damaged_in_the_cache_is_replaced(url):
    dataset = TreeDataset(url, 4)
    sample, (copy,) = dataset[0], cached()
    os.truncate(copy, 512)
    assert dataset[0] == sample
    copy.write_bytes(copy.read_bytes().replace(b"Answer", b"Answor"))
    with pytest.raises(DataError, match="cached copy"):
        dataset[0]
    assert dataset[0] == sample


def test_another_split_is_evicted_only_once_it_is_idle(hub, url, shards):
    keys(TreeDataset(url, 4))
    theirs, hub.files = cached(), snapshot(shards)
    other = TreeDataset(url, 1, cache_size=A_THIRD).shards
    other[0]
    assert set(theirs) < set(cached())
    for path in theirs:
        os.utime(path, (0, 0))
    other[-1]
    assert cached_bytes() <= int(A_THIRD[:-1])


@pytest.mark.parametrize(
    ("size", "cause"), [("70kB", f"must be {2 * SHARD_BYTES:,} bytes or more"), (50, "50 is not valid")]
)
def test_a_cache_size_that_cannot_work_is_refused(url, size, cause):
    with pytest.raises(VitkitError, match=cause):
        TreeDataset(url, 4, cache_size=size)


def test_a_cache_that_cannot_be_written_is_named(url, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("VITKIT_CACHE", "file")
    with pytest.raises(VitkitError, match="set VITKIT_CACHE"):
        TreeDataset(url, 4)[0]


def test_forked_workers_download_from_a_bucket(s3, local):
    s3.mkdir("training")
    s3.pipe({f"training/{name}": content for name, content in snapshot(local).items()})
    dataset = TreeDataset(local, 4)
    assert on_two_ranks("s3://training", ALL) == keys(dataset, 0) + keys(dataset, 1)
    assert len(cached()) == SHARDS
