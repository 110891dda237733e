"""The one exception that a user's mistake raises."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import TypeVar

Choice = TypeVar("Choice", bound=str)


class InputError(Exception):
    """Bad input. The message is one line that names the input, the cause and the remedy.

    Parameters
    ----------
    cause : str
        What is wrong, and what to do about it. It names no file or folder, because those can bear a
        patient's name, so it is safe to store in a table.
    source : str or path, optional
        The input that is at fault.
    files : sequence of str, optional
        Other files that the user should look at, such as the slices on either side of a gap.

    Examples
    --------
    >>> error = InputError("is empty; export it again", "knee.nii")
    >>> str(error)
    'knee.nii: is empty; export it again'
    >>> error.cause
    'is empty; export it again'
    """

    def __init__(self, cause: str, source: object = None, files: Sequence[str] = ()) -> None:
        self.cause = cause
        self.source = None if source is None else str(source)
        self.files = tuple(files)
        super().__init__(self.cause, self.source, self.files)

    def __str__(self) -> str:
        message = self.cause if self.source is None else f"{self.source}: {self.cause}"
        return f"{message} (see {' and '.join(self.files)})" if self.files else message


@contextmanager
def concerning(source: object) -> Iterator[None]:
    """Name the file in errors from code that sees only its contents. An object in memory has no name."""
    try:
        yield
    except InputError as error:
        if error.source is not None or not isinstance(source, str | PathLike):
            raise
        raise InputError(error.cause, source, error.files) from error


def one_of(value: str, choices: Collection[Choice], what: str) -> Choice:
    for choice in choices:
        if choice == value:
            return choice
    raise InputError(f"{value}: unknown {what}; choose one of {', '.join(choices)}")
