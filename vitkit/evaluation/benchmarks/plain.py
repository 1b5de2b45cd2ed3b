"""Any other question file: normalised match, and exact match."""

import re
import unicodedata
from functools import lru_cache

from vitkit.evaluation.benchmarks.base import Benchmark, Grade
from vitkit.evaluation.benchmarks.normalising import ARTICLES, NUMBERS
from vitkit.evaluation.questions import Question

_OPENING, _CLOSING = "([\"'*", ".,!?;:)]\"'*。"
_JOINING = re.compile(r"(?<=[^\W\d])[-/,](?=[^\W\d])|(?<=\D),")


class Accuracy(Benchmark):
    def grade(self, question: Question, reply: str) -> Grade:
        matches, exact, longer = _compared(question.references, reply)
        return self.graded(question, matches, exact_match=exact, right_but_longer=longer)


class ExactMatch(Accuracy):
    headline = "exact_match"

    def grade(self, question: Question, reply: str) -> Grade:
        ratios = super().grade(question, reply).ratios
        return Grade(ratios["exact_match"][0], ratios)


@lru_cache(maxsize=1 << 16)
def _compared(references: tuple[str, ...], reply: str) -> tuple[bool, bool, bool]:
    """Whether the reply matches a reference, does so exactly, or only opens with one."""
    exact = any(reply.strip().lower() == reference.strip().lower() for reference in references)
    said, right = _normal(reply), list(map(_normal, references))
    matches = said in right
    return matches, exact, not matches and any(said.startswith(f"{reference} ") for reference in right)


@lru_cache(maxsize=1 << 16)
def _normal(answer: str) -> str:
    """Gentler than VQA's rule, which erases the option "A" as an article, and equates "<5" with ">5"."""
    text = _JOINING.sub(" ", unicodedata.normalize("NFKC", answer).lower())
    words = [NUMBERS.get(bare, bare) for word in text.split() if (bare := word.rstrip(_CLOSING).lstrip(_OPENING))]
    return " ".join([word for word in words if word not in ARTICLES] or words) or text.strip()
