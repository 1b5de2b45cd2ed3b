"""Amounts that users give as a count, a percentage or a size in bytes."""

import re
from dataclasses import dataclass
from fractions import Fraction

from vitkit.runtime.errors import VitkitError
from vitkit.runtime.options import Option, Words

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_SMALLEST_BARE_SIZE = 100_000


@dataclass(frozen=True)
class Amount:
    number: Fraction
    is_share: bool

    @classmethod
    def parse(cls, text: str | int, option: str) -> "Amount":
        match = re.fullmatch(r"(\d+)|(\d*\.?\d+) ?%", str(text).strip())
        if not match or Fraction(match[2] or 0) > 100:
            raise VitkitError(
                Option(option), f" {text!r} is not valid; give a count such as 10, or a share such as 0.5%"
            )
        return cls(Fraction(match[1]) if match[1] else Fraction(match[2]) / 100, is_share=not match[1])

    def of(self, total: int) -> Fraction:
        return self.number * total if self.is_share else self.number


def parse_size(size: str | int, name: Words, *advice: Words) -> int:
    match = re.fullmatch(r"(\d*\.?\d+) ?(([kmgt]i?)?b?)", str(size).strip().lower())
    amount = int(float(match[1]) * _UNITS[match[3] or ""]) if match else 0
    if not match or amount < (1 if match[2] else _SMALLEST_BARE_SIZE):  # a small bare number is likely a count
        raise VitkitError(name, f" {size!r} is not valid; give a size such as 500MB", *advice)
    return amount
