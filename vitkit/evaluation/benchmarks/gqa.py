"""GQA: raw string equality over the balanced questions."""

from vitkit.evaluation.benchmarks.base import Benchmark, Grade
from vitkit.evaluation.questions import Question
from vitkit.evaluation.replies import first_of
from vitkit.formats.values import Record


class GQA(Benchmark):
    breakdown = ("form",)
    submission_suffix = ".json"

    def prepare(self, questions: list[Record], gold: list[Record]) -> tuple[list[Record], list[Record]]:
        # The Hub keeps the images in a table of their own.
        images = {row.get("id"): row["image"] for row in questions + gold if "image" in row and not self.text(row)}

        def asked(rows: list[Record]) -> list[Record]:
            return [_with_extras(row, images) for row in rows if self.text(row)]

        return asked(questions), asked(gold)

    def counts(self, row: Record) -> bool:
        return row.get("isBalanced") is not False or row.get("answer") is None

    def grade(self, question: Question, reply: str) -> Grade:
        [answer] = question.references
        return self.graded(question, reply == answer, normalised=_as_llava_sends(reply) == answer)

    def submission(self, question: Question, reply: str) -> Record:
        return {"questionId": question.id, "prediction": _as_llava_sends(reply)}


def _with_extras(row: Record, images: dict[object, object]) -> Record:
    image = first_of(row, "imageId")
    extras = {"image": images.get(image, f"{image}.jpg")}
    if isinstance(types := row.get("types"), dict):
        extras |= types | {"form": "open" if types.get("structural") == "query" else "binary"}
    return extras | row


def _as_llava_sends(reply: str) -> str:
    return reply.rstrip(".").lower()
