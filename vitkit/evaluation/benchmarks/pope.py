"""POPE: yes-or-no questions about objects, in three splits."""

import re
from collections.abc import Sequence

import numpy as np

from vitkit.evaluation.benchmarks.base import FILE, Benchmark, Grade
from vitkit.evaluation.questions import Question
from vitkit.evaluation.replies import first_of
from vitkit.formats.values import Record
from vitkit.runtime.bootstrap import Draws


class POPE(Benchmark):
    headline = "f1"

    def prepare(self, questions: list[Record], gold: list[Record]) -> tuple[list[Record], list[Record]]:
        return [_with_split(row) for row in questions], [_with_split(row) for row in gold]

    def key(self, row: Record) -> str:
        """Ids restart in each split, and differ between revisions of the labels."""
        image = row["image"] if isinstance(row.get("image"), str) else ""
        parts = first_of(row, "category"), first_of(row, "image_source") or image.rpartition(".")[0], self.text(row)
        return "/".join(parts).partition("\n")[0] if all(parts) else ""

    def references(self, row: Record) -> Sequence[object]:
        return [first_of(row, "label", "answer").lower()]

    def grade(self, question: Question, reply: str) -> Grade:
        words = reply.partition(".")[0].replace(",", "").split(" ")
        said_yes, is_yes = not {"No", "no", "not"}.intersection(words), question.references[0] == "yes"
        hit, right = said_yes and is_yes, said_yes == is_yes
        ratios = {
            "f1": (2 * hit, said_yes + is_yes),
            "accuracy": (right, 1),
            "precision": (hit, said_yes),
            "recall": (hit, is_yes),
            "yes_ratio": (said_yes, 1),
        }
        return Grade(right, {f"{name}/category={question.fields['category']}": parts for name, parts in ratios.items()})

    def derive(self, rates: dict[str, Draws]) -> dict[str, Draws]:
        """Means over the splits."""
        return {
            figure: np.mean([draws for name, draws in rates.items() if name.startswith(f"{figure}/category=")], 0)
            for figure in ("f1", "accuracy", "precision", "recall", "yes_ratio")
        }


def _with_split(row: Record) -> Record:
    named = re.search("random|popular|adversarial", row[FILE])
    return {"category": named[0] if named else "all"} | row
