"""Telling vitkit's own outputs, which a rerun replaces, from users' files, which nothing touches."""

from pathlib import Path

from vitkit.formats.tree_file import TREE_PREFIX
from vitkit.runtime.files import checksum, head
from vitkit.runtime.ledger import REJECT_PREFIX

REJECTS_SUFFIX = ".rejects.jsonl"


def is_tree_file(path: Path) -> bool:
    return head(path, len(TREE_PREFIX) + 8).startswith(TREE_PREFIX + b'1,"uid":')


def is_rejects_file(path: Path) -> bool:
    return head(path, len(REJECT_PREFIX)) == REJECT_PREFIX


def is_export(path: Path) -> bool:
    """An export looks just like a user's own file, so a hidden stamp beside it holds its checksum."""
    stamps = head(_stamp_path(path), 1024).decode(errors="replace").split()
    return bool(stamps) and path.is_file() and checksum(path) in stamps


def stamp_export(staged: Path, output: Path) -> None:
    """Call before the rename. The earlier checksum stays valid, in case a kill comes between the two."""
    earlier = [checksum(output)] if output.is_file() else []
    _stamp_path(output).write_text("\n".join([checksum(staged), *earlier, ""]))


def _stamp_path(output: Path) -> Path:
    return output.parent / f".{output.name}.vitkit"
