"""Frames sorted into scans, and scans into exams and knees, by their tags alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from chondra.findings import note
from chondra.io.dicom.files import File, opened
from chondra.io.dicom.frames import Frame, frames_of
from chondra.io.dicom.series import Series
from chondra.io.dicom.vendors import Content, content_of
from chondra.work import no_header_warnings

_SAME_DIRECTION = 2e-3  # of a direction cosine, which headers round
_SAME_PLACE_MM = 0.05
_SHARED_BY_ECHOES = (
    "StudyDate",
    "FrameOfReferenceUID",
    "Modality",
    "ScanningSequence",
    "ScanOptions",
    "RepetitionTime",
    "FlipAngle",
    "EchoTrainLength",
)


def find_series(files: Iterable[File]) -> list[Series]:
    """Every scan in the files, in the order of their series numbers."""
    with no_header_warnings:
        frames = _without_copies([frame for file, stream in opened(files) for frame in frames_of(file, stream)])
        stacks = [part for stack in _stacks(frames) for part in _maps_apart(stack)]
    found: list[Series] = []
    for stack in sorted(stacks, key=_order):
        earlier = next((series for series in found if _are_echoes_of_one_scan(series, stack)), None)
        if earlier is None:
            found.append(stack)
        else:
            earlier.echoes.update(stack.echoes)
    _name(found)
    _number_exams(found)
    _assign_sides(found)
    return found


def _without_copies(frames: list[Frame]) -> list[Frame]:
    kept: dict[tuple[object, ...], Frame] = {}
    for frame in frames:
        # Anonymisers reuse instance UIDs, so a copy must agree in more than that.
        alike = ("StudyInstanceUID", "SeriesInstanceUID", "ImagePositionPatient", "EchoTime", "ImageType")
        instance = frame.text("SOPInstanceUID") or frame.file
        identity = instance, frame.index, frame.patient, *map(frame.text, alike)
        if kept.setdefault(identity, frame) is not frame:
            note("dicom-copies", "Some DICOM images are there twice; each was read once.")
    return list(kept.values())


def _stacks(frames: list[Frame]) -> list[Series]:
    """The frames of each DICOM series, apart where they differ in content, size or direction."""
    stacks: dict[tuple[object, ...], list[Series]] = defaultdict(list)
    for frame in frames:
        content = content_of(frame)
        orientation = frame.vector("ImageOrientationPatient")
        alike = stacks[frame.text("SeriesInstanceUID"), content, *_format(frame)]
        stack = next((s for s in alike if np.abs(s.orientation - orientation).max() < _SAME_DIRECTION), None)
        if stack is None:
            stack = Series(frame, orientation, content)
            alike.append(stack)
        stack.echoes[frame.number("EchoTime") or 0.0, int(frame.number("EchoNumbers") or 0)].append(frame)
    return [stack for alike in stacks.values() for stack in alike]


def _format(frame: Frame) -> tuple[object, ...]:
    size = frame.get("Rows"), frame.get("Columns"), *frame.vector("PixelSpacing").round(3)
    return frame.patient, " derived " in frame.words("ImageType"), *size


def _maps_apart(stack: Series) -> list[Series]:
    """Find the scanner's own T2 map where its Image Type does not name it."""
    if stack.content is not Content.MAGNITUDE:
        return [stack]
    if len(stack.echoes) == 1:
        named_as_map = re.search(r"map |mapit ", stack.first.words("SeriesDescription"))
        return [replace(stack, content=Content.MAP) if named_as_map and stack.is_derived else stack]
    # No echo comes at time zero: beside real echoes, that marks what was computed from them.
    timeless = {echo: frames for echo, frames in stack.echoes.items() if echo[0] == 0}
    timed = {echo: frames for echo, frames in stack.echoes.items() if echo[0] != 0}
    if not (timeless and timed):
        return [stack]
    return [
        Series(timed[min(timed)][0], stack.orientation, stack.content, timed),
        Series(timeless[min(timeless)][0], stack.orientation, Content.MAP, timeless),
    ]


def _series_number(series: Series) -> int:
    return int(series.first.number("SeriesNumber") or 0)


def _order(series: Series) -> tuple[object, ...]:
    """Nothing here depends on the files' names."""
    content = list(Content).index(series.content)
    uid = series.first.text("SeriesInstanceUID")
    return _series_number(series), content, min(series.echoes), uid, series.orientation.tolist()


def _are_echoes_of_one_scan(series: Series, other: Series) -> bool:
    """Scanners and archives may store each echo as a series. Separate acquisitions have separate gains."""
    on_one_grid = (
        _format(series.first) == _format(other.first)
        and np.abs(series.orientation - other.orientation).max() < _SAME_DIRECTION
        and np.abs(series.positions - other.positions[0]).max(axis=1).min() < _SAME_PLACE_MM
    )
    if not on_one_grid or series.content is not other.content or series.echoes.keys() & other.echoes.keys():
        return False
    if any(series.first.get(keyword) != other.first.get(keyword) for keyword in _SHARED_BY_ECHOES):
        return False
    if series.first.get("SeriesNumber") is not None and _series_number(series) == _series_number(other):
        return True
    # Each acquisition counts its echoes from one.
    repeated_numbers = {number for _, number in series.echoes} & {number for _, number in other.echoes}
    return repeated_numbers <= {0} and _description(series) == _description(other)


def _description(series: Series) -> str:
    """Without an echo's own number or time, as in "DESS_e2" or "MESE TE 20 ms"."""
    return re.sub(r" (e|te|echo) ?\d[\d ]*(ms)?| \d[\d ]*ms", " ", series.first.words("SeriesDescription")).strip()


def _name(found: list[Series]) -> None:
    totals = Counter(map(_series_number, found))
    seen = Counter[int]()
    for series in found:
        number = _series_number(series)
        seen[number] += 1
        series.name = str(number) if totals[number] == 1 else f"{number}.{seen[number]}"


def _number_exams(found: list[Series]) -> None:
    """An exam is a Study Instance UID of one patient on one day; or several, if one scan's echoes span them."""
    exam_of: dict[tuple[object, ...], int] = {}
    for series in sorted(found, key=lambda series: -len(series.echoes)):
        firsts = [frames[0] for frames in series.echoes.values()]
        studies = [(frame.patient, frame.text("StudyDate"), frame.text("StudyInstanceUID")) for frame in firsts]
        known = [exam_of[study] for study in studies if study in exam_of]
        series.exam = known[0] if known else max(exam_of.values(), default=0) + 1
        exam_of.update(dict.fromkeys(studies, series.exam))


def _assign_sides(found: list[Series]) -> None:
    """A scan that states no side takes that of the other scans of its exam in the same place, if they agree."""
    sided = [(series, side) for series in found if (side := series.first.side)]
    for series in found:
        nearby = {side for other, side in sided if other.exam == series.exam and not other.lies_beside(series)}
        series.side = series.first.side or (nearby.pop() if len(nearby) == 1 else None)
