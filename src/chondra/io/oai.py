"""The folder tree in which the Osteoarthritis Initiative's images are downloaded.

It is ``00m/0.C.2/ID/DATE/BARCODE.tar.gz``: the visit, the release, the participant, the day, and one series.
"""

import re
from dataclasses import dataclass
from pathlib import Path

_MONTHS_OF_RELEASE = {0: 0, 1: 12, 2: 18, 3: 24, 4: 30, 5: 36, 6: 48, 8: 72, 10: 96}
_DAY_FOLDER = re.compile(r"(?:/(?P<months>\d+)m)?/(?P<release>\d+)\.[A-Z]\.\d+/(?P<subject>\d{7})/\d{8}$")


@dataclass(frozen=True)
class OaiVisit:
    subject: str
    months: int

    @property
    def name(self) -> str:
        return f"{self.months:02d}m"


def oai_visit(folder: Path) -> OaiVisit | None:
    """The visit whose series ``folder`` holds; None if it is not such a folder.

    >>> oai_visit(Path("results/6.E.1/9000099/20090803"))
    OaiVisit(subject='9000099', months=48)
    """
    found = _DAY_FOLDER.search(folder.absolute().as_posix())
    if found is None:
        return None
    months = int(found["months"]) if found["months"] else _MONTHS_OF_RELEASE.get(int(found["release"]))
    return None if months is None else OaiVisit(found["subject"], months)
