"""Lists of messages: LLaVA, ShareGPT, InternVL and Qwen-VL (`conversations`), and OpenAI-style `messages`."""

from functools import lru_cache, partial
from typing import Any

from vitkit.formats.conversation import Draft
from vitkit.formats.dialects import parts
from vitkit.formats.dialects.base import FOLLOW_UP_KEY, Fields, Read, is_set
from vitkit.formats.dialects.pairs import read_pairs
from vitkit.formats.values import Record, as_list, as_text, to_meta
from vitkit.runtime.faults import Fault, Kind, Remarks

USUAL = {
    "llava": {
        "chat_key": "conversations",
        "role_key": "from",
        "text_key": "value",
        "user": "human",
        "assistant": "gpt",
        "images_key": "image",
    },
    "messages": {
        "chat_key": "messages",
        "role_key": "role",
        "text_key": "content",
        "user": "user",
        "assistant": "assistant",
        "images_key": "images",
    },
}
"""How each dialect is usually spelled. A tree's `spelling` holds only what differs."""

LOSS_FLAGS = {"loss": False, "loss_weight": 0.0, "weight": 0}
"""How ms-swift, LLaMA-Factory's v1 format and OpenAI mark an answer that is context only."""

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter", "question"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "ai", "bing", "bard", "answer"), "assistant"),
}
_TOOL_ROLES = ("tool", "function", "observation", "ipython")


def llava(fields: Fields) -> tuple[Read, dict[str, str]] | None:
    return _bind("llava", fields.claim("messages", "conversations"))


def messages(fields: Fields) -> tuple[Read, dict[str, str]] | None:
    return _bind("messages", fields.claim("messages", "messages", "conversation", "chat", "dialog", "dialogue"))


def _bind(dialect: str, key: str | None) -> tuple[Read, dict[str, str]] | None:
    if key is None:
        return None
    return partial(read_chat, dialect, key), {} if key == USUAL[dialect]["chat_key"] else {"chat_key": key}


def read_chat(dialect: str, key: str, record: Record, draft: Draft, remarks: Remarks) -> None:
    chat = record[key]
    if type(chat) is not list:
        chat = as_list(chat, key)
    if not chat:
        raise Fault(Kind.NO_ANSWER, f"{key} is empty")
    if not (isinstance(chat[0], dict) and (keys := _message_keys(*chat[0]))):
        return read_pairs(chat, draft)
    role_key, text_key = keys
    try:
        contents = [message[text_key] for message in chat]
        has_system, spelling, regular = _check_roles(dialect, keys, tuple([message[role_key] for message in chat]))
    except (KeyError, TypeError):
        _refuse_tool_calls(chat)
        raise Fault(Kind.WRONG_TYPE, f"not every message has text under {role_key!r} and {text_key!r}") from None
    if spelling:
        draft.spell(**spelling)
    # Where each message is a usual role and a string, there is nothing to remember about single messages.
    if not (regular and set(map(type, contents)) == {str} and sum(map(len, chat)) == 2 * len(chat)):
        contents = _flatten_all(chat, has_system, USUAL[dialect] | draft.spelling, draft)
    if has_system:
        system = contents.pop(0)
        if draft.system not in ("", system):
            raise Fault(Kind.ROLES_OUT_OF_ORDER, "two different system prompts")
        draft.system = system
    draft.texts = contents
    return None


@lru_cache(maxsize=256)
def _message_keys(*keys: str) -> tuple[str, ...]:
    fields = Fields(keys, {})
    role_key, text_key = fields.find("", "from", "role", "speaker"), fields.find("", "value", "content", "text")
    return (role_key, text_key) if role_key and text_key else ()


