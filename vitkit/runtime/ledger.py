"""The account of a run: records read = written + merged + rejected, with every fault grouped by kind."""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec import Struct

from vitkit.runtime.faults import Action, Fault, Kind, Remarks

EXAMPLES = 3
DETAIL_LENGTH = 200
REJECT_PREFIX = b'{"rejected":'


class Original(NamedTuple):
    """A record as its source holds it."""

    file: str
    row: int
    line: int | None
    text: bytes


class Example(Struct):
    where: str
    detail: str


class Finding(Struct):
    """All the occurrences of one kind of fault."""

    kind: str
    action: Action
    cause: str
    fix: str
    count: int = 0
    examples: list[Example] = []


@dataclass
class Ledger:
    read: int = 0
    written: int = 0
    merged: int = 0
    repaired: int = 0
    rejected: int = 0
    turns: int = 0
    by_kind: dict[str, Finding] = field(default_factory=dict)
    reject_lines: list[bytes] = field(default_factory=list)

    def count(self, kind: Kind, where: str, detail: str, times: int = 1) -> None:
        finding = self.by_kind.get(kind.slug)
        if finding is None:
            finding = self.by_kind[kind.slug] = Finding(kind.slug, kind.action, kind.cause, kind.fix)
        finding.count += times
        if len(finding.examples) < EXAMPLES:
            finding.examples.append(Example(where, _printable(detail)))

    def remark(self, where: str, remarks: Remarks) -> None:
        """Book what was repaired or noted in one record."""
        repaired = False
        for kind, detail in remarks:
            self.count(kind, where, detail)
            repaired |= kind.action == "repaired"
        self.repaired += repaired

    def reject(self, original: Original, fault: Fault) -> None:
        """Book a rejected record, and keep its text whole for the rejects file."""
        self.rejected += 1
        (file, row, line, record), kind = original, fault.kind
        self.count(kind, f"{file}:{row}" + (f" (line {line})" if line not in (None, row) else ""), fault.detail)
        entry = {"rejected": kind.slug, "file": file, "row": row, "line": line}
        entry |= {"cause": kind.cause, "detail": _printable(fault.detail), "fix": kind.fix}
        try:
            record.decode()
            # Valid JSON has line breaks only between tokens.
            whole = {"record": msgspec.json.decode(b" ".join(record.splitlines()), type=msgspec.Raw)}
            msgspec.json.decode(record, type=msgspec.Raw)
            line_text = msgspec.json.encode(entry | whole)
        except (ValueError, RecursionError):
            line_text = msgspec.json.encode(entry | {"text": record.decode(errors="backslashreplace")})
        self.reject_lines.append(line_text + b"\n")

    def add(self, other: "Ledger") -> None:
        """Take in the counts of a later block. Its reject lines are the caller's to write."""
        self.read += other.read
        self.written += other.written
        self.merged += other.merged
        self.repaired += other.repaired
        self.rejected += other.rejected
        self.turns += other.turns
        for slug, theirs in other.by_kind.items():
            ours = self.by_kind.setdefault(slug, theirs)
            if ours is not theirs:
                ours.count += theirs.count
                ours.examples = (ours.examples + theirs.examples)[:EXAMPLES]

    def first_fault(self) -> str:
        """The commonest reason for rejecting a record, if any was."""
        if not self.rejected:
            return ""
        first = self.findings()[0]
        return f"{first.examples[0].where}: {first.cause} ({first.examples[0].detail}); {first.fix}"

    def findings(self) -> list[Finding]:
        """Rejections first, then repairs, then notes; the commonest first."""
        order = ["rejected", "repaired", "noted"]
        return sorted(self.by_kind.values(), key=lambda finding: (order.index(finding.action), -finding.count))


def _printable(detail: str) -> str:
    clipped = detail if len(detail) <= DETAIL_LENGTH else detail[:DETAIL_LENGTH] + "…"
    return clipped.encode(errors="backslashreplace").decode()
