"""How a user settles what a header leaves open. The command line imports this, so nothing heavy may come in."""

from collections.abc import Sequence
from typing import Literal, TypedDict

NiftiTransform = Literal["sform", "qform"]


class Geometry(TypedDict, total=False):
    """``orientation`` names where each of the file's axes points, such as ``"PIL"``; ``spacing`` is in mm."""

    orientation: str | None
    spacing: Sequence[float] | None
    nifti_transform: NiftiTransform | None


class Reading(Geometry, total=False):
    """``series`` picks one scan of a DICOM exam, by the name that ``info`` lists."""

    series: str | None
