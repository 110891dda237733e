"""Label maps that hold both legs."""

import numpy as np

from chondra.arrays import Floats, Mask
from chondra.tissues import BONES
from chondra.volume import Box, LabelMap

_STRIDE = 3  # Every third row and column shows where the legs are.
_NARROWEST_GAP_MM = 10.0  # Even where the knees touch, skin and fat keep their bones further apart.
_WIDEST_KNEE_MM = 115.0
_LEAST_LEG_MM3 = 500.0  # Less is a speck, not the edge of a second knee.


def knee_boxes(labels: LabelMap) -> list[Box]:
    """Of upright labels: one box for each knee, whole or in part. Two meet in the middle of the gap between them."""
    width, depth, height = labels.array.shape
    slice_mm3 = _legs(labels).sum(axis=(1, 2)) * _STRIDE**2 * labels.spacing.prod()
    split = _gap_between_legs(slice_mm3, labels.spacing[0])
    parts = [slice(0, width)] if split is None else [slice(0, split), slice(split, width)]
    return [(part, slice(0, depth), slice(0, height)) for part in parts]


def _legs(labels: LabelMap) -> Mask:
    """A sample of the bones. One knee's cartilage has gaps of its own, so it counts only if it is too wide for one."""
    sparse = LabelMap(labels.array[:, ::_STRIDE, ::_STRIDE], labels.affine)
    bones = sparse.mask(*BONES).array
    if bones.any():
        return bones
    slices = np.flatnonzero(sparse.array.any(axis=(1, 2)))
    return sparse.array > 0 if slices.size and np.ptp(slices) * labels.spacing[0] > _WIDEST_KNEE_MM else bones


def _gap_between_legs(slice_mm3: Floats, slice_mm: float) -> int | None:
    """The middle of the wide run of empty sagittal slices that has most on its emptier side."""
    filled = np.flatnonzero(slice_mm3)
    before, after = filled[:-1], filled[1:]
    so_far = np.cumsum(slice_mm3)[before]
    emptier_side = np.minimum(so_far, slice_mm3.sum() - so_far)
    emptier_side[(after - before - 1) * slice_mm <= _NARROWEST_GAP_MM] = 0
    if emptier_side.max(initial=0) < _LEAST_LEG_MM3:
        return None
    best = emptier_side.argmax()
    return int(before[best] + 1 + after[best]) // 2
