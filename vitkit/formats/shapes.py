"""Read by shape: what a set of keys means is worked out once, then applied to every record that has it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Raw

from vitkit.formats.conversation import Draft
from vitkit.formats.dialects import ALIASES, DIALECTS
from vitkit.formats.dialects.base import FOLLOW_UP_KEY, Fields, Read, is_set
from vitkit.formats.dialects.chat import USUAL
from vitkit.formats.image_refs import IMAGE_SUFFIXES, references
from vitkit.formats.values import Record, as_text
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.faults import Fault, Kind, Remarks

ROLES = ("question", "answer", "image", "id", "system", "caption", "messages")
IMAGE_KEYS = (
    *("image", "images", "image_path", "image_paths", "image_name", "image_file", "image_filename", "img", "img_path"),
    *("img_name", "file_name", "filename", "image_url", "image_urls"),
)
_ID_KEYS = ("id", "question_id", "qid", "sample_id")
_IMAGE_ID_KEYS = ("image_id", "imageid", "img_id")
_IMAGE_WORD = re.compile("image|img|pic|photo", re.IGNORECASE)
_REFUSED = {
    **dict.fromkeys(("video", "videos", "video_path"), Kind.VIDEO),
    **dict.fromkeys(("audio", "audios", "audio_path"), Kind.AUDIO),
    **dict.fromkeys(("tools", "functions", "tool_calls"), Kind.TOOL_CALLS),
    **dict.fromkeys(("chosen", "rejected", "chosen_messages", "rejected_messages"), Kind.PREFERENCE_PAIR),
    **dict.fromkeys(("rejected_response", "rejected_images", "kto_tag"), Kind.PREFERENCE_PAIR),
}
_NOTHING: tuple[object, ...] = (None, "", "[]", [], {})


@dataclass(slots=True)
class Shape:
    dialect: str
    read: Read
    spelling: dict[str, str]
    id_key: str | None
    images_key: str | None
    system_key: str | None
    unknown: list[str]
    may_name_image: list[str]

    def draft(self, record: Record, remarks: Remarks) -> tuple[str, Draft]:
        """The record's id, and its content."""
        draft = Draft([], [], "", self.spelling, {}, self.dialect in USUAL)
        if self.unknown:
            draft.unknown = {key: record[key] for key in self.unknown}
            self._read_unknown(record, draft)
        if key := self.images_key:
            value = record[key]
            draft.images = references(value, remarks)
            if not draft.images:
                draft.unknown[key] = value
            elif len(draft.images) == 1 and (type(value) is list) != (self.dialect == "messages"):
                draft.spell(one_image="list" if type(value) is list else "string")
        if key := self.system_key:
            draft.system = as_text(record[key], key)
            if not draft.system:
                draft.unknown[key] = record[key]
        identifier = record[self.id_key] if self.id_key else ""
        if type(identifier) is int:
            identifier = str(identifier)
            draft.spell(id="integer")
        elif self.id_key and not (identifier and type(identifier) is str):
            draft.unknown[self.id_key] = identifier
            is_number = isinstance(identifier, Raw | float)  # pandas turns a column of ids with a gap into 1.0, 2.0
            identifier = as_text(identifier, "id").removesuffix(".0") if is_number else ""
        self.read(record, draft, remarks)
        if self.may_name_image and not draft.images:
            self._refuse_unmapped_image(record, draft)
        return identifier, draft

    def _read_unknown(self, record: Record, draft: Draft) -> None:
        _refuse_other_tasks(record)
        if self.dialect in USUAL:
            if record.get("label") is False:  # KTO marks an answer to train away from
                raise Fault(Kind.PREFERENCE_PAIR, "label is false")
            if isinstance(objects := record.get("objects"), dict) and objects.get("bbox"):
                raise Fault(Kind.UNSUPPORTED_CONTENT, "ms-swift grounding objects, which are filled in per model")
        elif FOLLOW_UP_KEY in record and is_set(record[FOLLOW_UP_KEY]):
            draft.mark(0, pinned="source")

    def _refuse_unmapped_image(self, record: Record, draft: Draft) -> None:
        """Training a visual question without its image is the worst silent failure, so it takes a flag."""
        for key in self.may_name_image:
            value = record[key]
            value = value[0] if isinstance(value, list) and value else value
            if isinstance(value, str) and value.lower().endswith(IMAGE_SUFFIXES):
                names_image = True
            else:
                names_image = isinstance(value, dict) and "bytes" in value
            if (names_image or (key.lower() in _IMAGE_ID_KEYS and value not in _NOTHING)) and not any(
                "</img>" in text for text in draft.texts
            ):
                raise Fault(Kind.UNMAPPED_IMAGE, key)


def check_choices(dialect: str | None, mapping: Mapping[str, str]) -> None:
    if dialect is not None and ALIASES.get(dialect, dialect) not in (*DIALECTS, "tree"):
        raise VitkitError(f"unknown --from {dialect!r}; choose from tree, {', '.join([*DIALECTS, *ALIASES])}")
    for role in mapping:
        if role not in ROLES:
            raise VitkitError(f"--map has no field {role!r}; choose from {', '.join(ROLES)}")


def shape_of(record: Record, chosen: str | None, mapping: Mapping[str, str], needs_answer: bool = True) -> Shape:
    """The shape of records with these keys. A key whose value is null counts as absent."""
    present = [key for key, value in record.items() if value is not None]
    for dialect in _candidates(chosen, mapping):
        fields = Fields(present, mapping, needs_answer)
        id_key = fields.claim("id", *_ID_KEYS)
        images_key = fields.claim("image", *IMAGE_KEYS)
        system_key = fields.claim("system", "system", "system_prompt", "system_message")
        if bound := DIALECTS[dialect](fields):
            break
    else:
        _refuse_other_tasks(record)
        asks = Fields(present, mapping).find("question", "question", "query", "prompt", "instruction", "text")
        raise Fault(Kind.NO_ANSWER if asks else Kind.UNKNOWN_DIALECT, f"the keys are {', '.join(present)}")

    read, spelling = bound
    if dialect != "llava":
        spelling = {"dialect": dialect} | spelling
    if usual := USUAL.get(dialect):
        keys = [
            ("id_key", id_key, "id"),
            ("images_key", images_key, usual["images_key"]),
            ("system_key", system_key, ""),
        ]
        spelling |= {name: key for name, key, default in keys if key not in (None, default) and key}
    unknown = [key for key in record if key in fields.unclaimed or record[key] is None]
    suspects = [key for key in unknown if dialect not in USUAL or _IMAGE_WORD.search(key)]
    if mapping.get("image") == "":
        suspects = []
    return Shape(dialect, read, spelling, id_key, images_key, system_key, unknown, suspects)


def _candidates(chosen: str | None, mapping: Mapping[str, str]) -> list[str]:
    if chosen is not None:
        return [name for name in DIALECTS if name == ALIASES.get(chosen, chosen)]
    if "caption" in mapping:
        return ["captions"]
    return ["flat"] if mapping.keys() & {"question", "answer"} else list(DIALECTS)


def _refuse_other_tasks(record: Record) -> None:
    if not _REFUSED.keys().isdisjoint(record):
        for key, value in record.items():
            if key in _REFUSED and value not in _NOTHING:
                raise Fault(_REFUSED[key], f"it has {key!r}")
