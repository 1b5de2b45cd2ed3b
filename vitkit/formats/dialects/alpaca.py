"""Alpaca's instruction, input and output, with LLaMA-Factory's optional history."""

from vitkit.formats.conversation import Draft
from vitkit.formats.dialects.base import Fields, Read
from vitkit.formats.dialects.pairs import read_pairs
from vitkit.formats.values import Record, as_list, as_text
from vitkit.runtime.faults import Remarks


def bind(fields: Fields) -> tuple[Read, dict[str, str]] | None:
    instruction, output = fields.claim("question", "instruction"), fields.claim("answer", "output", "response")
    if instruction is None or output is None:
        return None
    inputs = [key for name in ("input", "inputs", "context", "question") if (key := fields.claim("input", name))]
    history = fields.claim("history", "history")

    def read(record: Record, draft: Draft, _: Remarks) -> None:
        if history:
            read_pairs(as_list(record[history], history), draft)
        pieces = [as_text(record[key], key) for key in (instruction, *inputs)]
        draft.texts += "\n".join(filter(str.strip, pieces)), as_text(record[output], output)

    return read, {}
