"""An image with one caption or several. Each caption is a branch of its own, so none sees another."""

from vitkit.formats.conversation import Draft
from vitkit.formats.dialects.base import Fields, Read
from vitkit.formats.values import Record, as_text
from vitkit.runtime.faults import Fault, Kind, Remarks
from vitkit.tree import ROOT

PROMPT = "Write a caption for this image."


def bind(fields: Fields) -> tuple[Read, dict[str, str]] | None:
    key = fields.claim("caption", "caption", "captions")
    if key is None or fields.find("question", "question", "query"):
        return None
    asking = fields.claim("question", "instruction", "prompt")

    def read(record: Record, draft: Draft, _: Remarks) -> None:
        if not draft.images:
            raise Fault(Kind.MISSING_IMAGE, "a caption with no image")
        captions = record[key] if isinstance(record[key], list) else [record[key]]
        for index, caption in enumerate(captions):
            draft.texts += (asking and as_text(record[asking], asking)) or PROMPT, as_text(caption, key).strip()
            draft.mark(index, follows=ROOT, parent=ROOT)

    return read, {}
