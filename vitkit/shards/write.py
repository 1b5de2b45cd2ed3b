"""The third step of a build: write each shard by itself. A fault here aborts the build."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128

from vitkit.runtime.errors import VitkitError
from vitkit.runtime.spool import read_entries
from vitkit.shards import tar
from vitkit.shards.check import ImageSpan, Pending
from vitkit.shards.manifest import sample_key
from vitkit.shards.plan import ShardPlan

_BUFFER_BYTES = 1 << 20
_decoder = msgspec.msgpack.Decoder(Pending)


class WrittenShard(NamedTuple):
    path: Path
    samples: int
    size: int
    checksum: str
    offsets: bytes
    """Its part of the index: where each sample starts, and where the last one ends."""


def write_shard(folder: Path, split: str, plan: ShardPlan) -> WrittenShard:
    path = folder / f"{plan.number}.tar"
    digest = xxh3_128()
    offsets = [0]
    with path.open("wb", buffering=_BUFFER_BYTES) as file:

        def add(name: str, content: bytes) -> int:
            for piece in (tar.header(name, len(content)), content, tar.padding(len(content))):
                digest.update(piece)
                file.write(piece)
            return tar.stored_size(len(content))

        for number, entry in enumerate(read_entries(folder, plan.places.tolist()), plan.first_sample):
            sample, key = _decoder.decode(entry), sample_key(split, number)
            size = add(f"{key}.json", sample.json)
            for image in sample.images:
                size += add(f"{key}.{image.member}", _read(image))
            offsets.append(offsets[-1] + size)
        digest.update(tar.END_OF_ARCHIVE)
        file.write(tar.END_OF_ARCHIVE)
    index = struct.pack(f"<{len(offsets)}Q", *offsets)
    return WrittenShard(path, len(plan.places), offsets[-1] + len(tar.END_OF_ARCHIVE), digest.hexdigest(), index)


def _read(image: ImageSpan) -> bytes:
    file = os.open(image.path, os.O_RDONLY)
    try:
        content = os.pread(file, image.size + image.whole_file, image.start)  # one byte more shows a file that grew
    finally:
        os.close(file)
    if len(content) != image.size:
        raise VitkitError(f"{os.fsdecode(image.path)} changed after it was checked; run the command again")
    return content
