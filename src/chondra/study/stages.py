"""The six stages of one case: read, segment, correct, measure, judge and report. Each gives a typed result."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from chondra import __version__
from chondra.anatomy.atlas import ATLAS_VERSION
from chondra.errors import InputError
from chondra.findings import Finding, Severity, collected_findings, note
from chondra.io.scans import Acquisition
from chondra.io.volumes import write_volume
from chondra.morphometry.measured import MeasuredKnee
from chondra.morphometry.plates import measured_knees
from chondra.morphometry.verdict import Row, judged, knee_row
from chondra.report.case import write_report
from chondra.segmentation.models import load_model
from chondra.segmentation.segmenter import Model
from chondra.study.case_folder import CaseFolder
from chondra.study.corrections import Correction, ScanIdentity, likely_corrections, voxel_digest
from chondra.study.echoes import Relaxation, exam_relaxation
from chondra.study.inputs import Entry
from chondra.study.settings import Settings
from chondra.tissues import SIDES, Side
from chondra.volume import LabelMap

_CORRECTED = Finding("corrected", Severity.NOTE, "It was measured from corrected labels.")
_NO_KNEE = Finding("no-knee", Severity.FAILURE, "The labels show no knee.")


@dataclass(frozen=True)
class Read:
    """``acquisitions`` has several entries if each echo is a file of its own."""

    acquisitions: list[Acquisition]
    identity: ScanIdentity
    side: Side | None  # from the user or the header
    findings: list[Finding]

    @property
    def main(self) -> Acquisition:
        return self.acquisitions[0]


@dataclass(frozen=True)
class Labelled:
    """What the segment and the correct stages give. The labels lie under the scan's own header, as files hold them."""

    labels: LabelMap
    findings: list[Finding]
    model: str  # the digest of the model that first drew them; empty if that is unknown
    correction: Correction | None = None

    @property
    def drawn(self) -> list[int]:
        return list(self.correction.drawn) if self.correction else []


@dataclass(frozen=True)
class Measured:
    knees: list[MeasuredKnee]
    relaxation: Relaxation | None
    findings: list[Finding]


@dataclass(frozen=True)
class Judged:
    """A row for each knee, with its status."""

    rows: list[Row]


@dataclass(frozen=True)
class Reported:
    files: list[str]  # within the case's folder


def read(entry: Entry, settings: Settings, files_digest: str) -> Read:
    with collected_findings() as findings:
        acquisitions = entry.read(settings.reading)
    main = acquisitions[0]
    identity = ScanIdentity(voxel_digest(main.stored), files_digest)
    return Read(acquisitions, identity, settings.side or entry.side or main.side, findings)


@lru_cache(1)
def cached_model(path: Path | None, digest: str) -> Model:
    """``digest`` is there so that a file that has changed is loaded again."""
    return load_model(path)


def segment(scan: Read, settings: Settings) -> Labelled:
    model = cached_model(settings.model, settings.model_digest)
    with collected_findings() as findings:
        labels = model.segment(scan.main.scan, reorient=settings.reading.orientation is None)
    labels = labels.with_affine(scan.main.stored.affine).with_origin("automatic")
    return Labelled(labels, findings, settings.model_digest)


def correct(scan: Read, entry: Entry, settings: Settings) -> Labelled | None:
    """The user's labels of this scan, which take the place of the model's; None if there are none."""
    stored = scan.main.stored
    for correction in likely_corrections(settings.corrections, entry.folder, scan.identity):
        if correction.name != entry.folder and _is_twin(settings.namesakes.get(correction.name), scan):
            if correction.scan.same_voxels(scan.identity):
                note("twin-corrected", "The study lists this scan twice, and only its other case is corrected.")
            continue
        with collected_findings() as findings:
            labels = correction.read(stored, scan.identity)
        if labels is not None:
            correction.pair_with(stored, scan.identity)
            return Labelled(labels.with_origin("corrected"), [*findings, _CORRECTED], correction.model, correction)
    return None


def _is_twin(other: Entry | None, scan: Read) -> bool:
    """Whether another case of this run has the same files."""
    with suppress(InputError, OSError):
        return other is not None and other.digest() == scan.identity.files
    return False


