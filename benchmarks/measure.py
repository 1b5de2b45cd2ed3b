"""Timing whole processes, turn and turn about, and printing the results."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

VITKIT = [sys.executable, "-m", "vitkit"]
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]


class Timing(NamedTuple):
    seconds: float
    fastest: float
    slowest: float
    megabytes: float
    """The peak private memory of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.fastest:.2f}-{self.slowest:.2f}), {self.megabytes:,.0f} MB"


def race(commands: dict[str, list[object]], folder: Path, runs: int) -> dict[str, Timing]:
    """Median times. Each command starts in an empty folder, with earlier writes flushed, and the page cache warm."""
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            work = folder / "work"
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            os.sync()
            _warm(command)
            results[name].append(_run(command, work))
    shutil.rmtree(folder / "work")
    timings = {}
    for name, pairs in results.items():
        seconds, megabytes = zip(*pairs, strict=True)
        timings[name] = Timing(median(seconds), min(seconds), max(seconds), max(megabytes))
    return timings


def _warm(command: list[object]) -> None:
    """Read a command's inputs: some machines drop idle pages from the cache within a minute."""
    for path in (part for part in command if isinstance(part, Path)):
        top = path.parent if path.name == "llava.json" else path
        for file in [top] if top.is_file() else filter(Path.is_file, top.rglob("*")):
            with file.open("rb") as source, open(os.devnull, "wb") as sink:
                shutil.copyfileobj(source, sink)


def _run(command: list[object], work: Path) -> tuple[float, float]:
    peak, started = 0.0, time.perf_counter()
    with (work / "log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), cwd=work, stdout=log, stderr=log)
        polls = 0
        while process.poll() is None:
            if (polls := polls + 1) % 10 == 0:
                peak = max(peak, _private_megabytes(process.pid))
            time.sleep(0.005)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{command} failed:\n{(work / 'log').read_text()[-2000:]}")
    return seconds, peak


def _private_megabytes(pid: int) -> float:
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024 / 1e6
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return max([own, *(_private_megabytes(int(child)) for child in children)])
    return 0


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def versus(title: str, timings: dict[str, Timing], peer: str) -> None:
    rows = [(name, timing, f"{timings[peer].seconds / timing.seconds:.1f}×") for name, timing in timings.items()]
    table(title, ("", "median (range), private memory", f"speed against {peer}"), rows)
