"""Which files of a folder tree or of its archives make up each exam.

An exam is a Study Instance UID of one patient on one day. Anonymisers upset that in two ways. They give the
echoes of one scan different study UIDs, so series that share a frame of reference, a number and a description are
joined. And they give everybody the same UID, so folders that each hold the same series are joined only if
their frame of reference confirms it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from pydicom.tag import Tag

from chondra.errors import InputError
from chondra.findings import collected_findings
from chondra.io.dicom.files import File, begins_as_dicom, opened
from chondra.io.dicom.frames import Frame, frames_of
from chondra.io.dicom.parsing import DAMAGE, parsed
from chondra.tissues import Side


class _Tags(NamedTuple):
    """A file's attributes as stored, since decoding them for every file of a cohort would be slow."""

    PatientID: bytes = b""
    PatientName: bytes = b""
    StudyDate: bytes = b""
    StudyInstanceUID: bytes = b""
    SeriesInstanceUID: bytes = b""
    SeriesNumber: bytes = b""
    SeriesDescription: bytes = b""
    FrameOfReferenceUID: bytes = b""
    Laterality: bytes = b""
    ImageLaterality: bytes = b""
    ImageType: bytes = b""
    EchoNumbers: bytes = b""
    EchoTime: bytes = b""
    InstanceNumber: bytes = b""


_TAG_NUMBERS = [Tag(keyword) for keyword in _Tags._fields]
_Key = tuple[bytes, ...]


@dataclass(eq=False)
class Exam:
    """The files of one exam, and the sides that its series state."""

    files: list[File] = field(default_factory=list)
    sides: set[Side] = field(default_factory=set)
    has_repeats: bool = False  # several of its folders hold a series of one number and description
    _studies: set[_Key] = field(default_factory=set)  # each with its frame of reference
    _links: set[_Key] = field(default_factory=set)  # what other files of this exam may share with these
    _images: dict[_Key, dict[bytes, set[bytes]]] = field(default_factory=dict)  # by stack, then by series UID

    def add(self, file: File, tags: _Tags) -> None:
        self.files.append(file)
        visit = tags.PatientID, tags.PatientName, tags.StudyDate
        self._links.add((*visit, tags.StudyInstanceUID))
        if tags.FrameOfReferenceUID:
            self._studies.add((tags.StudyInstanceUID, tags.FrameOfReferenceUID))
            self._links.add((*visit, tags.FrameOfReferenceUID, tags.SeriesNumber, tags.SeriesDescription))
        side = tags.ImageLaterality or tags.Laterality
        stack = tags.SeriesNumber, tags.SeriesDescription, side, tags.ImageType, tags.EchoNumbers or tags.EchoTime
        self._images.setdefault(stack, {}).setdefault(tags.SeriesInstanceUID, set()).add(tags.InstanceNumber)

    def repeats(self, other: "Exam") -> bool:
        """Whether both hold the same stack. A series that is merely spread over two folders does not count."""
        for stack in self._images.keys() & other._images.keys():
            own, others = self._images[stack], other._images[stack]
            if own.keys() != others.keys() or any(own[series] & others[series] for series in own):
                return True
        return False

    def may_join(self, other: "Exam") -> bool:
        """Of two parts that share a link."""
        return not self._studies.isdisjoint(other._studies) or not self.repeats(other)

    def absorb(self, other: "Exam") -> None:
        self.files += other.files
        self.sides |= other.sides
        self.has_repeats |= other.has_repeats or self.repeats(other)
        self._studies |= other._studies
        self._links |= other._links
        for stack, by_series in other._images.items():
            for series, instances in by_series.items():
                self._images.setdefault(stack, {}).setdefault(series, set()).update(instances)


def exams_in_each_folder(files: Iterable[File]) -> dict[Path, list[Exam]]:
    """The DICOM files of each folder, by study. Files of other kinds are passed over."""
    studies: dict[Path, dict[_Key, Exam]] = defaultdict(lambda: defaultdict(Exam))
    unidentified: dict[Path, list[tuple[File, _Tags]]] = defaultdict(list)
    seen: set[tuple[Exam, bytes]] = set()
    for file, stream in opened(files):
        if file.location.name.upper() == "DICOMDIR" or not begins_as_dicom(stream):
            continue
        folder, tags = file.location.parent, _read_tags(stream)
        if not (tags.SeriesInstanceUID or tags.FrameOfReferenceUID or tags.InstanceNumber):
            unidentified[folder].append((file, tags))
            continue
        exam = studies[folder][tags.PatientID, tags.PatientName, tags.StudyDate, tags.StudyInstanceUID]
        exam.add(file, tags)
        if (exam, tags.SeriesInstanceUID) not in seen:
            seen.add((exam, tags.SeriesInstanceUID))
            exam.sides |= {frame.side for frame in _frames(file, stream)[:1] if frame.side}
    # A damaged file may belong to any exam of its folder. With none, it is one itself, which will say what is wrong.
    for folder, damaged in unidentified.items():
        for exam in studies[folder].values() or [studies[folder][()]]:
            exam.files += [file for file, _ in damaged]
    return {folder: list(by_study.values()) for folder, by_study in studies.items()}


def joined_exams(in_folder: dict[Path, list[Exam]]) -> list[Exam]:
    """Join the parts of each exam, from the deepest folders upwards, so that near ones are joined first."""
    waiting = defaultdict(list, {folder: list(exams) for folder, exams in in_folder.items()})
    for depth in range(max((len(folder.parts) for folder in waiting), default=0), 0, -1):
        for folder in sorted(folder for folder in waiting if len(folder.parts) == depth):
            joined = _joined(waiting.pop(folder))
            waiting[folder.parent] += joined
    return sorted((exam for exams in waiting.values() for exam in exams), key=lambda exam: min(exam.files))


def first_frame(files: Iterable[File]) -> Frame | None:
    """Of one series. An archive is read no further."""
    return next((frame for file, stream in opened(files) for frame in _frames(file, stream)), None)


def _joined(parts: list[Exam]) -> list[Exam]:
    exams: dict[Exam, None] = {}
    linked: dict[_Key, list[Exam]] = defaultdict(list)
    for part in parts:
        for other in dict.fromkeys(other for link in sorted(part._links) for other in linked[link]):
            if other in exams and part.may_join(other):
                part.absorb(other)
                del exams[other]
        exams[part] = None
        for link in part._links:
            linked[link].append(part)
    return list(exams)


def _read_tags(stream: IO[bytes]) -> _Tags:
    try:
        header = parsed(stream, max(_TAG_NUMBERS))
    except DAMAGE:
        return _Tags()
    values = [getattr(header.get_item(tag, keep_deferred=True), "value", None) for tag in _TAG_NUMBERS]
    return _Tags(*(value.strip(b" \0") if isinstance(value, bytes) else b"" for value in values))


def _frames(file: File, stream: IO[bytes]) -> list[Frame]:
    """Whatever is wrong with the file is reported when its case is read."""
    stream.seek(0)
    with collected_findings():
        try:
            return frames_of(file, stream)
        except InputError:
            return []
