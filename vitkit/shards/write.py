"""The third step of a build: write each shard by itself. A fault here aborts the build."""

import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from xxhash import xxh3_128

from vitkit.runtime.errors import VitkitError
from vitkit.runtime.remote import origin, read_remote, shown
from vitkit.runtime.spool import read_entries
from vitkit.shards import tar
from vitkit.shards.check import ImageSpan, Pending
from vitkit.shards.destinations import Destination
from vitkit.shards.manifest import sample_key
from vitkit.shards.plan import ShardPlan

_UNFINISHED = ".unfinished"
_BUFFER_BYTES = 1 << 20
_decoder = msgspec.msgpack.Decoder(Pending)


class WrittenShard(msgspec.Struct):
    name: str
    samples: int
    size: int
    checksum: str
    offsets: bytes
    """Its part of the index: where each sample starts, and where the last one ends."""
    resumed: bool = False


def write_shard(spools: Path, folder: Destination, split: str, plan: ShardPlan) -> WrittenShard:
    """A finished shard waits in the destination with a note about it, where a later run with its plan finds it."""
    name = _unfinished(split, plan.key)
    with suppress(msgspec.DecodeError):
        earlier = msgspec.msgpack.decode(folder.read(f"{name}.note") or b"", type=WrittenShard)
        if earlier.name == name and folder.holds(name, earlier.size, earlier.checksum):
            return msgspec.structs.replace(earlier, resumed=True)
    path = spools / f"{plan.number}.tar"
    written = _write(path, split, plan)
    folder.put(path, name)
    path.write_bytes(msgspec.msgpack.encode(written))
    folder.put(path, f"{name}.note")
    return written


def clear_unfinished(folder: Destination, split: str, keep: Iterable[ShardPlan] = ()) -> None:
    kept = {_unfinished(split, plan.key) for plan in keep}
    left = (name for name in folder.names(_UNFINISHED) if name.startswith(_unfinished(split, "")))
    folder.remove([name for name in left if name.removesuffix(".note") not in kept])


def _unfinished(split: str, key: str) -> str:
    return f"{_UNFINISHED}/{split}-{key}"


def _write(path: Path, split: str, plan: ShardPlan) -> WrittenShard:
    digest = xxh3_128()
    offsets = [0]
    with path.open("wb", buffering=_BUFFER_BYTES) as file:

        def add(name: str, content: bytes) -> int:
            for piece in (tar.header(name, len(content)), content, tar.padding(len(content))):
                digest.update(piece)
                file.write(piece)
            return tar.stored_size(len(content))

        for number, entry in enumerate(read_entries(path.parent, plan.places.tolist()), plan.first_sample):
            sample, key = _decoder.decode(entry), sample_key(split, number)
            size = add(f"{key}.json", sample.json)
            for image in sample.images:
                size += add(f"{key}.{image.member}", _read(image))
            offsets.append(offsets[-1] + size)
        digest.update(tar.END_OF_ARCHIVE)
        file.write(tar.END_OF_ARCHIVE)
    index = struct.pack(f"<{len(offsets)}Q", *offsets)
    size = offsets[-1] + len(tar.END_OF_ARCHIVE)
    return WrittenShard(_unfinished(split, plan.key), len(plan.places), size, digest.hexdigest(), index)


def _read(image: ImageSpan) -> bytes:
    path = os.fsdecode(image.path)
    if image.whole_file and (url := origin(path)):
        content = read_remote(url)
    else:
        file = os.open(image.path, os.O_RDONLY)
        try:
            content = os.pread(file, image.size + image.whole_file, image.start)  # a byte more shows a file that grew
        finally:
            os.close(file)
    if len(content) != image.size:
        raise VitkitError(f"{shown(path)} changed after it was checked; run the command again")
    return content
