"""One slice's attributes, from a classic file or from an enhanced multi-frame one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from chondra.arrays import Floats
from chondra.findings import note
from chondra.io.dicom.files import File, begins_as_dicom
from chondra.io.dicom.parsing import DAMAGE, LAST_HEADER_TAG, parsed
from chondra.io.limits import check_voxel_count
from chondra.tissues import SIDES, Side
from chondra.work import no_header_warnings

# Where an enhanced file keeps, for each frame, what a classic one has at its top level.
_FUNCTIONAL_GROUPS = {
    "ImagePositionPatient": ("PlanePositionSequence", "ImagePositionPatient"),
    "ImageOrientationPatient": ("PlaneOrientationSequence", "ImageOrientationPatient"),
    "PixelSpacing": ("PixelMeasuresSequence", "PixelSpacing"),
    "EchoTime": ("MREchoSequence", "EffectiveEchoTime"),
    "RepetitionTime": ("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
    "FlipAngle": ("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    "EchoTrainLength": ("MRTimingAndRelatedParametersSequence", "EchoTrainLength"),
    "RescaleSlope": ("PixelValueTransformationSequence", "RescaleSlope"),
    "RescaleIntercept": ("PixelValueTransformationSequence", "RescaleIntercept"),
    "ImageType": ("MRImageFrameTypeSequence", "FrameType"),
    "ComplexImageComponent": ("MRImageFrameTypeSequence", "ComplexImageComponent"),
    "ImageLaterality": ("FrameAnatomySequence", "FrameLaterality"),
}
_GEOMETRY_LENGTHS = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
_SIDE_WORDS: dict[Side, str] = {
    "left": "left|lt|l knee|knee l|links|gauche",
    "right": "right|rt|r knee|knee r|rechts|droite?",
}


@dataclass(frozen=True, eq=False)
class Frame:
    """The slice numbered ``index``, from zero, in a file."""

    file: File
    header: Dataset
    index: int
    _values: dict[str, Any] = field(default_factory=dict, repr=False)

    def get(self, keyword: str) -> Any:
        """An attribute by its classic keyword; None if it is absent, empty or garbled."""
        if keyword not in self._values:
            # pydicom decodes a value, and warns of its faults, when it is first asked for.
            value = None
            with no_header_warnings, suppress(*DAMAGE):
                value = self._look_up(keyword)
            self._values[keyword] = None if value == "" else value
        return self._values[keyword]

    def _look_up(self, keyword: str) -> Any:
        if keyword in _FUNCTIONAL_GROUPS:
            sequence, inner = _FUNCTIONAL_GROUPS[keyword]
            for group in self.functional_groups():
                if group.get(sequence) and inner in group[sequence][0]:
                    return group[sequence][0].get(inner)
        return self.header.get(keyword)

    def functional_groups(self) -> Iterator[Dataset]:
        """Of an enhanced file: this frame's own, then those that all frames share."""
        if per_frame := self.get("PerFrameFunctionalGroupsSequence"):
            yield per_frame[self.index]
            yield from self.get("SharedFunctionalGroupsSequence") or ()

    def text(self, keyword: str) -> str:
        """Empty if the attribute is absent."""
        return str(self.get(keyword) or "")

    def vector(self, keyword: str) -> Floats:
        return np.array(list(self.get(keyword)), float)

    def number(self, keyword: str) -> float | None:
        """None unless the attribute is a single number."""
        value = self.get(keyword)
        return float(value) if isinstance(value, int | float) else None

    def words(self, *keywords: str) -> str:
        """The attributes' text in lower case, with a space round each word."""
        text = " ".join(map(self.text, keywords))
        return " ".join(["", *re.findall(r"[a-z0-9]+", text.lower()), ""])

    @property
    def label(self) -> str:
        """What messages call this slice. A file's name would not do: it can be the patient's."""
        if (self.number("NumberOfFrames") or 1) > 1:
            return f"frame {self.index + 1}"
        instance = self.number("InstanceNumber")
        return "an unnumbered image" if instance is None else f"image {instance:.0f}"

    @property
    def patient(self) -> tuple[str, str]:
        """Only ever compared, never written anywhere."""
        return self.text("PatientID"), self.text("PatientName")

    @property
    def side(self) -> Side | None:
        """As the laterality states it, or else as a description does."""
        for keyword in ("ImageLaterality", "Laterality"):
            if (letter := self.get(keyword)) in ("L", "R"):
                return "left" if letter == "L" else "right"
        for keyword in ("SeriesDescription", "ProtocolName", "BodyPartExamined", "StudyDescription"):
            named = [side for side in SIDES if re.search(f" ({_SIDE_WORDS[side]}) ", self.words(keyword))]
            if named:
                return named[0] if len(named) == 1 else None
        return None

    @property
    def has_geometry(self) -> bool:
        return bool(self.number("Rows") and self.number("Columns")) and all(
            isinstance(self.get(keyword), MultiValue)
            and len(self.get(keyword)) == length
            and np.isfinite(self.vector(keyword)).all()
            for keyword, length in _GEOMETRY_LENGTHS.items()
        )


def frames_of(file: File, stream: IO[bytes]) -> list[Frame]:
    """The slices in a file; none if it is a stray one, a report or a screenshot."""
    if not begins_as_dicom(stream):
        return []
    try:
        with no_header_warnings:
            header = parsed(stream, LAST_HEADER_TAG)
            count = len(header.get("PerFrameFunctionalGroupsSequence", [None]))
            frames = [Frame(file, header, index) for index in range(count)]
            if frames and all(frame.has_geometry for frame in frames):
                check_voxel_count((header.Rows, header.Columns, count), file)
                return frames
            sop_class = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
            if sop_class not in (None, uid.MRImageStorage, uid.EnhancedMRImageStorage):
                return []
    except DAMAGE:
        pass
    note("damaged-dicom", "A damaged DICOM file was left out.")
    return []
