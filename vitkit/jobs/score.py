"""score: answers made anywhere, under a benchmark's official rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from vitkit.evaluation.benchmarks import BENCHMARKS, PLAIN, benchmark_name
from vitkit.evaluation.benchmarks.joining import Item, layout_errors, match_answers, missing_from
from vitkit.evaluation.orderings import Ordering
from vitkit.evaluation.replies import Answered, as_orderings, asks, fill_in, from_orderings, refuse_mismatch
from vitkit.formats.options import Reading
from vitkit.formats.values import Record
from vitkit.jobs.paths import Sources, as_paths
from vitkit.jobs.question_files import RowReader, benchmark_items, question_source, read_groups, refuse_rejects
from vitkit.jobs.scoring import AnswerSet, ScoreReport, Scoring
from vitkit.runtime.errors import DataError, VitkitError
from vitkit.runtime.files import StrPath


def score(
    answers: StrPath | Sequence[StrPath],
    *,
    benchmark: str | None = None,
    gold: Sources = None,
    questions: Sources = None,
    by: Sequence[str] = (),
    judge: str | None = None,
    judge_model: str | None = None,
    submission: StrPath | None = None,
    html: StrPath | None = None,
    reading: Reading | None = None,
) -> ScoreReport:
    """Score one answer file, or several side by side. Missing, extra or mismatched answers raise a DataError.

    Files from `eval`, and answered orderings, carry their questions and need no `gold`.
    """
    files = as_paths(answers)
    with TemporaryDirectory(prefix="vitkit-") as scratch:
        reader = RowReader(Path(scratch))
        tables = [_answer_rows(reader, file) for file in files]
        name = benchmark_name(benchmark or str(tables[0][0].get("benchmark") or "") or None)
        scoring = Scoring(name, by, judge, judge_model, submission, html)
        key = _Key(
            name, reader, as_paths(gold) if gold else [], as_paths(questions) if questions else [], reading or Reading()
        )
        return scoring.report([key.match(file, rows) for file, rows in zip(files, tables, strict=True)])


def _answer_rows(reader: RowReader, file: Path) -> list[Record]:
    rows = reader.rows([file])
    if not rows:
        raise DataError(f"{file} holds no answers")
    if len(rows) == 1 and isinstance(outputs := rows[0].get("outputs"), dict):  # LLaVA's ScienceQA result file
        return [{"question_id": name, "text": text} for name, text in outputs.items()]
    return rows


@dataclass
class _Key:
    """The questions and their right answers."""

    name: str
    reader: RowReader
    gold: list[Path]
    questions: list[Path]
    reading: Reading

    def __post_init__(self) -> None:
        self.orderings: list[Ordering] = []
        self.items: list[Item] = []
        self.question_rows: list[Record] = []
        if self.questions and "order" in next(iter(rows := self.reader.rows(self.questions[:1])), {}):
            self.orderings, self.questions = as_orderings(rows, self.questions[0]), []
        if self.name in PLAIN and (paths := self.gold or self.questions):
            source = question_source(paths, self.reading, None)
            source.open(self.reader.scratch, rejects=None)
            groups = read_groups(source, None)
            refuse_rejects(source)
            self.items = [Item(m.question, None, m.question.text, group.id) for group in groups for m in group.members]
        elif self.gold or self.questions:
            self.items, self.question_rows = benchmark_items(self.name, self.reader, self.questions, self.gold)

    def match(self, file: Path, rows: list[Record]) -> AnswerSet:
        if "order" in rows[0]:
            orderings = as_orderings(fill_in(rows, self.orderings, file) if self.orderings else rows, file)
            answered = from_orderings(orderings, file)
            if self.items:
                self._take_gold(answered, file)
            return AnswerSet(str(file), orderings[0].protocol, orderings[0].decode, answered)
        items = self.items
        if not items and self.name == "mme":  # its answer files repeat the gold
            items, _ = benchmark_items(self.name, self.reader, [], [file])
        if not items:
            raise VitkitError(f"{file} does not hold its questions; name their file with --gold or --questions")
        if self.name == "mme" and "prediction" not in rows[0] and "text" not in rows[0]:
            raise DataError(f"{file} holds MME's gold, but no predictions")
        with layout_errors(self.name):
            return AnswerSet(
                str(file), "single", "", match_answers(BENCHMARKS[self.name], items, rows, self.question_rows, file)
            )

    def _take_gold(self, answered: list[Answered], file: Path) -> None:
        known = {item.question.id: item for item in self.items}
        given = [entry.question.id for entry in answered]
        shared = [entry for entry in answered if entry.question.id in known]
        differing = [
            entry.question.id for entry in shared if not asks(entry.question.text, known[entry.question.id].wording)
        ]
        missing = missing_from(BENCHMARKS[self.name], self.items, set(given))
        refuse_mismatch(file, missing, [name for name in given if name not in known], differing)
        for entry in answered:
            entry.question = known[entry.question.id].question
