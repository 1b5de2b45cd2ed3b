"""Message content as a list of typed parts, to text with placeholders and back."""

from collections.abc import Iterator
from typing import Any

from vitkit.formats.values import Record, as_text, from_meta
from vitkit.runtime.faults import Fault, Kind
from vitkit.tree import PLACEHOLDER

_TEXT_TYPES = ("text", "input_text", "output_text")
_IMAGE_TYPES = ("image", "image_url", "input_image")
_REFERENCE_KEYS = ("image_url", "image", "url", "path", "value")
_REFUSED = {"video": Kind.VIDEO, "audio": Kind.AUDIO, "tool": Kind.TOOL_CALLS, "function": Kind.TOOL_CALLS}


def flatten(content: object, images: list[str]) -> tuple[str, Any]:
    """The content's text, and the content itself with its image references moved to `images`."""
    if not isinstance(content, list):
        return as_text(content, "a message"), content
    text, blanked, after_text = "", [], False
    for part in content:
        if not isinstance(part, dict):
            piece, is_text = as_text(part, "a part"), True
        elif (kind := part.get("type") or next(iter(part), "")) in _TEXT_TYPES:
            piece, is_text = as_text(part.get("text", part.get("value")), "a text part"), True
        elif kind in _IMAGE_TYPES:
            piece, is_text, part = PLACEHOLDER, False, _take_reference(part, images)
        else:
            known = (fault for word, fault in _REFUSED.items() if word in str(kind))
            raise Fault(next(known, Kind.UNSUPPORTED_CONTENT), f"a part of type {kind!r}")
        text += "\n" + piece if is_text and after_text else piece
        after_text = is_text
        blanked.append(part)
    indices = [part["index"] for part in blanked if isinstance(part, dict) and type(part.get("index")) is int]
    if indices and indices != list(range(indices[0], indices[0] + len(indices))):
        raise Fault(Kind.UNSUPPORTED_CONTENT, "image parts are indexed out of order")
    return text, blanked


def is_lone_text(content: Any, text_key: str) -> bool:
    """Whether the content is one plain text part, as nearly all typed content is."""
    try:
        [part] = content
        text = part[text_key]
        return len(part) == 2 and part["type"] == "text" and type(text) is str and text != "" and "<" not in text
    except (KeyError, TypeError, ValueError):
        return False


def first_image(content: object) -> Record:
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and (part.get("type") or next(iter(part), "")) in _IMAGE_TYPES:
            return part
    return {}


def _take_reference(part: Record, images: list[str]) -> Record:
    for key in _REFERENCE_KEYS:
        value = part.get(key)
        if isinstance(value, dict):
            return part | {key: _take_reference(value, images)}
        if isinstance(value, str) and value:
            images.append(value)
            return part | {key: PLACEHOLDER}
    return part  # a bare {"type": "image"}: the record's image field has the reference


def unflatten(text: str, text_key: str, image_part: Record) -> list[Record]:
    """The usual parts for a text, with its image references still blank."""
    parts = []
    for index, piece in enumerate(text.split(PLACEHOLDER)):
        if index:
            parts.append(image_part)
        if piece:
            parts.append({"type": "text", text_key: piece})
    return parts


def image_part_of(spelling: dict[str, str]) -> Record:
    return from_meta(spelling.get("image_part", "")) or {"type": "image"}


def fill(content: Any, images: Iterator[str]) -> Any:
    """Put image references back where `flatten` blanked them."""
    if isinstance(content, list):
        return [fill(part, images) for part in content]
    if isinstance(content, dict) and content.get("type") not in _TEXT_TYPES:
        for key in _REFERENCE_KEYS:
            if isinstance(value := content.get(key), dict):
                return content | {key: fill(value, images)}
            if value == PLACEHOLDER:
                return content | {key: next(images, value)}
    return content