@lru_cache(maxsize=1024)
def _check_roles(dialect: str, keys: tuple[str, ...], roles: tuple[Any, ...]) -> tuple[bool, dict[str, str], bool]:
    """Whether a system message leads, how the roles are spelled, and whether they are spelled so throughout."""
    meanings = [_meaning(role) for role in roles]
    has_system = meanings[0] == "system"
    for index, meaning in enumerate(meanings[has_system:]):
        if meaning != (expected := ("user", "assistant")[index % 2]):
            raise Fault(Kind.ROLES_OUT_OF_ORDER, f"message {index + has_system + 1} is from {meaning}, not {expected}")
    names = dict(zip(meanings[:3][::-1], roles[:3][::-1], strict=True))
    spelled = {"role_key": keys[0], "text_key": keys[1], **names}
    spelling = {name: value for name, value in spelled.items() if USUAL[dialect].get(name) != value}
    return has_system, spelling, len(set(roles)) == len(names)


def _meaning(role: object) -> str:
    name = str(role).strip().lower()
    if name not in _ROLES:
        raise Fault(Kind.TOOL_CALLS if name.startswith(_TOOL_ROLES) else Kind.UNKNOWN_ROLE, f"role {role!r}")
    return _ROLES[name]


def _refuse_tool_calls(chat: list[Any]) -> None:
    if any(
        isinstance(message, dict) and (message.get("tool_calls") or message.get("function_call")) for message in chat
    ):
        raise Fault(Kind.TOOL_CALLS, "a message calls a tool")


def _flatten_all(chat: list[Record], has_system: bool, style: dict[str, str], draft: Draft) -> list[str]:
    """The text of each message. What an export could not work out again from the spelling goes to the turn's meta."""
    role_key, text_key = style["role_key"], style["text_key"]
    inline: list[str] = []
    texts = []
    roles = ["system"] * has_system + ["user", "assistant"] * len(chat)
    # By role: the key of its text parts, or nothing where its content is a string.
    part_keys = {
        role: _part_key(message[text_key]) for role, message in zip(roles[: 2 + has_system], chat, strict=False)
    }
    image_part: Record = {}
    kept: dict[int, Record] = {}
    for role, message in zip(roles, chat, strict=False):
        content, part_key = message[text_key], part_keys[role]
        if type(content) is str:
            text, usual = content, not part_key
        elif not (usual := parts.is_lone_text(content, part_key)):
            text, content = parts.flatten(content, inline)
            image_part = image_part or parts.first_image(content)
            usual = bool(part_key) and content == parts.unflatten(text, part_key, image_part)
        else:
            text = content[0][part_key]
        texts.append(text)
        if usual and len(message) == 2 and message[role_key] == style[role]:
            continue
        index = len(texts) - 1 - has_system
        odd = {key: value for key, value in message.items() if key not in (role_key, text_key)}
        _read_flags(odd, role, index // 2, draft)
        if message[role_key] != style[role]:
            odd[role_key] = message[role_key]
        if not usual:
            odd[text_key] = content
        kept.setdefault(max(index, 0) // 2, {})[role] = odd

    for turn, messages_kept in kept.items():
        draft.mark(turn, meta=to_meta(messages_kept))
    spelling = {f"{role}_parts": key for role, key in part_keys.items() if key}
    if image_part:
        spelling["image_part"] = to_meta(image_part)
    if inline:
        if draft.images not in ([], inline):
            raise Fault(Kind.UNPLACED_IMAGE, "images are given both in the messages and in a field")
        if not draft.images:
            draft.images, spelling["images_key"] = inline, ""
    draft.spell(**spelling)
    return texts


def _part_key(content: object) -> str:
    if not isinstance(content, list):
        return ""
    return "value" if content and isinstance(content[0], dict) and "value" in content[0] else "text"


def _read_flags(extra: Record, role: str, turn: int, draft: Draft) -> None:
    _refuse_tool_calls([extra])
    if role != "system" and is_set(extra.get(FOLLOW_UP_KEY)):
        draft.mark(turn, pinned="source")
    if role == "assistant" and any(is_off(extra.get(key)) for key in LOSS_FLAGS):
        draft.mark(turn, loss=False)


def is_off(flag: object) -> bool:
    """Whether the value of a loss flag turns the loss off."""
    return not isinstance(flag, dict | list) and as_text(flag, "the loss flag").lower() in ("false", "0", "0.0")
