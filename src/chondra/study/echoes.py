"""Relaxometry within a study, of whichever scan of a case's exam has echoes."""

from dataclasses import dataclass
from pathlib import Path

from chondra.errors import InputError
from chondra.findings import collected_findings, note
from chondra.io.protocol import Protocol
from chondra.io.scans import Acquisition, acquisition_of
from chondra.morphometry.measured import MeasuredKnee
from chondra.morphometry.verdict import Row
from chondra.volume import Volume


@dataclass(frozen=True)
class Relaxation:
    """``times`` is the map in ms, under its scan's own header."""

    times: Volume
    rows: list[Row]

    def write(self, folder: Path) -> None:
        from chondra.relaxometry.relax import relaxation_table, write_relaxation

        write_relaxation(self.times, relaxation_table(self.rows), folder)


def exam_relaxation(scans: list[Acquisition], path: Path, knees: list[MeasuredKnee]) -> Relaxation | None:
    """Of the scan itself if it has echoes, or else of the first other series of its exam that can be fitted."""
    has_echoes = len(scans) > 1 or scans[0].echo_count > 1
    others = [series for series in scans[0].exam if len(series.echoes) > 1 and series.protocol.relaxation]
    for series in [None] * has_echoes + others:
        try:
            if series is None:
                return _fitted(scans, knees, same_grid=True)
            with collected_findings():  # They cast no doubt on the case's own scan.
                other = acquisition_of(series, path)
            return _fitted([other], knees, same_grid=False)
        except InputError as error:
            subject = "The scan" if series is None else f"Series {series.name}"
            note("no-relaxometry", f"{subject} gave no relaxometry, which 'chondra relax' may: {error.cause}.")
    return None


def _fitted(scans: list[Acquisition], knees: list[MeasuredKnee], *, same_grid: bool) -> Relaxation:
    from chondra.relaxometry.mapping import relaxation_map
    from chondra.relaxometry.relax import relaxation_rows

    found = relaxation_map(scans, Protocol())
    rows = relaxation_rows(found, knees, same_grid=same_grid)
    return Relaxation(found.times.with_affine(scans[0].stored.affine), rows)
