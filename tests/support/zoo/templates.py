"""Chat templates: the real ones that trl ships, and stand-ins for the other families."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple


class FromTrl(NamedTuple):
    name: str

    def read(self):
        package = find_spec("trl")  # importing it would take seconds
        if package is None:
            raise ModuleNotFoundError(f"the chat template {self.name} comes with trl; run: pip install trl")
        return (Path(package.origin).parent / "chat_templates" / f"{self.name}.jinja").read_text(encoding="utf-8")


def stand_in(*, opening, image, closing, prompt, start=""):
    """`opening` and `closing` are Jinja expressions of the message `m`. The other arguments are plain text."""
    parts = f"{{% for part in m.content %}}{{{{ {image!r} if part.type == 'image' else part.text }}}}{{% endfor %}}"
    content = f"{{% if m.content is string %}}{{{{ m.content }}}}{{% else %}}{parts}{{% endif %}}"
    turns = f"{{% for m in messages %}}{{{{ {opening} }}}}{content}{{{{ {closing} }}}}{{% endfor %}}"
    return f"{start}{turns}{{{{ {prompt!r} if add_generation_prompt }}}}"


def chatml(image):
    return stand_in(
        opening=r"'<|im_start|>' ~ m.role ~ '\n'",
        image=image,
        closing=r"'<|im_end|>\n'",
        prompt="<|im_start|>assistant\n",
    )


def vicuna(image):
    return stand_in(
        opening="m.role | upper ~ ': '",
        image=image,
        closing="'</s>' if m.role == 'assistant' else ' '",
        prompt="ASSISTANT:",
    )
