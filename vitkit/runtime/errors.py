"""The errors that end a command. Their messages are written for users, and name the fix."""

from importlib.util import find_spec


class VitkitError(Exception):
    """The command could not run."""

    exit_status = 2


class DataError(VitkitError):
    """The command stopped because stored data is damaged or has failed its checks."""

    exit_status = 1


def has_train_extra() -> bool:
    return all(map(find_spec, ("torch", "transformers", "peft")))


def require_train_extra(purpose: str) -> None:
    if not has_train_extra():
        raise VitkitError(f'{purpose} needs the train extra; in your clone of vitkit, run: pip install ".[train]"')
