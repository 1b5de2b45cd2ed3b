"""Which files a command's SRC arguments mean."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from vitkit.formats.containers import DATA_SUFFIXES
from vitkit.formats.reader import SourceFile
from vitkit.formats.tree_file import TREE_SUFFIX
from vitkit.jobs.outputs import REJECTS_SUFFIX, is_export
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.files import StrPath
from vitkit.shards.manifest import holds_shards

Sources = StrPath | Sequence[StrPath] | None
"""Files, folders, globs or shard folders. None means the working folder's one tree file."""

_CATALOGUES = ("dataset_info.json", "dataset_infos.json", "state.json")


def as_paths(sources: Sources, *, ignoring: str | None = None) -> list[Path]:
    if isinstance(sources, str | os.PathLike):
        return [Path(sources)]
    if sources:
        return [Path(source) for source in sources]
    trees = sorted(path for path in Path().glob(f"[!.]*{TREE_SUFFIX}") if not (ignoring and path.match(ignoring)))
    if len(trees) != 1:
        found = f"several tree files ({', '.join(map(str, trees))})" if trees else f"no *{TREE_SUFFIX}"
        raise VitkitError(f"this folder holds {found}; name the source")
    return trees


def stem(path: Path) -> str:
    """A source's name without the suffixes that say how it is stored."""
    name = Path(os.path.abspath(path)).name.removesuffix(".gz")
    if name.endswith(TREE_SUFFIX):
        return name.removesuffix(TREE_SUFFIX)
    return Path(name).stem if name.lower().endswith((*DATA_SUFFIXES, ".txt")) else name


def default_name(paths: Sequence[Path]) -> str:
    """What outputs are named after: the one source, or else the working folder."""
    return stem(paths[0]) if len(paths) == 1 and paths[0].exists() else stem(Path())


def find_files(paths: Sequence[Path]) -> dict[Path, SourceFile]:
    """Each data file or shard folder, once, under the shortest name that tells it from the others."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in _expand(path):
            found.setdefault(os.path.realpath(file), file)
    absolute = {path: Path(os.path.abspath(path)) for path in found.values()}
    common = os.path.commonpath([path.parent for path in absolute.values()])
    stems = Counter(map(stem, absolute))
    files = {}
    for path, full in absolute.items():
        label, name = (full.name, stem(full)) if stems[stem(full)] == 1 else [str(full.relative_to(common))] * 2
        files[path] = SourceFile(_encodable(label), _encodable(name), str(full.parent))
    return files


def _encodable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _expand(path: Path) -> list[Path]:
    if path.is_file() or holds_shards(path):
        return [path]
    if path.is_dir():
        files = list(_data_files(path))
    elif path.exists():
        raise VitkitError(f"{path} is not a regular file; save it to one first")
    else:
        matches = [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]
        if not matches:
            raise VitkitError(f"{path}: no such file or folder")
        files = [match for match in matches if match.is_file() or holds_shards(match)]
    # A rerun must not read what the last run wrote.
    files = [file for file in files if not file.name.endswith((REJECTS_SUFFIX, ".answers.jsonl"))] or files
    originals = [file for file in files if not is_export(file)] or files
    stems = {stem(file) for file in originals if not file.name.endswith(TREE_SUFFIX)}
    made_here = stems | {stem(path), stem(Path())} if stems else set()
    files = [
        f for f in originals if not (f.name.endswith(TREE_SUFFIX) and stem(f).removesuffix(".resampled") in made_here)
    ]
    if not files:
        raise VitkitError(f"{path} holds no data files ({', '.join(DATA_SUFFIXES)}, plain or gzipped)")
    return files


def _data_files(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and not holds_shards(Path(folder, name)))
        for name in sorted(names):
            if name[0] != "." and name.lower().removesuffix(".gz").endswith(DATA_SUFFIXES) and name not in _CATALOGUES:
                yield Path(folder, name)
