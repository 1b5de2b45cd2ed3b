"""The list of what a recipe removed, and why."""

from vitkit.formats.values import encoder
from vitkit.tree import Tree

REMOVED_PREFIX = b'{"removed":'


def removal_line(step: str, reason: str, tree: Tree, match: str = "", turn: int | None = None) -> bytes:
    """`match` is what the record, or its `turn`, was found to repeat."""
    entry: dict[str, object] = {"removed": step, "reason": reason, "source": tree.source, "id": tree.id}
    if turn is not None:
        entry["turn"] = turn
    if match:
        entry["match"] = match
    return encoder.encode(entry) + b"\n"
