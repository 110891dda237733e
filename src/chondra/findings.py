"""What chondra noticed about a scan, a mask or a measure, held as data.

A row's status, its NaN values, its ``reason`` and its ``notes`` all derive from findings. Code tells findings apart
by their ``code`` and ``severity``; the ``message`` is only ever shown.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import StrEnum


class Severity(StrEnum):
    """What a finding means for the numbers."""

    NOTE = "note"  # It casts no doubt on any number.
    DOUBT = "doubt"  # The numbers are given, but somebody should look at the knee.
    UNMEASURED = "unmeasured"  # The values of the finding's regions are NaN.
    FAILURE = "failure"  # There is no knee to measure.


@dataclass(frozen=True)
class Finding:
    """One thing that was noticed.

    Parameters
    ----------
    code : str
        A short, stable name for this kind of finding, such as ``"cut-off"``.
    severity : Severity
        What it means for the numbers.
    message : str
        One or two full sentences. Tables and reports show it, so it names no file, folder or patient.
    regions : tuple of str
        The plates or subregions that it touches, such as ``("MT", "cMF")``. Empty means the whole knee.

    Examples
    --------
    >>> print(Finding("cut-off", Severity.UNMEASURED, "The plate is cut off by the field of view.", ("P",)))
    P: The plate is cut off by the field of view.
    """

    code: str
    severity: Severity
    message: str
    regions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{', '.join(self.regions)}: {self.message}" if self.regions else self.message


_collected: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


def report(finding: Finding) -> None:
    """Hand a finding to the caller that collects them, or else to the ``chondra`` logger."""
    collected = _collected.get()
    if collected is None:
        logging.getLogger("chondra").warning("%s", finding)
    elif finding not in collected:
        collected.append(finding)


def note(code: str, message: str) -> None:
    """Report a remark that casts no doubt on a number, such as which series was read."""
    report(Finding(code, Severity.NOTE, message))


def doubt(code: str, message: str, regions: Iterable[str] = ()) -> None:
    """Report a reason to look at the knee before its numbers are used. It makes the status ``check``."""
    report(Finding(code, Severity.DOUBT, message, tuple(regions)))


@contextmanager
def collected_findings() -> Iterator[list[Finding]]:
    """Gather, in order and once each, what is reported inside the block."""
    findings: list[Finding] = []
    token = _collected.set(findings)
    try:
        yield findings
    finally:
        _collected.reset(token)


def in_words(findings: Iterable[Finding]) -> str:
    """The findings as one paragraph, in which each sentence stands once, after all the regions that it touches.

    >>> in_words(Finding("cut-off", Severity.UNMEASURED, "It is cut off.", (plate,)) for plate in ("MT", "P"))
    'MT, P: It is cut off.'
    """
    merged: dict[str, Finding] = {}
    for finding in findings:
        earlier = merged.get(finding.message, finding)
        merged[finding.message] = replace(earlier, regions=tuple(dict.fromkeys(earlier.regions + finding.regions)))
    return " ".join(map(str, merged.values()))
