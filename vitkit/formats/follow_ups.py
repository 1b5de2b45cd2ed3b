"""The follow-up rule: wording that has no meaning without the turn before.

It is conservative. A false match costs a little stochastic depth, so a bare pronoun ("Is it daytime?") is never
enough: in questions about an image, it usually points at the image.
"""

import re
from collections.abc import Iterator, Sequence

_SAID = "(?:said|wrote|mentioned|described|listed|gave|suggested|provided|named|told|identified|answered|created)"
_REPLY = "(?:answer|response|reply|question|explanation|description|caption|summary)"
_END = r"\s?[?.!？。]*(?=[\0\n])"
_POLITELY = "(?:please |can you |could you |now )?"

_OPENINGS = (
    f"why(?: not| so| is (?:that|this)(?: so)?| do you (?:say|think) (?:so|that))?{_END}",
    rf"what (?:about\b|else\b|do you mean{_END}|makes you (?:say|think) (?:so|that){_END})",
    rf"how (?:about\b|(?:so|come|do you know(?: that)?|can you tell){_END})",
    r"wh(?:o|ere) else\b",
    r"and (?:the|what|how|why|where|who|which|when|in|on|now|then)\b",
    r"anything else\b",
    f"(?:are you sure|another one|again|really){_END}",
    f"{_POLITELY}(?:continue|go on|keep going|elaborate|explain(?: why| that| further)?|tell me more|try again){_END}",
    f"{_POLITELY}(?:translate|rewrite|rephrase|shorten|simplify|summari[sz]e) (?:that|the {_REPLY})(?:{_END}| in| to)",
    rf"{_POLITELY}make (?:it|that) (?:shorter|longer|simpler|more (?:concise|formal|detailed))\b",
    rf"(?:为什么呢?|继续|还有呢|那[^\0]{{1,12}}呢){_END}|你刚才",
)
# Each pattern opens with a literal, which `re` searches for far faster than it tries alternatives.
_PATTERNS = (
    re.compile(rf"\0(?:{'|'.join(_OPENINGS)})"),
    re.compile(rf"you(?:(?:'ve| have)?(?: just)? (?:{_SAID}|written)|r (?:previous|last|earlier|first) {_REPLY})\b"),
    re.compile(rf"previous(?:ly mentioned| {_REPLY})\b"),
    re.compile(r"other one\b(?<=the other one)(?<!than the other one)"),
)


def find_follow_ups(questions: Sequence[str]) -> Iterator[int]:
    """The index of each question that leans on the turn before it. One search covers them all."""
    text = "\0".join(["", *questions, ""])
    if text.count("\0") != len(questions) + 1:
        text = "\0".join(["", *(question.replace("\0", " ") for question in questions), ""])
    text = text.lower()
    index, counted_to, last = -1, 0, -1
    for start in sorted(match.start() for pattern in _PATTERNS for match in pattern.finditer(text)):
        index += text.count("\0", counted_to, start + 1)
        counted_to = start + 1
        if index != last:
            yield (last := index)
