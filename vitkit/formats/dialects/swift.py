"""ms-swift's query, response and history."""

from vitkit.formats.conversation import Draft
from vitkit.formats.dialects.base import Fields, Read
from vitkit.formats.dialects.pairs import read_pairs
from vitkit.formats.values import Record, as_list, as_text
from vitkit.runtime.faults import Remarks


def bind(fields: Fields) -> tuple[Read, dict[str, str]] | None:
    query, response = fields.claim("question", "query"), fields.claim("answer", "response")
    if query is None or response is None:
        return None
    history = fields.claim("history", "history")

    def read(record: Record, draft: Draft, _: Remarks) -> None:
        if history:
            read_pairs(as_list(record[history], history), draft)
        draft.texts += as_text(record[query], query), as_text(record[response], response)

    return read, {}
