"""The last step of a build: make it the folder's current one, whole or not at all.

New files have new names, so moving them in disturbs nothing. The card and the manifest then switch readers over,
and only after that are old files deleted.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from xxhash import xxh3_128_hexdigest

from vitkit.runtime.errors import VitkitError
from vitkit.shards import card
from vitkit.shards.manifest import (
    CARD,
    FORMAT,
    MANIFEST,
    OUR_FILE,
    Counts,
    File,
    Manifest,
    Settings,
    Shard,
    Split,
    holds_shards,
    index_path,
    load_manifest,
    shard_path,
)
from vitkit.shards.write import WrittenShard
from vitkit.tree import VERSION


def current_state(folder: Path) -> tuple[Manifest, str | None]:
    """The folder's manifest and card so far. Refuses a folder in which either name is someone else's."""
    ours = holds_shards(folder)
    text = (folder / CARD).read_text("utf-8", "surrogateescape") if (folder / CARD).exists() else None
    for name, foreign in (
        (MANIFEST, (folder / MANIFEST).exists()),
        (CARD, text is not None and card.BEGIN not in text),
    ):
        if foreign and not ours:
            raise VitkitError(f"{folder / name} is not vitkit's, and would be replaced; choose another folder with -o")
    manifest = load_manifest(folder) if ours else Manifest(FORMAT, VERSION, {})
    card.write_card(manifest, text)  # a card that cannot be updated should stop the build now, not at its end
    return manifest, text


def publish(
    folder: Path,
    stage: Path,
    name: str,
    written: Sequence[WrittenShard],
    settings: Settings,
    counts: Counts,
    members: set[str],
) -> Split:
    manifest, earlier_card = current_state(folder)
    # The checksums cover the plan and the images' content, so one BUILD never names two different sets of bytes.
    build = xxh3_128_hexdigest(msgspec.json.encode([settings, [shard.checksum for shard in written]]))[:12]
    shards = [
        Shard(shard_path(name, build, number), shard.size, shard.checksum, shard.samples)
        for number, shard in enumerate(written)
    ]
    offsets = b"".join(shard.offsets for shard in written)
    index = File(index_path(name, build), len(offsets), xxh3_128_hexdigest(offsets))
    split = Split(build, settings, counts, sorted(members), shards, index)
    manifest.splits = dict(sorted((manifest.splits | {name: split}).items()))

    moves = {entry.path: shard.path for entry, shard in zip(shards, written, strict=True)}
    card_bytes = card.write_card(manifest, earlier_card).encode(errors="surrogateescape")
    for path, content in ((index.path, offsets), (CARD, card_bytes), (MANIFEST, manifest.encode())):
        moves[path] = stage / Path(path).name
        moves[path].write_bytes(content)
    for path, staged in moves.items():
        (folder / path).parent.mkdir(exist_ok=True)
        staged.replace(folder / path)

    current = {file.path for file in manifest.files()}
    for old in (*folder.glob(f"data/{name}-*.tar"), *folder.glob(f"index/{name}-*.idx")):
        if OUR_FILE.fullmatch(path := old.relative_to(folder).as_posix()) and path not in current:
            old.unlink()
    return split
