"""The published JSON Schemas."""

import json
from functools import cache
from pathlib import Path

from jsonschema_rs import Draft202012Validator

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package; a checkout has it at the top.
FOLDER = next(folder for folder in (_PACKAGE / "schemas", _PACKAGE.parent / "schemas") if folder.is_dir())


@cache
def _validator(name: str) -> Draft202012Validator:
    return Draft202012Validator(json.loads((FOLDER / f"{name}.schema.json").read_bytes()))


def schema_error(name: str, value: object) -> str | None:
    """Where and how the value breaks the schema, if it does."""
    if _validator(name).is_valid(value):
        return None
    error = next(_validator(name).iter_errors(value))
    return f"{'.'.join(map(str, ['$', *error.instance_path]))}: {error.message[:300]}"
