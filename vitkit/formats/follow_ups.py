"""The follow-up rule: wording that has no meaning without the turn before.

It is conservative. A false match costs a little stochastic depth, so a bare pronoun ("Is it daytime?") is never
enough: in questions about an image, it usually points at the image.
"""

import re
from collections.abc import Iterator, Sequence

_SAID = "(?:said|wrote|mentioned|described|listed|gave|suggested|provided|named|told|identified|answered|written)"
_REPLY = "(?:answer|response|reply|question|explanation|description|caption|summary)"
_END = r"\s?[?.!？。]*(?=[\0\n])"
_THE_REPLY = f"(?:that|the {_REPLY})(?:{_END}| in| to)"

_ORDERS = (
    *(order + _END for order in ("continue", "go on", "keep going", "elaborate", "tell me more", "try again")),
    *(f"{verb} {_THE_REPLY}" for verb in ("translate", "rewrite", "rephrase", "shorten", "simplify", "summari[sz]e")),
    f"explain(?: why| that| further)?{_END}",
    r"make (?:it|that) (?:shorter|longer|simpler|more (?:concise|formal|detailed))\b",
)
_OPENINGS = (
    f"why(?: not| so| is (?:that|this)(?: so)?| do you (?:say|think) (?:so|that))?{_END}",
    rf"what (?:about\b|else\b|do you mean{_END}|makes you (?:say|think) (?:so|that){_END})",
    rf"how (?:about\b|so{_END}|come{_END}|do you know(?: that)?{_END}|can you tell{_END})",
    r"wh(?:o|ere) else\b",
    r"an(?:d (?:the|what|how|why|where|who|which|when|in|on|now|then)|ything else)\b",
    *(words + _END for words in ("are you sure", "another one", "again", "really", "为什么呢?", "继续", "还有呢")),
    rf"那[^\0]{{1,12}}呢{_END}",
    "你刚才",
    *_ORDERS,
    f"(?:please|can you|could you|now) (?:{'|'.join(_ORDERS)})",
)
# Each pattern runs only on text that holds its clue, and opens with a literal: both are far faster than `re`'s search.
_PATTERNS = {
    "\0": re.compile(rf"\0(?:{'|'.join(_OPENINGS)})"),
    "you": re.compile(rf"you(?: {_SAID}| just {_SAID}|'ve (?:just )?{_SAID}|r (?:previous|last|earlier) {_REPLY})\b"),
    "previous": re.compile(rf"previous(?:ly mentioned| {_REPLY})\b"),
    "the other one": re.compile(r"the other one\b(?<!than the other one)"),
}


def find_follow_ups(questions: Sequence[str]) -> Iterator[int]:
    """The index of each question that leans on the turn before it. One search covers them all."""
    text = "\0".join(["", *questions, ""])
    if text.count("\0") != len(questions) + 1:
        text = "\0".join(["", *(question.replace("\0", " ") for question in questions), ""])
    text = text.lower()
    index, counted_to, last = -1, 0, -1
    matches = (match for clue, pattern in _PATTERNS.items() if clue in text for match in pattern.finditer(text))
    for start in sorted(match.start() for match in matches):
        index += text.count("\0", counted_to, start + 1)
        counted_to = start + 1
        if index != last:
            yield (last := index)
