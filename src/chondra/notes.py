"""Remarks on choices made for the user, such as which series was read."""

from chondra import findings


def note(text: str) -> None:
    findings.note("remark", text)
