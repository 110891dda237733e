"""Remarks on choices made for the user, such as which series was read."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(text: str) -> None:
    """Goes to the ``chondra`` logger, unless a caller collects it."""
    notes = _collected.get()
    if notes is None:
        logging.getLogger("chondra").warning(text)
    elif text not in notes:
        notes.append(text)


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)
