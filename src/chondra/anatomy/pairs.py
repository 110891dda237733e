"""Label maps that hold both knees."""

import numpy as np

from chondra.tissues import BONES
from chondra.volume import Box, LabelMap

_LEAST_BONE_MM3 = 30_000.0


def knee_boxes(labels: LabelMap) -> list[Box]:
    """Of upright labels: one box for each knee. Two knees have a gap from left to right, with bones on both sides."""
    width, depth, height = labels.array.shape
    sparse = labels.array[:, ::3, ::3]
    bone = np.isin(sparse, BONES).sum(axis=(1, 2)) * 9 * labels.spacing.prod()
    before = np.cumsum(bone)
    gap = np.flatnonzero((bone == 0) & (np.minimum(before, before[-1] - before) > _LEAST_BONE_MM3))
    edges = [0, int(gap[len(gap) // 2]), width] if gap.size * labels.spacing[0] > 10 else [0, width]
    return [(slice(*edges[n : n + 2]), slice(0, depth), slice(0, height)) for n in range(len(edges) - 1)]
