"""Change between each subject's visits in a cohort."""

import re
from collections import defaultdict
from importlib.metadata import version

from chondra.errors import InputError
from chondra.io.labels import read_labels
from chondra.morphometry.change import change
from chondra.study.corrections import Correction
from chondra.study.inputs import Entry
from chondra.study.knee import Settings
from chondra.study.records import Record, digest_of, read_record

Visit = tuple[Entry, Record]


def visit_pairs(cases: list[Visit]) -> list[tuple[Visit, Visit]]:
    """(baseline, follow-up) for each later visit of each knee."""
    knees = defaultdict(list)
    for entry, record in cases:
        for side in {row["side"] for row in record.rows if row["status"] != "failed" and entry.visit}:
            knees[entry.subject, side].append((entry, record))
    pairs: dict[tuple[Entry, Entry], tuple[Visit, Visit]] = {}
    for visits in knees.values():
        first, *later = sorted(visits, key=lambda visit: visit_order(visit[0].visit))
        pairs |= {(first[0], one[0]): (first, one) for one in later if one[0].visit != first[0].visit}
    return list(pairs.values())


def visit_order(visit: str) -> list[float]:
    """By the numbers in the name. A baseline comes first, and names without numbers keep their order.

    >>> sorted(["12m", "post", "6m", "Baseline"], key=visit_order)
    ['Baseline', '6m', '12m', 'post']
    """
    if re.fullmatch(r"base(line)?|bl|pre|before", visit, re.IGNORECASE):
        return []
    return [float(number) for number in re.findall(r"\d+", visit)] or [float("inf")]


def compare_pair(pair: tuple[Visit, Visit], settings: Settings) -> Record:
    folder = settings.output / pair[1][0].folder / f"change-from-{pair[0][0].folder}"
    key = digest_of(version("chondra"), [record.key for _, record in pair])
    if (earlier := read_record(folder)).key == key:
        return earlier
    try:
        visits = []
        for entry, _ in pair:
            corrected = Correction(settings.output / "corrections", entry.folder).labels
            path = corrected if corrected.is_file() else settings.output / entry.folder / "labels.nii.gz"
            visits.append(
                read_labels(
                    path, orientation=settings.reading.get("orientation"), spacing=settings.reading.get("spacing")
                )
            )
        sides = {row["side"] for _, record in pair for row in record.rows}
        table = change(
            visits[0],
            visits[1],
            folder,
            side=sides.pop() if len(sides) == 1 else None,
            femoral_extent=settings.femoral_extent,
        )
        record = Record(key, [{str(k): v for k, v in row.items()} for row in table.to_dict("records")])
        record.save(folder)
    except Exception as error:  # one pair must never end a cohort
        reason = (
            str(error).split(": ", 1)[-1] if isinstance(error, InputError) else f"unexpected {type(error).__name__}"
        )
        return Record(rows=[{"reason": reason}])
    return record
