"""Write cli.md from the commands' help text: python docs/write_cli.py

It reads each command's and option's help, not typer's rendering of them, which changes between its versions.
"""

import inspect
from pathlib import Path
from typing import Any

from typer.main import get_command

from vitkit.cli import app

PAGE = Path(__file__).with_name("cli.md")
OPENING = """\
# Command-line reference

`python docs/write_cli.py` generates this page from the text of `vitkit COMMAND --help`.
[Commands](commands.md) explains what they share."""


def render() -> str:
    root = get_command(app)
    index = [
        f"| [`{name}`](#vitkit-{name}) | {_escaped(_paragraphs(command)[0])} |"
        for name, command in root.commands.items()
    ]
    parts = [OPENING, *map(_escaped, _paragraphs(root)), "\n".join(["| Command | Job |", "|---|---|", *index])]
    for name, command in root.commands.items():
        parts.append(f"## vitkit {name}")
        for paragraph in _paragraphs(command):
            example = paragraph.removeprefix("Example: ")
            parts.append(_escaped(paragraph) if example == paragraph else f"```sh\n{example}\n```")
        rows = [_row(parameter) for parameter in command.params if not parameter.hidden]
        parts.append("\n".join(["| Argument or option | Meaning |", "|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def _paragraphs(command: Any) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in inspect.cleandoc(command.help).split("\n\n")]


def _row(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
    else:
        flags = ", ".join(sorted(parameter.opts, key=len) + parameter.secondary_opts)
        name = flags if parameter.is_flag else f"{flags} {parameter.metavar or parameter.name.upper()}"
    meaning = _escaped(parameter.help or "")
    if parameter.required:
        meaning += " Required."
    elif parameter.default is not False and parameter.default not in (None, "", (), []):
        meaning += f" Default: `{parameter.default}`."
    name = name.replace("|", r"\|")
    return f"| `{name}` | {meaning} |"


def _escaped(text: str) -> str:
    return text.translate({ord(mark): f"\\{mark}" for mark in "|*<"})


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
