"""One case from scan to report: the function that every cohort maps."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import pandas as pd

from chondra.errors import InputError, concerning
from chondra.findings import Finding, collected_findings
from chondra.io.options import Reading
from chondra.io.output import atomic
from chondra.io.protocol import Protocol
from chondra.io.scans import Acquisition, read_acquisition
from chondra.io.volumes import write_volume
from chondra.morphometry.knee import MeasuredKnee, measured_knees
from chondra.morphometry.statistics import knee_row
from chondra.notes import note
from chondra.report.knee import write_failure, write_report
from chondra.segmentation.models import Model, load_model
from chondra.study.corrections import Correction, file_digest, move_aside
from chondra.study.inputs import Entry
from chondra.study.quality import verdict
from chondra.study.records import Record, Row, digest_of, read_record
from chondra.tissues import Side
from chondra.volume import QUARTER_TURNS, LabelMap, Volume

Export = Literal["maps", "slicer", "dicom-seg"]
_RESULTS = ("labels.nii.gz", "labels.seg.nrrd", "seg.dcm", "report.html", "thumbnail.jpg")
_RESULT_FOLDERS = ("maps", "relaxation")


@dataclass(frozen=True)
class Settings:
    output: Path
    model: Path | None
    model_digest: str
    femoral_extent: float
    side: Side | None = None
    exports: tuple[Export, ...] = ()
    reading: Reading = field(default_factory=Reading)
    simulated: bool = False


def source_of(entry: Entry) -> str:
    return digest_of([path.resolve() for path in entry.paths])


def analyze_case(entry: Entry, settings: Settings) -> Record:
    """Never raises for a bad scan: the record then holds a failed row."""
    folder, correction = settings.output / entry.folder, Correction(settings.output / "corrections", entry.folder)
    try:
        earlier, digest = read_record(folder), entry.digest()
        if earlier.labels and file_digest(folder / "labels.nii.gz") not in ("", earlier.labels):
            if earlier.input != digest:
                raise InputError("its labels were edited, and its scan has changed since; move the labels away")
            correction.adopt(folder / "labels.nii.gz")
        chosen = replace(settings, output=Path(), model=None), entry.name, entry.side, entry.series
        key = digest_of(version("chondra"), digest, file_digest(correction.labels), *chosen)
        if earlier.key == key and all((folder / name).is_file() for name in earlier.files):
            return earlier
        _clear(folder, earlier)
        with collected_findings() as notes:
            rows, relaxation = _analysed(entry, settings, folder, correction, digest, notes)
        files = [str(path.relative_to(folder)) for path in folder.rglob("*") if _is_result(path, folder)]
        record = Record(key, rows, relaxation, source_of(entry), digest, file_digest(folder / "labels.nii.gz"), files)
        record.save(folder)
    except Exception as error:  # one scan must never end a cohort, whatever went wrong
        reason = str(error) if isinstance(error, InputError) else f"unexpected {type(error).__name__}: {error}"
        return failure(entry, settings, reason)
    return record


def failure(entry: Entry, settings: Settings, reason: str) -> Record:
    """Folders can bear patients' names, so the reason keeps only the last part of each path."""
    for path in (*entry.paths, settings.output / "corrections"):
        reason = reason.removeprefix(f"{path}: ").replace(f"{path.parent}/", "")
    with suppress(InputError):
        write_failure(entry.name, reason, settings.output / entry.folder)
    return Record(rows=[{"side": entry.side or "", "status": "failed", "reason": reason}])


def _is_result(path: Path, folder: Path) -> bool:
    return path.is_file() and path.relative_to(folder).parts[0] in (*_RESULTS, *_RESULT_FOLDERS)


def _clear(folder: Path, earlier: Record) -> None:
    """Remove outdated results. The record goes first, so that half-made ones never pass as finished."""
    (folder / "record.json").unlink(missing_ok=True)
    for name in earlier.files:
        if _is_result(folder / name, folder) and ".." not in name:
            (folder / name).unlink()


def _write_labels(labels: LabelMap, path: Path) -> None:
    """Labels that are there already, and that no record knows, may be somebody's work: they are moved aside."""
    with atomic(path) as scratch:
        write_volume(labels, scratch)
        if file_digest(path) not in ("", file_digest(scratch)):
            move_aside(path)


