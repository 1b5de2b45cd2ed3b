"""Box coordinates in text. Models disagree on their scale and order, so users should know that they are there."""

import re

from vitkit.tree import Tree

_NUMBER = r"\d{1,4}(?:\.\d{1,20})?"
_FOUR_NUMBERS = re.compile(rf"\[{_NUMBER}, ?{_NUMBER}, ?{_NUMBER}, ?{_NUMBER}\]")
_TAGGED = re.compile(r"<(?:\|?box(?:_start)?\|?|loc_?\d{1,4})>[^<]{0,40}")


def find_box(tree: Tree) -> str | None:
    """The first box in a conversation about an image."""
    if not (tree.images or tree.all_images()):
        return None
    text = "\0".join([turn.user for turn in tree.turns] + [turn.assistant for turn in tree.turns])
    match = ("[" in text and _FOUR_NUMBERS.search(text)) or ("<" in text and _TAGGED.search(text))
    return match[0] if match else None
