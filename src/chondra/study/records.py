"""What each case's folder remembers, so that a rerun skips finished work."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from chondra.io.output import write_text

Row = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """``key`` is a digest of all that the result depends on. It is empty after a failure, which is tried again."""

    key: str = ""
    rows: list[Row] = field(default_factory=list)
    relaxation: list[Row] = field(default_factory=list)
    source: str = ""  # digests of the scan's path, of its contents, and of the labels as they were written
    input: str = ""
    labels: str = ""
    files: list[str] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        write_text(json.dumps({"format": 1} | asdict(self)), folder / "record.json")


def read_record(folder: Path) -> Record:
    """An empty record if there is no usable one."""
    try:
        stored = json.loads((folder / "record.json").read_bytes())
        return Record(**{name: stored[name] for name in asdict(Record())})
    except (OSError, ValueError, KeyError, TypeError):
        return Record()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()
