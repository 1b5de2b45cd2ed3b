"""MMBench, circular: a question counts only if it is right under every rotation of its options."""

import re
from collections.abc import Sequence

from vitkit.evaluation.benchmarks.base import LETTERS, Benchmark, Grade, all_right
from vitkit.evaluation.questions import Question
from vitkit.evaluation.replies import first_of
from vitkit.formats.conversation import LETTER
from vitkit.formats.values import Record
from vitkit.runtime.bootstrap import Ratios

_ROTATION = 10**6


class MMBench(Benchmark):
    headline = "circular"
    suffix = LETTER
    submission_suffix = ".xlsx"
    groups_by_image = False  # the rotations of a question must not see each other's answers

    def prepare(self, questions: list[Record], gold: list[Record]) -> tuple[list[Record], list[Record]]:
        return self._with_rotations(questions), self._with_rotations(gold)

    def _with_rotations(self, rows: list[Record]) -> list[Record]:
        rows = [
            {key: None if value == "nan" or value != value else value for key, value in row.items()} for row in rows
        ]
        if all(int(row["index"]) < _ROTATION for row in rows):
            rows = [self._rotated(row, turn) for row in rows for turn in range(len(self.options(row)))]
        # A rotated copy may give its original's index in place of the image.
        images = {str(row["index"]): row.get("image") for row in rows}
        return [
            row
            | {
                "image": images.get(str(row.get("image"))[:20], row.get("image")),
                "cluster": int(row["index"]) % _ROTATION,
            }
            for row in rows
        ]

    def _rotated(self, row: Record, turn: int) -> Record:
        options = list(self.options(row))
        moved = dict(zip(LETTERS, options[turn:] + options[:turn], strict=False))
        answer = LETTERS[(LETTERS.index(row["answer"]) - turn) % len(options)] if row.get("answer") else None
        return row | moved | {"index": int(row["index"]) + turn * _ROTATION, "answer": answer}

    def key(self, row: Record) -> str:
        index = first_of(row, "index", "question_id")
        return str(int(index) + int(row.get("round_id", 0)) * _ROTATION) if index.isdecimal() else ""

    def options(self, row: Record) -> Sequence[object]:
        return [row[letter] for letter in "ABCDE" if first_of(row, letter)]

    def grade(self, question: Question, reply: str) -> Grade:
        letter = chosen_letter(reply, question.options)
        return self.graded(question, letter == question.references[0], unparsed=not letter)

    def joint(self, questions: Sequence[Question], values: Sequence[float]) -> list[Ratios]:
        overall = all_right(values, [("circular", question.fields["cluster"]) for question in questions])
        abilities = [
            (f"circular/ability={ability}", question.fields["cluster"]) if ability else None
            for question in questions
            for ability in [first_of(question.fields, "l2-category", "L2-category")]
        ]
        return [{**whole, **part} for whole, part in zip(overall, all_right(values, abilities), strict=True)]

    def submission(self, question: Question, reply: str) -> Record:
        options = dict(zip("ABCD", [*question.options, "", "", "", ""], strict=False))
        asked = question.text.partition("\nA. ")[0]
        return {"index": int(question.id), "question": asked, **options, "prediction": reply}


def chosen_letter(reply: str, options: Sequence[str]) -> str:
    """A lone letter, else a letter with punctuation, else one option's text. Empty if none is plain."""
    letters, words = LETTERS[: len(options)], reply.split()
    lone = [letter for letter in letters if letter in words]
    if len(lone) == 1 and not (lone == ["A"] and len(words) > 3):  # there it may be the article
        return lone[0]
    marked = {match[1] for word in words if (match := re.fullmatch(r"[(:]?([A-Z])[.,:)]{0,2}", word)) and len(word) > 1}
    quoted = {letter for letter, option in zip(letters, options, strict=True) if option.lower() in reply.lower()}
    return next((found.pop() for found in (marked.intersection(letters), quoted) if len(found) == 1), "")
