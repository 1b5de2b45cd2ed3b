"""A recipe's sources, with LLaVA-OneVision's YAML lists and InternVL's meta files spelled out."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec
import yaml
from msgspec import Meta, Struct
from msgspec.structs import replace

from vitkit.jobs.paths import stem
from vitkit.jobs.recipe import SourceEntry
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.files import as_url

_STRATEGY = r"^(?:all|(first|end|random):([1-9]\d*%?))$"
_PICKS = {"first": "first", "end": "last", "random": "random"}


class _OneVision(Struct):
    json_path: str
    sampling_strategy: Annotated[str, Meta(pattern=_STRATEGY)] = "all"


class _OneVisionList(Struct):
    datasets: list[_OneVision]


class _InternVL(Struct):
    annotation: str
    root: str | None = None
    repeat_time: Annotated[float, Meta(gt=0, le=10_000)] = 1


def located(path: str, base: Path) -> str:
    """A path of a recipe that lies in `base`."""
    return path if as_url(path) else os.path.join(base, os.path.expanduser(path)).removeprefix("./")


def spelled_out(entries: Sequence[SourceEntry], base: Path) -> list[SourceEntry]:
    """One entry a source, each with a name of its own, and with paths that start from the working folder."""
    sources: list[SourceEntry] = []
    for entry in entries:
        images, allowed = entry.images and located(entry.images, base), [located(at, base) for at in entry.allow_paths]
        entry = replace(entry, images=images, allow_paths=allowed)
        if entry.path:
            paths = [located(path, base) for path in ([entry.path] if isinstance(entry.path, str) else entry.path)]
            sources.append(replace(entry, path=paths, name=entry.name or stem(Path(paths[0]))))
        else:
            sources += _from_list(entry, base)
    stated = Counter(entry.name for entry in entries if entry.name)
    if repeated := [name for name, count in stated.items() if count > 1]:
        raise VitkitError(f"two sources have the `name` {repeated[0]!r}")
    taken: set[str] = set()
    for source in sources:
        name, number = source.name, 1
        while source.name in taken:
            source.name = f"{name}-{(number := number + 1)}"
        taken.add(source.name)
    return sources


def _from_list(entry: SourceEntry, base: Path) -> list[SourceEntry]:
    path = Path(located(entry.source_list or "", base))
    folder = located(entry.folder, base) if entry.folder else str(base)
    try:
        listed = list(_listed(path, replace(entry, source_list=None, path="?", folder=None, skip=[]), folder))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise VitkitError(f"{path} is no LLaVA-OneVision list or InternVL meta file: {error}") from None
    if unknown := set(entry.skip).difference(source.name for source in listed):
        raise VitkitError(f"`skip` names {min(unknown)!r}, which {path} does not list")
    kept = [source for source in listed if source.name not in entry.skip]
    if absent := [source.name for source in kept if not (as_url(at := str(source.path)) or os.path.exists(at))]:
        raise VitkitError(
            f"{len(absent):,} of the {len(kept):,} files of {path} are not under {folder}; set `folder`, or leave "
            f"them out with skip = {msgspec.json.format(msgspec.json.encode(absent), indent=0).decode()}"
        )
    if not kept:
        raise VitkitError(f"{path} lists no source that is not skipped")
    return kept


def _listed(path: Path, shared: SourceEntry, folder: str) -> Iterator[SourceEntry]:
    if path.suffix == ".json":
        for name, one in msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, _InternVL]).items():
            if one.repeat_time > 1 and one.repeat_time % 1:
                raise ValueError(f"the repeat_time of {name} is above 1 and not whole")
            cap = f"{Decimal(str(one.repeat_time)) * 100:f}%" if one.repeat_time < 1 else None
            images = shared.images or (_under(folder, one.root) if one.root else folder)
            source = replace(shared, name=name, path=_under(folder, one.annotation), images=images)
            yield replace(source, cap=cap, pick="first", repeat=max(int(one.repeat_time), 1))
        return
    for file in msgspec.convert(yaml.safe_load(path.read_bytes()), _OneVisionList).datasets:
        source = replace(shared, name=stem(Path(file.json_path)), path=_under(folder, file.json_path))
        if (strategy := re.match(_STRATEGY, file.sampling_strategy)) and strategy[1]:
            source = replace(source, cap=strategy[2], pick=_PICKS[strategy[1]])
        yield source


def _under(folder: str, path: str) -> str:
    """A list holds paths of its author's machine. The longest ending of one that exists in `folder` is meant."""
    if as_url(path):
        return path
    parts = PurePosixPath(path).parts
    endings = [os.path.join(folder, *parts[start:]) for start in range(len(parts))]
    return next(filter(os.path.exists, endings), endings[-1] if as_url(folder) and os.path.isabs(path) else endings[0])
