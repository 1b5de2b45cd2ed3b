"""ms-swift's query, response and history."""

from vitkit.formats.dialects.base import Fields, Read
from vitkit.formats.dialects.rows import RowReader


def bind(fields: Fields) -> tuple[Read, dict[str, str]] | None:
    query, response = fields.claim("question", "query"), fields.claim("answer", "response")
    return (RowReader(fields, [query], response), {}) if query and response else None
