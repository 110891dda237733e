"""How a user settles what a file leaves open. The command line imports this, so nothing heavy may come in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from chondra.errors import InputError, one_of
from chondra.io.schemes import Scheme, label_values

NiftiTransform = Literal["sform", "qform"]

AXIS_ENDS = "LPSRAI"  # the positive ends of the three patient axes, then their negative ends


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The reading options of a public function, checked. :func:`chondra.read_scan` explains them."""

    series: str | None = None
    orientation: str | None = None
    spacing: Sequence[float] | None = None
    nifti_transform: NiftiTransform | None = None
    label_scheme: Scheme | None = None

    def __post_init__(self) -> None:
        # Each is stored in one spelling, so that equal options compare equal.
        if self.series is not None:
            object.__setattr__(self, "series", str(self.series))
        if self.orientation is not None:
            object.__setattr__(self, "orientation", _checked_orientation(self.orientation))
        if self.spacing is not None:
            object.__setattr__(self, "spacing", _checked_spacing(self.spacing))
        if self.nifti_transform is not None:
            one_of(self.nifti_transform, get_args(NiftiTransform), "NIfTI transform")
        if self.label_scheme is not None:
            label_values(self.label_scheme)


def _checked_orientation(code: str) -> str:
    letters = str(code).upper()
    axes = sorted(AXIS_ENDS.index(letter) % 3 for letter in letters if letter in AXIS_ENDS)
    if len(letters) != 3 or axes != [0, 1, 2]:
        raise InputError(f"{code} is not an orientation; give one letter of LR, PA and SI for each axis, as in PIL")
    return letters


def _checked_spacing(spacing: Sequence[float]) -> tuple[float, ...]:
    try:
        steps = () if isinstance(spacing, str) else tuple(map(float, spacing))
    except (TypeError, ValueError):
        steps = ()
    if len(steps) != 3 or not all(0 < step < math.inf for step in steps):
        raise InputError(f"{spacing} is not a voxel size; give --spacing as three positive numbers, in millimetres")
    return steps


AS_STORED = ReadOptions()
