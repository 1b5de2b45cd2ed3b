"""Questions, and the groups in which they are asked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Raw, Struct

from vitkit.formats.values import as_text, from_meta
from vitkit.tree import ROOT, Tree

_LONGEST_FIELD = 200


class Question(Struct, omit_defaults=True, gc=False):
    """schemas/orderings.schema.json describes each field."""

    id: str
    text: str
    references: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    fields: dict[str, str] = {}


class Member(Struct, gc=False):
    """A question in its group."""

    question: Question
    needs: int = ROOT
    """The earlier member that it must come after."""
    instruction: str = ""
    conversation: int = 0


class Group(Struct, gc=False):
    """The questions that share a system prompt and images."""

    id: str
    system: str
    image_root: str
    images: list[str]
    members: list[Member]


def scalar_fields(record: Mapping[str, object]) -> dict[str, str]:
    """What a report can be broken down by."""
    scalars = ((key, value) for key, value in record.items() if isinstance(value, str | int | float | Raw))
    return {key: text for key, value in scalars if len(text := as_text(value, key)) <= _LONGEST_FIELD}


def groups_of(trees: Iterable[Tree]) -> list[Group]:
    """From trees grouped by image. Questions are named by their records' ids, or by FILE:ROW if those repeat."""
    groups, places = [], []
    for tree in trees:
        found = list(_members(tree))
        groups.append(Group(tree.source, tree.system, tree.image_root, tree.images, [member for member, _ in found]))
        places += found
    ids = Counter(member.question.id for member, _ in places)
    if len(ids) < len(places) or any(name.partition("#")[0] == "" for name in ids):
        for member, place in places:
            member.question.id = place
    return groups


def _members(tree: Tree) -> Iterator[tuple[Member, str]]:
    record: dict[str, object] = {"id": tree.id, "source": tree.source, "meta": from_meta(tree.meta)}
    metas = [from_meta(turn.meta) for turn in tree.turns]
    starts = [index for index, meta in enumerate(metas) if index == 0 or "record" in meta]
    # Nothing that follows a turn's own image, or any turn of a text-only chat, can be asked without it.
    binding = {ROOT: not tree.all_images()}
    instructions = tree.instructions()
    for start, end in zip(starts, [*starts[1:], len(metas)], strict=True):
        record = record | _mapping(metas[start].get("record"))
        for index in range(start, end):
            turn, suffix = tree.turns[index], f"#{index - start + 1}" if end - start > 1 else ""
            binding[index] = binding[turn.follows] or bool(turn.images)
            fields = scalar_fields(_mapping(record["meta"]) | _mapping(metas[index].get("user")))
            references = _references(turn.assistant, _mapping(record["meta"]) if end - start == 1 else {})
            question = Question(f"{record['id']}{suffix}", turn.user, references, turn.images, fields=fields)
            needs = turn.follows if turn.pinned or binding[index] else ROOT
            yield Member(question, needs, instructions[index], start), f"{record['source']}{suffix}"


def _references(answer: str, meta: dict[str, object]) -> tuple[str, ...]:
    """A flat row's list of answers is kept in its meta; any of them is right."""
    votes = listed if isinstance(listed := meta.get("answers") or meta.get("answer"), list) else []
    given = [vote.get("answer") if isinstance(vote, dict) else vote for vote in votes]
    texts = [answer, *(as_text(vote, "an answer") for vote in given if not isinstance(vote, list | dict))]
    return tuple(dict.fromkeys(filter(str.strip, texts)))


def _mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}