def measure(scan: Read, labelled: Labelled, entry: Entry, settings: Settings) -> Measured:
    labels = labelled.labels.with_affine(scan.main.scan.affine)
    knees = measured_knees(labels, scan.side, settings.femoral_extent, labelled.drawn)
    with collected_findings() as findings:
        relaxation = exam_relaxation(scan.acquisitions, entry.paths[0], knees)
    return Measured(knees, relaxation, findings)


def judge(measured: Measured, findings: list[Finding]) -> Judged:
    """``findings`` are those of the earlier stages."""
    rows = []
    for knee in measured.knees:
        own = findings_of_side([*findings, *measured.findings], knee.side if len(measured.knees) > 1 else None)
        rows.append(knee_row(knee, judged(knee), *([] if knee.pose else [_NO_KNEE]), *own))
    return Judged(rows)


def findings_of_side(findings: list[Finding], side: Side | None) -> list[Finding]:
    """Without those that a segmenter addressed to the other knee, by giving a side as their region."""
    own = []
    for finding in findings:
        sides = [region for region in finding.regions if region in SIDES]
        if side is None or not sides or side in sides:
            own.append(replace(finding, regions=tuple(region for region in finding.regions if region not in SIDES)))
    return own


def report(
    scan: Read, labelled: Labelled, measured: Measured, verdicts: Judged, entry: Entry, settings: Settings
) -> Reported:
    folder = CaseFolder(settings.output / entry.folder)
    _write_exports(scan.main, labelled, measured, settings, folder)
    if measured.relaxation:
        measured.relaxation.write(folder.path / "relaxation")
    pose = measured.knees[0].pose
    reorientation = pose.reorientation if pose else np.eye(4)
    image = scan.main.scan.moved(reorientation)
    write_report(
        entry.name,
        image.upright(),
        labelled.labels.with_affine(image.affine).upright(),
        list(zip(measured.knees, verdicts.rows, strict=True)),
        measured.relaxation.rows if measured.relaxation else [],
        _provenance(scan, labelled, settings),
        folder.path,
        simulated=settings.simulated,
    )
    return Reported(folder.results())


def export_findings(scan: Read, settings: Settings) -> list[Finding]:
    if "dicom-seg" in settings.exports and scan.main.series is None:
        return [Finding("no-dicom-seg", Severity.NOTE, "There is no DICOM SEG, as the scan is not DICOM.")]
    return []


def _write_exports(
    scan: Acquisition, labelled: Labelled, measured: Measured, settings: Settings, folder: CaseFolder
) -> None:
    if "slicer" in settings.exports:
        write_volume(labelled.labels, folder.slicer)
    if "maps" in settings.exports:
        from chondra.morphometry.maps import write_maps

        write_maps(measured.knees, scan.scan.grid, folder.path / "maps", "thickness")
    if "dicom-seg" in settings.exports and scan.series is not None:
        from chondra.study.export import write_seg

        write_seg(labelled.labels, scan, folder.path / "seg.dcm", "corrected" if labelled.correction else "automatic")


def _provenance(scan: Read, labelled: Labelled, settings: Settings) -> dict[str, str]:
    reading = settings.reading
    chosen = {
        "femoral extent": settings.femoral_extent,
        "series": scan.main.series and scan.main.series.name,
        "orientation": reading.orientation,
        "spacing": reading.spacing,
        "NIfTI transform": reading.nifti_transform,
    }
    origin = "built-in, " if settings.model is None else "own, "
    model = f"{origin if labelled.model == settings.model_digest else ''}SHA-256 {labelled.model}"
    return {
        "chondra": __version__,
        "atlas": f"version {ATLAS_VERSION}",
        "model": model if labelled.model else "unknown",
        "input": f"{'simulated, ' if settings.simulated else ''}SHA-256 {scan.identity.files}",
        "voxels": " × ".join(f"{step:.3g}" for step in scan.main.scan.spacing) + " mm",
        "labels": "corrected by a user" if labelled.correction else "made by the model",
        "settings": ", ".join(f"{name} {value}" for name, value in chosen.items() if value),
    }
