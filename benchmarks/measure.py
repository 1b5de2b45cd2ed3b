"""Timing whole processes, turn and turn about, and printing the results."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

VITKIT = [sys.executable, "-m", "vitkit"]
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]
HEADER = ("Job", "Input", "Command", "Library", "Fastest peer", "Speed", "Slower peers", "Floor")


class Timing(NamedTuple):
    seconds: float
    fastest: float
    slowest: float
    megabytes: float
    """The peak private memory of the largest process."""

    def __str__(self) -> str:
        spread = f" ({seconds(self.fastest)}-{seconds(self.slowest)})" if self.slowest > self.fastest else ""
        return f"{seconds(self.seconds)} s{spread}, {self.megabytes:,.0f} MB"


def seconds(value: float) -> str:
    return f"{value:.{2 if value < 1 else 1 if value < 100 else 0}f}"


def race(
    commands: dict[str, list[object]],
    inputs: Sequence[Path],
    folder: Path,
    runs: int,
    peers: Iterable[str] = (),
    *,
    cold: bool = False,
) -> dict[str, Timing]:
    """Median times. Each command starts in an empty folder, with earlier writes flushed.

    A peer that takes over twice as long as another runs only once.
    """
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    files = [file for top in inputs for file in (top, *top.rglob("*")) if file.is_file()]
    for run in range(runs):
        for name, command in commands.items():
            if run and name in peers and results[name][0][0] > 2 * min(results[peer][0][0] for peer in peers):
                continue
            work = folder / "work"
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            os.sync()
            for file in files:
                _set_cache(file, cold=cold)
            results[name].append(_run(command, work))
    shutil.rmtree(folder / "work")
    timings = {}
    for name, pairs in results.items():
        times, megabytes = zip(*pairs, strict=True)
        timings[name] = Timing(median(times), min(times), max(times), max(megabytes))
    return timings


def _set_cache(path: Path, *, cold: bool) -> None:
    """Warm files are read again each time: some machines drop idle pages from the cache within a minute."""
    with path.open("rb", buffering=0) as file:
        if cold:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        while not cold and file.read(1 << 18):
            pass


def _run(command: list[object], work: Path) -> tuple[float, float]:
    environment = os.environ | {"VITKIT_CACHE": str(work / "cache"), "HF_DATASETS_CACHE": str(work / "cache")}
    peak, started = 0.0, time.perf_counter()
    with (work / "log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), cwd=work, stdout=log, stderr=log, env=environment)
        polls = 0
        while process.poll() is None:
            if (polls := polls + 1) % 10 == 0:
                peak = max(peak, _private_megabytes(process.pid))
            time.sleep(0.005)
    elapsed = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{command} failed:\n{(work / 'log').read_text()[-2000:]}")
    return elapsed, peak


def _private_megabytes(pid: int) -> float:
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024 / 1e6
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return max([own, *(_private_megabytes(int(child)) for child in children)])
    return 0


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(header: Sequence[str] = HEADER) -> None:
    print()
    print_row(header)
    print_row(["---"] * len(header))
