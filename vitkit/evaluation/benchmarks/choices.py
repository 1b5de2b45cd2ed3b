"""Multiple choice with one right option: ScienceQA-IMG and AI2D."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from vitkit.evaluation.benchmarks.base import FILE, LETTERS, ROW, Benchmark, Grade
from vitkit.evaluation.questions import Question
from vitkit.evaluation.replies import first_of
from vitkit.formats.conversation import LETTER
from vitkit.formats.values import Record, as_list
from vitkit.runtime.bootstrap import Draws


class _IndexedChoice(Benchmark):
    suffix = LETTER

    def key(self, row: Record) -> str:
        return super().key(row) or first_of(row, ROW)  # the Hub's tables have no ids

    def options(self, row: Record) -> Sequence[object]:
        return as_list(row.get("choices") or row.get("options") or [], "the options")

    def references(self, row: Record) -> Sequence[object]:
        answer = first_of(row, "answer")
        return [LETTERS[int(answer)] if answer.isdecimal() else answer]


class ScienceQA(_IndexedChoice):
    breakdown = ("subject",)

    def prepare(self, questions: list[Record], gold: list[Record]) -> tuple[list[Record], list[Record]]:
        def tests(rows: list[Record]) -> list[Record]:
            return [_from_any_layout(row) for row in rows if row.get("split", "test") == "test"]

        return tests(questions), tests(gold)

    def is_optional(self, question: Question) -> bool:
        return question.fields["has_image"] == "false"

    def grade(self, question: Question, reply: str) -> Grade:
        """LLaVA's rule, under which a bare "A." is wrong."""
        stated = re.findall(r"The answer is ([A-Z])\.", reply)
        letter = reply[0] if re.fullmatch(r"[A-E](\. .*)?", reply, re.DOTALL) else stated[0] if len(stated) == 1 else ""
        right = letter == question.references[0]
        if self.is_optional(question):
            return Grade(right, {"all": (right, 1), "text_only": (right, 1)})
        return self.graded(question, right, all=right)

    def derive(self, rates: dict[str, Draws]) -> dict[str, Draws]:
        if "text_only" not in rates:  # "all" would be the image subset under another name
            del rates["all"]
        return {}


def _from_any_layout(row: Record) -> Record:
    extras: Record = {"has_image": bool(row.get("image"))}
    if chat := row.get("conversations"):  # LLaVA's copy has the whole prompt written out
        extras |= {"question": chat[0]["value"], "answer": chat[1]["value"] if len(chat) > 1 else None}
    elif isinstance(row.get("image"), str) and "split" in row:  # problems.json
        extras["image"] = f"{row['id']}/{row['image']}"
    return row | extras


class AI2D(_IndexedChoice):
    def prepare(self, questions: list[Record], gold: list[Record]) -> tuple[list[Record], list[Record]]:
        """A question file that is only a list of diagrams, such as the test ids, chooses among the gold's."""
        questions, gold = _expand(questions), _expand(gold)
        if not (questions and gold) or any(map(self.text, questions)):
            return questions, gold
        cells = (cell for row in questions for pair in row.items() if pair[0] not in (FILE, ROW) for cell in pair)
        chosen = {PurePath(str(cell)).stem for cell in cells}
        return [], [row for row in gold if PurePath(row["image"]).stem in chosen]

    def grade(self, question: Question, reply: str) -> Grade:
        leading = re.match(r"\s*([A-Z])\.", reply)
        return self.graded(question, (leading[1] if leading else reply.strip()) == question.references[0])


def _expand(rows: list[Record]) -> list[Record]:
    """The official files hold one diagram each."""
    return [row for row in rows if "imageName" not in row] + [
        {FILE: row[FILE], "image": row["imageName"], "question": text, "question_id": asked["questionId"]}
        | {"options": asked["answerTexts"], "answer": asked["correctAnswer"]}
        for row in rows
        if "imageName" in row
        for text, asked in row["questions"].items()
    ]
