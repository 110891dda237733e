"""One slice's geometry and timing, from a classic file or from an enhanced multi-frame one."""

import re
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError

from chondra.arrays import Floats
from chondra.io.dicom.files import File, is_dicom, opened
from chondra.io.limits import check_voxel_count
from chondra.notes import note
from chondra.tissues import SIDES, Side

DAMAGE = (InvalidDicomError, BytesLengthException, EOFError, OSError, ValueError, TypeError, struct.error)

# Where an enhanced file keeps, for each frame, what a classic one has at its top level.
_GROUPS = {
    "ImagePositionPatient": ("PlanePositionSequence", "ImagePositionPatient"),
    "ImageOrientationPatient": ("PlaneOrientationSequence", "ImageOrientationPatient"),
    "PixelSpacing": ("PixelMeasuresSequence", "PixelSpacing"),
    "EchoTime": ("MREchoSequence", "EffectiveEchoTime"),
    "RepetitionTime": ("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
    "FlipAngle": ("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    "RescaleSlope": ("PixelValueTransformationSequence", "RescaleSlope"),
    "RescaleIntercept": ("PixelValueTransformationSequence", "RescaleIntercept"),
    "ImageType": ("MRImageFrameTypeSequence", "FrameType"),
    "ComplexImageComponent": ("MRImageFrameTypeSequence", "ComplexImageComponent"),
    "ImageLaterality": ("FrameAnatomySequence", "FrameLaterality"),
}
_SIDE_WORDS: dict[Side, str] = {
    "left": "left|lt|l knee|knee l|links|gauche",
    "right": "right|rt|r knee|knee r|rechts|droite?",
}


@dataclass(frozen=True, eq=False)
class Frame:
    file: File
    header: Dataset
    index: int

    def get(self, keyword: str) -> Any:
        """An attribute by its classic keyword; None if it is absent or empty."""
        if keyword in _GROUPS and "PerFrameFunctionalGroupsSequence" in self.header:
            sequence, inner = _GROUPS[keyword]
            shared = self.header.get("SharedFunctionalGroupsSequence", [])
            for group in (self.header.PerFrameFunctionalGroupsSequence[self.index], *shared):
                if group.get(sequence) and inner in group[sequence][0]:
                    return group[sequence][0].get(inner)
        value = self.header.get(keyword)
        return None if value == "" else value

    def vector(self, keyword: str) -> Floats:
        return np.array(list(self.get(keyword)), float)

    def words(self, *keywords: str) -> str:
        """The attributes' text in lower case, with a space round each word."""
        return " ".join(["", *re.findall(r"[a-z0-9]+", " ".join(str(self.get(k) or "") for k in keywords).lower()), ""])

    @property
    def name(self) -> str:
        return self.file.name + (f" frame {self.index + 1}" if self.get("NumberOfFrames") else "")

    @property
    def patient(self) -> tuple[str, str]:
        """Only ever compared, never written anywhere."""
        return str(self.get("PatientID")), str(self.get("PatientName"))

    @property
    def side(self) -> Side | None:
        for keyword in ("ImageLaterality", "Laterality"):
            if (letter := self.get(keyword)) in ("L", "R"):
                return "left" if letter == "L" else "right"
        for keyword in ("SeriesDescription", "ProtocolName", "BodyPartExamined", "StudyDescription"):
            named = [side for side in SIDES if re.search(f" ({_SIDE_WORDS[side]}) ", self.words(keyword))]
            if named:
                return named[0] if len(named) == 1 else None
        return None


def frames_of(file: File) -> list[Frame]:
    """The slices in a file; none if it is a stray one, a report or a screenshot."""
    if not is_dicom(file):
        return []
    with opened(file) as stream, warnings.catch_warnings(action="ignore"):
        try:
            header = pydicom.dcmread(stream, stop_before_pixels=True)
            count = len(header.get("PerFrameFunctionalGroupsSequence", [None]))
            frames = [Frame(file, header, index) for index in range(count)]
            needed = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns")
            if frames and all(frames[0].get(keyword) is not None for keyword in needed):
                check_voxel_count((header.Rows, header.Columns, count), Path(str(file)))
                if [len(frames[0].vector(keyword)) for keyword in needed[:3]] == [3, 6, 2]:
                    return frames
            if header.file_meta.get("MediaStorageSOPClassUID") != pydicom.uid.MRImageStorage:
                return []
        except DAMAGE:
            pass
    note("a damaged DICOM file was left out")
    return []
