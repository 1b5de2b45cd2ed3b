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
        exact = any(reply.strip().lower() == reference.strip().lower() for reference in question.references)
        said, references = _normal(reply), list(map(_normal, question.references))
        matches = said in references
        opens = any(said.startswith(f"{reference} ") for reference in references)
        return self.graded(question, matches, exact_match=exact, right_but_longer=opens and not matches)


class ExactMatch(Accuracy):
    headline = "exact_match"

    def grade(self, question: Question, reply: str) -> Grade:
        ratios = super().grade(question, reply).ratios
        return Grade(ratios["exact_match"][0], ratios)


@lru_cache(maxsize=1 << 16)
def _normal(answer: str) -> str:
    """Gentler than VQA's rule, which erases the option "A" as an article, and equates "<5" with ">5"."""
    text = _JOINING.sub(" ", unicodedata.normalize("NFKC", answer).lower())
    words = [NUMBERS.get(bare, bare) for word in text.split() if (bare := word.rstrip(_CLOSING).lstrip(_OPENING))]
    return " ".join([word for word in words if word not in ARTICLES] or words) or text.strip()
