"""The interface between the reader and a dialect."""

from collections.abc import Callable, Iterable, Mapping

from vitkit.formats.conversation import Draft
from vitkit.formats.values import Record
from vitkit.runtime.faults import Remarks

FOLLOW_UP_KEY = "follow_up"


class Fields:
    """The keys of one shape of record, as a dialect claims them. Unclaimed keys are kept in `meta`."""

    def __init__(self, keys: Iterable[str], mapping: Mapping[str, str], needs_answer: bool = True) -> None:
        self.unclaimed = list(keys)
        self.mapping, self.needs_answer = mapping, needs_answer

    def find(self, role: str, *names: str) -> str | None:
        """The key that the user mapped to `role`, else the first of `names` in any case."""
        if role in self.mapping:
            names = (self.mapping[role],)
            available = self.unclaimed
        else:
            available = [key for key in self.unclaimed if key not in self.mapping.values()]
        folded = {_fold(key): key for key in reversed(available)}
        return next(
            (name if name in available else folded[_fold(name)] for name in names if _fold(name) in folded), None
        )

    def claim(self, role: str, *names: str) -> str | None:
        key = self.find(role, *names)
        if key is not None:
            self.unclaimed.remove(key)
        return key


def _fold(key: str) -> str:
    return key.strip().lower().replace(" ", "_").replace("-", "_")


def is_set(flag: object) -> bool:
    """A yes-or-no field, from JSON or from a table's cell."""
    return str(flag).strip().lower() in ("true", "1", "yes")


Read = Callable[[Record, Draft, Remarks], None]
"""Fills in the draft's texts from a record. The reader has already set its images and system prompt."""

Dialect = Callable[[Fields], tuple[Read, dict[str, str]] | None]
"""Given a shape of record: the function that reads it and its spelling, or None if it is another dialect's."""
