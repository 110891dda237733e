"""Frames sorted into scans, each with its echoes, whether those share a DICOM series or not."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.io.dicom.files import files_of
from chondra.io.dicom.frames import Frame, frames_of
from chondra.io.protocol import Protocol, Relaxation
from chondra.notes import note
from chondra.tissues import Side

_SAME_DIRECTION = 2e-3
_SAME_PLACE_MM = 0.05
_GE_SPOILER_TAGS = (0x001910B6, 0x001910B7)
_SHARED_BY_ECHOES = ("StudyDate", "FrameOfReferenceUID", "RepetitionTime", "FlipAngle", "ScanOptions", "Modality")

Echo = tuple[float, int]  # time in milliseconds, and number


@dataclass(eq=False)
class Series:
    """One scan. ``name`` is its series number, with a suffix where an exam repeats that."""

    first: Frame
    orientation: Floats
    echoes: dict[Echo, list[Frame]] = field(default_factory=lambda: defaultdict(list))
    name: str = ""

    @property
    def normal(self) -> Floats:
        return np.cross(self.orientation[:3], self.orientation[3:])

    @cached_property
    def positions(self) -> Floats:
        """(slices, 3) corners of the first echo's slices."""
        return np.array([frame.vector("ImagePositionPatient") for frame in self.echoes[min(self.echoes)]])

    @property
    def slice_mm(self) -> float:
        gaps = np.diff(np.unique((self.positions @ self.normal).round(2)))
        return float(np.median(gaps)) if gaps.size else float("nan")

    @property
    def plane(self) -> str:
        return ("sagittal", "coronal", "axial")[int(np.abs(self.normal).argmax())]

    @property
    def side(self) -> Side | None:
        return self.first.side

    @property
    def protocol(self) -> Protocol:
        first, header = self.first, self.first.header
        spoiler = None
        if first.words("Manufacturer").startswith(" ge ") and all(tag in header for tag in _GE_SPOILER_TAGS):
            area, duration = (float(header[tag].value or 0) for tag in _GE_SPOILER_TAGS)
            spoiler = (area, duration) if area > 0 and duration > 0 else None
        repetition, flip = (float(first.get(keyword) or 0) or None for keyword in ("RepetitionTime", "FlipAngle"))
        times = tuple(time for time, _ in sorted(self.echoes))
        described = first.words("SeriesDescription", "SequenceName")
        sequence = first.words("ScanningSequence", "EchoPulseSequence")
        relaxation: Relaxation | None = None
        if len(times) == 2 and ("dess" in described or (repetition and times[1] > repetition)):
            relaxation = "dess"
        elif re.search("t1 ?rho|spin ?lock", described):
            relaxation, times = "t1rho", ()  # no standard attribute holds the spin-lock time
        elif re.search(" (se|spin|gr|gradient) ", sequence):
            relaxation = "t2" if re.search(" (se|spin) ", sequence) else "t2star"
        return Protocol(times, relaxation, repetition, flip, spoiler)


def component(frame: Frame) -> str:
    """``magnitude``, or what else the pixels hold."""
    kinds = frame.words("ImageType", "ComplexImageComponent")
    for name, words in (("phase", "p|phase"), ("real", "r|real"), ("imaginary", "i|imaginary")):
        if re.search(f" ({words}) ", kinds):
            return name
    ge_kind = frame.header.get(0x0043102F) if frame.words("Manufacturer").startswith(" ge ") else None
    code = ge_kind.value if ge_kind is not None and isinstance(ge_kind.value, int) else 0
    return {1: "phase", 2: "real", 3: "imaginary"}.get(code, "magnitude")


def find_series(path: Path) -> list[Series]:
    """Every scan at ``path``, in the order of their series numbers."""
    groups: dict[tuple[object, ...], list[Series]] = defaultdict(list)
    for frame in _without_copies([frame for file in files_of(path) for frame in frames_of(file)]):
        alike = groups[frame.get("SeriesInstanceUID"), *_kind(frame)]
        orientation = frame.vector("ImageOrientationPatient")
        series = next((s for s in alike if np.abs(s.orientation - orientation).max() < _SAME_DIRECTION), None)
        if series is None:
            alike.append(series := Series(frame, orientation))
        number = frame.get("EchoNumbers")
        series.echoes[float(frame.get("EchoTime") or 0), number if isinstance(number, int) else 0].append(frame)
    if not groups:
        raise InputError("holds no DICOM slices; give a DICOM exam or a volume file", path)
    found: list[Series] = []
    for series in sorted((series for alike in groups.values() for series in alike), key=_order):
        earlier = next((other for other in found if _further_echoes(other, series)), None)
        if earlier is None:
            found.append(series)
        else:
            earlier.echoes.update(series.echoes)
    numbers = [_order(series)[0] for series in found]
    totals, seen = Counter(numbers), Counter[int]()
    for series, number in zip(found, numbers, strict=True):
        seen[number] += 1
        series.name = str(number) if totals[number] == 1 else f"{number}.{seen[number]}"
    return found


def _without_copies(frames: list[Frame]) -> list[Frame]:
    kept: dict[tuple[object, ...], Frame] = {}
    for frame in frames:
        identity = frame.get("SOPInstanceUID") or frame.file, frame.index, frame.patient, frame.get("SeriesInstanceUID")
        original = kept.setdefault((*identity, str(frame.get("ImagePositionPatient")), frame.get("EchoTime")), frame)
        if original is not frame and not frame.index:
            note(f"image {frame.get('InstanceNumber')} of series {frame.get('SeriesNumber')} is there twice; read once")
    return list(kept.values())


def _kind(frame: Frame) -> tuple[object, ...]:
    size = frame.get("Rows"), frame.get("Columns"), *frame.vector("PixelSpacing").round(3)
    return frame.patient, component(frame), " derived " in frame.words("ImageType"), *size


def _order(series: Series) -> tuple[int, Echo, str, list[float]]:
    """Nothing here depends on the files' names."""
    number, uid = int(series.first.get("SeriesNumber") or 0), str(series.first.get("SeriesInstanceUID"))
    return number, min(series.echoes), uid + component(series.first), series.orientation.tolist()


def _further_echoes(series: Series, other: Series) -> bool:
    return bool(
        not series.echoes.keys() & other.echoes.keys()
        and _kind(series.first) == _kind(other.first)
        and all(series.first.get(keyword) == other.first.get(keyword) for keyword in _SHARED_BY_ECHOES)
        and np.abs(series.orientation - other.orientation).max() < _SAME_DIRECTION
        and np.abs(series.positions - other.positions[0]).max(axis=1).min() < _SAME_PLACE_MM
    )
