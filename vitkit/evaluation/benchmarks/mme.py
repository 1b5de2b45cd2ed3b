"""MME: two yes-or-no questions an image, in fourteen tasks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from vitkit.evaluation.benchmarks.base import FILE, Benchmark, Grade, all_right
from vitkit.evaluation.questions import Question
from vitkit.evaluation.replies import first_of
from vitkit.formats.values import Record
from vitkit.runtime.bootstrap import Draws, Ratios
from vitkit.runtime.errors import DataError

_TASKS = {
    "perception": [
        *("existence", "count", "position", "color", "posters"),
        *("celebrity", "scene", "landmark", "artwork", "OCR"),
    ],
    "cognition": ["commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning"],
}
_OWN_INSTRUCTION = "Please answer yes or no."


class MME(Benchmark):
    headline = "total"
    suffix = _OWN_INSTRUCTION
    breakdown = ("category",)
    reply_keys = ("prediction", "text")  # "answer" is the gold, even in a results file

    def prepare(self, questions: list[Record], gold: list[Record]) -> tuple[list[Record], list[Record]]:
        def with_pair(rows: list[Record]) -> list[Record]:
            return [row | {"cluster": _pair(row), "category": _pair(row).partition("/")[0]} for row in rows]

        return with_pair(questions), with_pair(gold)

    def key(self, row: Record) -> str:
        """LLaVA's files swap the question's own instruction for another."""
        asked = first_of(row, "question", "prompt", "text").partition("\n")[0].replace(_OWN_INSTRUCTION, "")
        return f"{_pair(row)}/{' '.join(asked.split())}" if asked else ""

    def image(self, row: Record) -> object:
        image = row.get("image")
        return f"{row['category']}/{image}" if isinstance(image, str) and row[FILE].endswith(".txt") else image

    def grade(self, question: Question, reply: str) -> Grade:
        start = reply.lower()[:4]
        said = "yes" if "yes" in start else "no" if "no" in start else ""
        return self.graded(question, said == question.references[0].lower())

    def joint(self, questions: Sequence[Question], values: Sequence[float]) -> list[Ratios]:
        sets = [(f"both_right/category={q.fields['category']}", q.fields["cluster"]) for q in questions]
        if unpaired := [pair for (_, pair), count in Counter(sets).items() if count != 2]:
            raise DataError(f"MME asks two questions about each image, but not about {', '.join(unpaired[:3])}")
        return all_right(values, sets)

    def derive(self, rates: dict[str, Draws]) -> dict[str, Draws]:
        """A sum is named only if all its tasks are there; `total` covers whichever are."""
        tasks = [name.partition("=")[2] for name in rates if name.startswith("both_right/")]
        scores = {task: rates[f"accuracy/category={task}"] + rates[f"both_right/category={task}"] for task in tasks}
        sums = {name: members for name, members in _TASKS.items() if set(members) <= set(tasks)} | {"total": tasks}
        derived = {name: np.sum([scores[task] for task in members], 0) for name, members in sums.items()}
        derived["tasks_of_14"] = np.full_like(derived["total"], len(tasks))
        return derived | {f"score/category={task}": draws for task, draws in scores.items()}


def _pair(row: Record) -> str:
    if path := first_of(row, "question_id"):
        return f"{PurePath(path).parts[0]}/{PurePath(path).stem}"
    return f"{PurePath(row[FILE]).stem}/{PurePath(first_of(row, 'image')).stem}"
