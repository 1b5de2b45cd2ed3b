"""Files for the servers that hold a benchmark's private answers."""

from collections.abc import Sequence
from pathlib import Path

from vitkit.evaluation.benchmarks.base import Benchmark
from vitkit.evaluation.replies import Answered
from vitkit.formats.values import encoder


def write_submission(benchmark: Benchmark, answered: Sequence[Answered], path: Path) -> None:
    rows = [benchmark.submission(entry.question, entry.official) for entry in answered]
    if benchmark.submission_suffix == ".json":
        path.write_bytes(encoder.encode(rows))
        return
    import xlsxwriter

    # A model's answer that starts with "=" must stay text.
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate([list(rows[0]), *(list(row.values()) for row in rows)]):
            sheet.write_row(number, 0, cells)
