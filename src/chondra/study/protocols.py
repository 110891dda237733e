"""Whether two visits were scanned alike. Sequences show cartilage differently, by more than a year's change."""

import math

import numpy as np

from chondra.io.scans import Acquisition
from chondra.tissues import BONES, CARTILAGE_OF
from chondra.volume import LabelMap

Description = dict[str, str | float]

_CONTRAST = "contrast"
_SAME_SETTING_SHARE = 0.2  # Scanners move the repetition time by this much to fit the slices in.
_SAME_CONTRAST = 0.3  # on a scale from -1 to 1, where suppressing fat moves it by about 1
_STRIDE = 3


def protocol_of(scan: Acquisition, labels: LabelMap) -> Description:
    """The header's settings, and the contrast of cartilage with bone, which a volume file shows without any tags."""
    sample = (slice(None, None, _STRIDE),) * 3
    values, tissues = scan.stored.array[sample], labels.array[sample]
    cartilage = values[np.isin(tissues, list(CARTILAGE_OF.values()))]
    bone = values[np.isin(tissues, BONES)]
    if not (cartilage.size and bone.size):
        return dict(scan.sequence)
    cartilage_level, bone_level = float(np.nanmedian(cartilage)), float(np.nanmedian(bone))
    total = abs(cartilage_level) + abs(bone_level)
    return scan.sequence | {_CONTRAST: (cartilage_level - bone_level) / total if total else 0.0}


def differences(first: Description, second: Description) -> list[str]:
    """The names of what both state, and state differently."""
    return [name for name in first if name in second and not _agree(name, first[name], second[name])]


def _agree(name: str, first: str | float, second: str | float) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    if name == _CONTRAST:
        return abs(first - second) <= _SAME_CONTRAST
    return math.isclose(first, second, rel_tol=_SAME_SETTING_SHARE)
