"""One case through its stages, of which a rerun repeats only those that a change has outdated."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace

from chondra import __version__
from chondra.anatomy.atlas import ATLAS_VERSION
from chondra.errors import InputError
from chondra.findings import Finding, Severity, collected_findings
from chondra.io.labels import stored_labels
from chondra.io.scans import is_volume_file
from chondra.io.volumes import write_volume
from chondra.morphometry.verdict import Row, verdict
from chondra.report.case import write_failure
from chondra.study import stages
from chondra.study.case_folder import CaseFolder
from chondra.study.corrections import ScanIdentity, keep_copy, likely_corrections
from chondra.study.inputs import Entry
from chondra.study.protocols import protocol_of
from chondra.study.records import Record, digest_of, file_digest, read_record
from chondra.study.settings import Settings
from chondra.study.stages import Labelled, Read


@dataclass(frozen=True)
class Outcome:
    """``news`` is what the console should say of this run."""

    record: Record
    news: tuple[Finding, ...] = ()


def source_of(entry: Entry) -> str:
    return digest_of([path.resolve() for path in entry.paths])


def analyze_case(entry: Entry, settings: Settings) -> Outcome:
    """Never raises for a bad scan: the record then holds a failed row."""
    try:
        return _analysed(entry, settings)
    except Exception as error:  # One scan must never end a cohort, whatever went wrong.
        return failure(entry, settings, cause_of(error))


def cause_of(error: Exception) -> str:
    """In words that name no file or folder, since those can bear patients' names. Other errors quote paths."""
    if isinstance(error, InputError):
        return error.cause
    logging.getLogger("chondra").debug("A case failed.", exc_info=error)
    if isinstance(error, OSError) and error.strerror:
        return f"a file could not be used ({error.strerror}); check its permissions and the disk"
    return f"unexpected {type(error).__name__}; 'chondra segment' or 'chondra measure' on this case shows where"


def failed_row(cause: str) -> Row:
    return verdict([Finding("failed", Severity.FAILURE, cause)])


def failure(entry: Entry, settings: Settings, cause: str) -> Outcome:
    with suppress(InputError):
        write_failure(entry.name, cause, settings.output / entry.folder)
    return Outcome(Record(rows=[{"side": entry.side or ""} | failed_row(cause)]))


def _analysed(entry: Entry, settings: Settings) -> Outcome:
    folder = CaseFolder(settings.output / entry.folder)
    earlier = read_record(folder.path)
    files_digest = entry.digest()
    is_current = earlier.key == _results_key(entry, settings, ScanIdentity(earlier.voxels, files_digest))
    if is_current and all((folder.path / name).is_file() for name in earlier.files):
        return Outcome(earlier)

    folder.remove_results(earlier)
    scan = stages.read(entry, settings, files_digest)
    record = replace(earlier, source=source_of(entry), input=files_digest, voxels=scan.identity.voxels)
    # A correction takes the place of all the model's labels, so a corrected case needs no segment stage.
    with collected_findings() as findings:
        labelled = stages.correct(scan, entry, settings)
    if labelled is None:
        labelled = _segmented(scan, entry, settings, folder, earlier)
        record = replace(record, segment_key=_segment_key(entry, settings, files_digest))
        record = replace(record, segment_findings=labelled.findings)
    findings += [*scan.findings, *labelled.findings]
    record = replace(record, correction=labelled.correction.name if labelled.correction else "", model=labelled.model)
    news = _keep_what_is_replaced(folder, earlier, record)
    record = folder.replace_labels(labelled.labels if labelled.correction else folder.segmented, record)
    if labelled.correction and record.labels != earlier.labels:
        message = f"{entry.name}: it is now measured from the correction {labelled.correction.labels.name}."
        news.append(Finding("correction-used", Severity.NOTE, message))

    measured = stages.measure(scan, labelled, entry, settings)
    verdicts = stages.judge(measured, [*findings, *stages.export_findings(scan, settings)])
    reported = stages.report(scan, labelled, measured, verdicts, entry, settings)
    record = replace(
        record,
        key=_results_key(entry, settings, scan.identity),
        rows=verdicts.rows,
        relaxation=measured.relaxation.rows if measured.relaxation else [],
        files=reported.files,
        slicer=file_digest(folder.slicer),
        findings=findings,
        drawn=labelled.drawn,
        side=scan.side,
        protocol=protocol_of(scan.main, labelled.labels),
    )
    record.save(folder.path)
    return Outcome(record, tuple(news))


def _segment_key(entry: Entry, settings: Settings, files_digest: str) -> str:
    """A digest of all that the model's labels depend on. In an exam of both knees, the side chooses the series."""
    side = None if is_volume_file(entry.paths[0]) else entry.side
    return digest_of(__version__, files_digest, settings.reading, entry.series, side, settings.model_digest)


def _results_key(entry: Entry, settings: Settings, scan: ScanIdentity) -> str:
    """A digest of all that the measures and the report depend on."""
    corrections = [
        (correction.name, file_digest(correction.labels), correction.name in settings.namesakes)
        for correction in likely_corrections(settings.corrections, entry.folder, scan)
    ]
    measuring = ATLAS_VERSION, settings.side, entry.side, settings.femoral_extent
    reporting = entry.name, settings.exports, settings.simulated
    return digest_of(_segment_key(entry, settings, scan.files), corrections, measuring, reporting)


def _segmented(scan: Read, entry: Entry, settings: Settings, folder: CaseFolder, earlier: Record) -> Labelled:
    """The stored result of the segment stage if it still holds, or else a new one."""
    if earlier.segment_key == _segment_key(entry, settings, scan.identity.files):
        with suppress(InputError):
            labels = stored_labels(folder.segmented).with_affine(scan.main.stored.affine)
            return Labelled(labels, earlier.segment_findings, settings.model_digest)
    labelled = stages.segment(scan, settings)
    if earlier.segment_key:
        replace(earlier, key="", segment_key="").save(folder.path)  # so that a crash cannot leave it on other labels
    write_volume(labelled.labels, folder.segmented)
    return labelled


def _keep_what_is_replaced(folder: CaseFolder, earlier: Record, record: Record) -> list[Finding]:
    """Copy the label files that may be somebody's only copy of their work. Gives what the console should say."""
    changed = folder.changed_files(earlier)
    if changed and earlier.labels:
        raise InputError("its labels were edited while it was being analysed; run again to take them in")
    messages = ["labels that chondra did not write were there already"] if changed else []
    if earlier.correction and not record.correction and record.voxels == earlier.voxels and folder.labels.is_file():
        changed = [folder.labels]
        messages = ["its correction is gone, so the model's labels are measured again"]
    for path in changed:
        keep_copy(path, folder.path)
    return [
        Finding("labels-kept", Severity.NOTE, f"{folder.path.name}: {message}; the old ones are kept as earlier-*.")
        for message in messages
    ]
