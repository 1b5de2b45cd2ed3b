"""The VQA family's answer normalisers, quirks included."""

import re
from functools import lru_cache

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_FULL_STOP = re.compile(r"\.(?!\d)")
_MOST_FULL_STOPS = 32  # the official code passes re.UNICODE, which is 32, where the count belongs
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
NUMBERS = {"none": "0"} | {word: str(number) for number, word in enumerate(_NUMBER_WORDS)}
ARTICLES = ("a", "an", "the")
# Each is restored from any spelling that lacks exactly one of its apostrophes.
_CONTRACTED = """
    'ow's'at 'twas ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've
    mustn't needn't not've o'clock oughtn't shan't she'd've should've shouldn't shouldn't've somebody'd've
    somebody'll somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll
    that's there'd there'd've there're there's they'd they'd've they'll they're they've wasn't we'd've we've weren't
    what'll what're what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're
    why's won't would've wouldn't wouldn't've y'all y'all'd've y'all'll you'd you'd've you'll you're you've
"""
_CONTRACTIONS = {"somebody'd": "somebodyd"} | {
    word[:at] + word[at + 1 :]: word for word in _CONTRACTED.split() for at, mark in enumerate(word) if mark == "'"
}


def trimmed(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=1 << 16)
def vqa_normal(answer: str) -> str:
    original = text = trimmed(answer)
    has_number_with_comma = re.search(r"\d,\d", original)
    for mark in _MARKS:
        if mark in original:
            text = text.replace(
                mark, "" if has_number_with_comma or f"{mark} " in original or f" {mark}" in original else " "
            )
    words = [NUMBERS.get(word, word) for word in _FULL_STOP.sub("", text, _MOST_FULL_STOPS).lower().split()]
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in ARTICLES)


def textvqa_normal(answer: str) -> str:
    return vqa_normal(answer.lower().replace(",", "").replace("?", "").replace("'s", " 's"))
