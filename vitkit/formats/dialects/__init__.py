"""The dialects, one a file. A record is read by the first dialect that recognises its keys."""

from vitkit.formats.dialects import alpaca, captions, chat, flat, pairs, swift
from vitkit.formats.dialects.base import Dialect

DIALECTS: dict[str, Dialect] = {
    "llava": chat.llava,
    "messages": chat.messages,
    "pairs": pairs.bind,
    "alpaca": alpaca.bind,
    "swift": swift.bind,
    "flat": flat.bind,
    "captions": captions.bind,
}
ALIASES = {
    "sharegpt": "llava",
    "internvl": "llava",
    "qwen-vl": "llava",
    "openai": "messages",
    "llama-factory": "messages",
    "cauldron": "pairs",
    "ms-swift": "swift",
    "coco": "captions",
}
FLAT = ("alpaca", "swift", "flat")
"""Dialects whose one-turn records are rows of a table, not whole conversations."""
