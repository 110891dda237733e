"""The one exception that a user's mistake raises."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

Choice = TypeVar("Choice", bound=str)


class InputError(Exception):
    """Bad input. The message is one line that names the file, the cause and the remedy."""


@contextmanager
def concerning(path: str | Path) -> Iterator[None]:
    """Name the file in errors from code that sees only its contents."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def one_of(value: str, choices: Collection[Choice], what: str) -> Choice:
    for choice in choices:
        if choice == value:
            return choice
    raise InputError(f"{value}: unknown {what}; choose one of {', '.join(choices)}")
