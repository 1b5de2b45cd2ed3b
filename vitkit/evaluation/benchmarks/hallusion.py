"""HallusionBench: yes-or-no questions over original and edited figures."""

import re
from collections.abc import Sequence

from vitkit.evaluation.benchmarks.base import Benchmark, Grade, Judge, all_right
from vitkit.evaluation.questions import Question
from vitkit.evaluation.replies import first_of
from vitkit.formats.values import Record
from vitkit.runtime.bootstrap import Ratios

_SET = ("category", "subcategory", "set_id")


class HallusionBench(Benchmark):
    headline = "aAcc"
    suffix = ""
    max_new_tokens = 128
    always_has_image = False

    def key(self, row: Record) -> str:
        parts = [first_of(row, name) for name in (*_SET, "figure_id", "question_id")]
        return "/".join(parts) if all(parts) else ""

    def image(self, row: Record) -> object:
        return row.get("image") or row.get("filename")

    def references(self, row: Record) -> Sequence[object]:
        return [{"1": "yes", "0": "no"}.get(first_of(row, "gt_answer"))]

    def question(self, name: str, row: Record) -> Question:
        question = super().question(name, row)
        # A question's group spans a set's figures, so sets are what can be resampled.
        question.fields |= {"cluster": name.rsplit("/", 2)[0], "gt_answer_details": first_of(row, "gt_answer_details")}
        return question

    def grade_all(self, replies: Sequence[tuple[Question, str]], judge: Judge | None) -> list[Grade]:
        if judge:
            verdicts = [_verdict(review) for review in judge([_prompt(*pair) for pair in replies])]
        else:
            verdicts = [_by_yes_or_no(*pair) for pair in replies]
        grades = []
        for (question, _), verdict in zip(replies, verdicts, strict=True):
            right = verdict == "correct" or (verdict == "unclear" and _is_imageless(question))
            grades.append(Grade(right, {"aAcc": (right, 1), "unclear": (verdict == "unclear", 1)}))
        return grades

    def joint(self, questions: Sequence[Question], values: Sequence[float]) -> list[Ratios]:
        by_question = all_right(values, [("qAcc", (q.fields["cluster"], q.fields["question_id"])) for q in questions])
        figures = [
            None if _is_imageless(q) else ("fAcc", (q.fields["cluster"], q.fields["figure_id"])) for q in questions
        ]
        return [{**one, **other} for one, other in zip(by_question, all_right(values, figures), strict=True)]


def _is_imageless(question: Question) -> bool:
    return (question.fields["category"], question.fields["figure_id"]) == ("VS", "0")


def _by_yes_or_no(question: Question, reply: str) -> str:
    """An opening yes or no decides; else the reply must hold just one of the two."""
    words = re.findall(r"[a-z]+", reply.lower())
    said = {"yes", "no"}.intersection(words[:1]) or {"yes", "no"}.intersection(words)
    return "unclear" if len(said) != 1 else "correct" if said == {question.references[0]} else "incorrect"


def _prompt(question: Question, reply: str) -> str:
    return (
        'Compare a prediction with the reference answer. Reply with one word: "correct" if they agree, "incorrect" '
        'if they conflict, or "unclear" if the prediction gives no definite answer.\n\n'
        f"Question: {question.text}\nReference: {question.fields['gt_answer_details']}\nPrediction: {reply}"
    )


def _verdict(review: str) -> str:
    return next((word for word in ("incorrect", "correct") if word in review.lower()), "unclear")
