"""Any other question file: normalised match, and exact match."""

from vitkit.evaluation.benchmarks.base import Benchmark, Grade
from vitkit.evaluation.benchmarks.normalising import vqa_normal
from vitkit.evaluation.questions import Question


class Accuracy(Benchmark):
    def grade(self, question: Question, reply: str) -> Grade:
        exact = any(reply.strip().lower() == reference.strip().lower() for reference in question.references)
        matches = any(_normal(reply) == _normal(reference) for reference in question.references)
        return self.graded(question, matches, exact_match=exact)


class ExactMatch(Accuracy):
    headline = "exact_match"

    def grade(self, question: Question, reply: str) -> Grade:
        ratios = super().grade(question, reply).ratios
        return Grade(ratios["exact_match"][0], ratios)


def _normal(answer: str) -> str:
    """VQA's rule would erase the option "A" as an article, and the sign of "-5"."""
    text = answer.strip()
    sign = "-" if text[:1] == "-" and text[1:2].isdigit() else ""
    return sign + (vqa_normal(text) or text.rstrip(".").lower())
