"""ST-VQA: average normalised Levenshtein similarity."""

from vitkit.evaluation.benchmarks.base import Benchmark, Grade, original_id
from vitkit.evaluation.questions import Question
from vitkit.formats.values import Record

_THRESHOLD = 0.5


class STVQA(Benchmark):
    headline = "anls"
    submission_suffix = ".json"

    def key(self, row: Record) -> str:
        return super().key(row) or (f"{row['file_name']}/{self.text(row)}" if "file_name" in row else "")

    def image(self, row: Record) -> object:
        in_dataset = f"{row['dataset']}/{row['file_name']}" if {"dataset", "file_name"} <= row.keys() else None
        return row.get("image") or row.get("file_path") or in_dataset

    def grade(self, question: Question, reply: str) -> Grade:
        from rapidfuzz.distance import Levenshtein  # no other benchmark waits for it

        said = reply.strip().lower()
        distance = min(Levenshtein.normalized_distance(said, answer.strip().lower()) for answer in question.references)
        value = 1 - distance if distance < _THRESHOLD else 0  # at exactly 0.5, M4C and lmms-eval give 0.5
        return Grade(value, {"anls": (value, 1)})

    def submission(self, question: Question, reply: str) -> Record:
        return {"question_id": original_id(question), "answer": reply}