@lru_cache(1)
def cached_model(path: Path | None, digest: str) -> Model:
    return load_model(path)


def _analysed(
    entry: Entry, settings: Settings, folder: Path, correction: Correction, digest: str, notes: list[Finding]
) -> tuple[list[Row], list[Row]]:
    reading: Reading = {**settings.reading, "series": entry.series or settings.reading.get("series")}
    scans = [read_acquisition(path, reading) for path in entry.paths]
    found, corrected = scans[0], correction.read(scans[0].stored)
    try:
        with concerning(entry.paths[0]):
            model = cached_model(settings.model, settings.model_digest)
            result = model.segment(found.scan, reorient=not reading.get("orientation"))
        _write_labels(LabelMap(result.array, found.stored.affine), folder / "labels.nii.gz")
    except InputError:
        if corrected is None:
            raise
        result = None
    chosen = corrected or result
    assert chosen is not None
    labels = LabelMap(chosen.array, found.scan.affine)
    knees = measured_knees(labels, settings.side or entry.side or found.side, settings.femoral_extent)
    turn = knees[0].pose.turn if knees[0].pose else QUARTER_TURNS[0]
    doubts: list[str] = []
    if corrected:
        note("measured from corrected labels")
    relaxation = _relaxation(entry, scans, knees, folder)
    rows = []
    for knee in knees:
        row = knee_row(knee)
        status, reasons = verdict(knee, row, doubts)
        rows.append(
            row | {"status": status, "reason": "; ".join(filter(None, [*reasons, row["reason"], *map(str, notes)]))}
        )
    _export(LabelMap(labels.array, found.stored.affine), found, knees, settings.exports, folder)
    provenance = {
        "chondra": version("chondra"),
        "model": f"{'built-in' if settings.model is None else 'own'}, SHA-256 {settings.model_digest}",
        "input": f"{'simulated, ' * settings.simulated}SHA-256 {digest}",
        "voxels": " × ".join(f"{step:.3g}" for step in found.scan.spacing) + " mm",
        "labels": "corrected by a user" if corrected else "made by the model",
        "settings": ", ".join(
            f"{name} {value}" for name, value in {"femoral extent": settings.femoral_extent, **reading}.items() if value
        ),
    }
    upright = found.scan.moved(turn).upright(), labels.moved(turn).upright()
    write_report(
        entry.name,
        *upright,
        list(zip(knees, rows, strict=True)),
        relaxation,
        provenance,
        folder,
        simulated=settings.simulated,
    )
    return rows, relaxation


def _relaxation(entry: Entry, scans: list[Acquisition], knees: list[MeasuredKnee], folder: Path) -> list[Row]:
    """Of the scan itself if it has echoes, or else of the first other series of its exam that has."""
    own = len(scans) > 1 or scans[0].echo_count > 1
    others = [series for series in scans[0].exam if len(series.echoes) > 1 and series.protocol.relaxation]
    if not (own or others):
        return []
    from chondra.relaxometry.mapping import relaxation_map
    from chondra.relaxometry.regional import COLUMNS
    from chondra.relaxometry.relax import rows_of, write_relaxation

    try:
        scans = scans if own else [read_acquisition(entry.paths[0], {"series": others[0].name})]
        found = relaxation_map(scans, Protocol())
        rows = rows_of(found, knees, own)
    except InputError as error:
        note(f"no relaxometry ({str(error).removeprefix(f'{entry.paths[0]}: ').split(';')[0]}): see 'chondra relax'")
        return []
    times = Volume(found.times.array, scans[0].stored.affine)
    write_relaxation(times, pd.DataFrame(rows, columns=COLUMNS), folder / "relaxation")
    return rows


def _export(
    labels: LabelMap, scan: Acquisition, knees: list[MeasuredKnee], wanted: tuple[Export, ...], folder: Path
) -> None:
    if "slicer" in wanted:
        write_volume(labels, folder / "labels.seg.nrrd")
    if "maps" in wanted:
        from chondra.morphometry.maps import write_maps

        write_maps(knees, scan.scan.grid, folder / "maps", "thickness")
    if "dicom-seg" in wanted and scan.series is None:
        note("no DICOM SEG, as the scan is not DICOM")
    elif "dicom-seg" in wanted:
        from chondra.study.export import write_seg

        write_seg(labels, scan, folder / "seg.dcm")
