"""Running a job in a terminal: progress, errors, the summary and the exit status."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import NoReturn, TypeVar

import msgspec
import typer
from rich.console import Console
from rich.text import Text

from vitkit.runtime import cluster
from vitkit.runtime.errors import VitkitError
from vitkit.runtime.progress import Listener, report_progress

R = TypeVar("R")

_LOG_EVERY_SECONDS = 10
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: object, style: str = "") -> Text:
    """Users' text, with no markup read from it and no control character passed on."""
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text)), style)


def one_line(text: str, style: str = "", width: int = 160) -> Text:
    text = text.replace("\n", "↵")
    return safe(text if len(text) <= width else text[: width - 1] + "…", style)


def run(
    job: Callable[[], R],
    show: Callable[[Console, R], None],
    ok: Callable[[R], bool],
    as_json: bool,
    executor: str = "local",
) -> NoReturn:
    """Call the job, show its report on stderr, and exit with its status."""
    console = Console(
        stderr=True, markup=False, emoji=False, highlight=False, width=None if sys.stderr.isatty() else 120
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up like Ctrl-C
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not console.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        # Libraries print too, Ray among them, and stdout is for --json alone.
        with redirect_stdout(sys.stderr), cluster.executor(executor), _progress(console) as bar, report_progress(bar):
            report = job()
    except (VitkitError, OSError) as error:
        console.print(Text("error: ", "bold red").append(safe(error, "not bold default")), soft_wrap=True)
        if as_json:
            typer.echo(msgspec.json.encode({"error": safe(error).plain}))
        raise typer.Exit(error.exit_status if isinstance(error, VitkitError) else 2) from None
    except KeyboardInterrupt:
        console.print("Interrupted. Earlier output is intact; run the command again to finish.")
        raise typer.Exit(130) from None
    show(console, report)
    if as_json:
        typer.echo(msgspec.json.encode(report, enc_hook=str))  # an embedded image stands as its name
    raise typer.Exit(0 if ok(report) else 1)


@contextmanager
def _progress(console: Console) -> Iterator[Listener]:
    """A bar in a terminal; elsewhere a line now and then, for logs."""
    shown = time.monotonic()

    def is_due(seconds: float) -> bool:
        nonlocal shown
        due = time.monotonic() - shown > seconds
        shown = time.monotonic() if due else shown
        return due

    if not console.is_terminal:

        def log(stage: str, done: int, total: int) -> None:
            if 0 < done < total and is_due(_LOG_EVERY_SECONDS):
                console.print(f"{stage}: {done / total:.0%}")

        yield log
        return

    from rich.progress import Progress

    # Refreshed by hand: a drawing thread could hold a lock at the moment that workers are forked.
    with Progress(
        console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task("Starting", total=None)
        bar.refresh()

        def draw(stage: str, done: int, total: int) -> None:
            if not done:
                bar.reset(task, total=total, description=stage)
            bar.update(task, completed=done, refresh=is_due(0.1))

        yield draw
