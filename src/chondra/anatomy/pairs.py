"""Scans and label maps that hold both legs."""

import numpy as np

from chondra.tissues import BONES
from chondra.volume import Box, LabelMap, Volume

_STRIDE = 3  # Every third row and column shows where the legs are.
_NARROWEST_GAP_MM = 10.0  # Even where the knees touch, skin and fat keep their bones further apart.
_WIDEST_KNEE_MM = 115.0
_LEAST_BONE_MM3 = 500.0  # Less is a speck, not the edge of a second knee.


def leg_boxes(tissue: Volume, *, gap_share: float = 0.0, narrowest_gap_mm: float = _NARROWEST_GAP_MM) -> list[Box]:
    """Of an upright volume: two boxes that meet in the middle of the gap between the legs, or else one box.

    ``tissue`` is a mask, or an image that is dark where there is no leg. A sagittal slice lies in a gap if it holds no
    more than ``gap_share`` of what the fullest slice on each side of it holds. The gap that has most on its emptier
    side is the one between the legs, so the second leg may be whole or a sliver.
    """
    width, depth, height = tissue.array.shape
    amounts = tissue.array[:, ::_STRIDE, ::_STRIDE].sum(axis=(1, 2), dtype=float)
    lower_peak = np.minimum(np.maximum.accumulate(amounts), np.maximum.accumulate(amounts[::-1])[::-1])
    in_gap = (amounts <= gap_share * lower_peak) & (lower_peak > 0)
    edges = np.flatnonzero(np.diff(in_gap, prepend=False, append=False)).reshape(-1, 2)
    middles = [int(start + stop) // 2 for start, stop in edges if (stop - start) * tissue.spacing[0] > narrowest_gap_mm]
    parts = [slice(0, width)]
    if middles:
        split = max(middles, key=lambda middle: min(amounts[:middle].sum(), amounts[middle:].sum()))
        parts = [slice(0, split), slice(split, width)]
    return [(part, slice(0, depth), slice(0, height)) for part in parts]


def knee_boxes(labels: LabelMap) -> list[Box]:
    """Of upright labels: one box for each knee, whole or in part."""
    sparse = labels.array[:, ::_STRIDE, ::_STRIDE]
    whole = [tuple(slice(0, size) for size in labels.array.shape)]
    tissue = LabelMap(sparse, labels.affine).mask(*BONES).array
    if not tissue.any():
        # One knee's cartilage has gaps of its own, so without bones only the width shows a second knee.
        tissue = sparse > 0
        slices = np.flatnonzero(tissue.any(axis=(1, 2)))
        if not slices.size or np.ptp(slices) * labels.spacing[0] < _WIDEST_KNEE_MM:
            return whole
    volumes = tissue.sum(axis=(1, 2)) * _STRIDE**2 * labels.spacing.prod()
    boxes = leg_boxes(Volume(volumes[:, None, None], labels.affine))
    if min(volumes[box[0]].sum() for box in boxes) < _LEAST_BONE_MM3:
        return whole
    return [(box[0], *whole[0][1:]) for box in boxes]
