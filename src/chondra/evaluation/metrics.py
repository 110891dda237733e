"""Overlap and surface distance between two masks."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from chondra.arrays import Floats, Mask
from chondra.volume import bounding_box


@dataclass(frozen=True)
class Overlap:
    dice: float
    voe_percent: float
    vd_percent: float


@dataclass(frozen=True)
class Distances:
    """Of the distances from each surface to the other, pooled."""

    average_mm: float
    rms_mm: float
    hausdorff_mm: float
    hausdorff95_mm: float


def overlap(result: Mask, reference: Mask) -> Overlap:
    """Undefined if the reference is empty. An empty result is a miss, and scores as one.

    >>> overlap(np.array([1, 1, 1, 0], bool), np.array([0, 1, 1, 0], bool)).dice
    0.8
    """
    found, true, both = (int(np.count_nonzero(mask)) for mask in (result, reference, result & reference))
    if not true:
        return Overlap(np.nan, np.nan, np.nan)
    return Overlap(2 * both / (found + true), 100 * (1 - both / (found + true - both)), 100 * (found - true) / true)


def surface(mask: Mask) -> Mask:
    """The voxels that erosion by 18 neighbours removes. The image's faces are not surface."""
    along_x, along_y = _eroded(mask, 0), _eroded(mask, 1)
    return np.asarray(mask & ~(_eroded(along_x, 1) & _eroded(along_x & along_y, 2)))


def surface_distances(result: Mask, reference: Mask, spacing: Floats) -> Distances:
    """Undefined if either mask has no surface."""
    box = bounding_box(result | reference, 1)
    first, second = (surface(np.ascontiguousarray(mask[box])) for mask in (result, reference))
    if not (first.any() and second.any()):
        return Distances(np.nan, np.nan, np.nan, np.nan)

    def points(mask: Mask) -> Floats:
        return np.asarray(np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape)) * spacing)

    # Voxels on both surfaces are at distance zero, and need no search.
    parts = [np.zeros(2 * np.count_nonzero(first & second))]
    for source, target in ((first, second), (second, first)):
        tree = cKDTree(points(target), balanced_tree=False, compact_nodes=False)
        parts.append(tree.query(points(source & ~target))[0])
    pooled = np.concatenate(parts)
    return Distances(
        float(pooled.mean()),
        float(np.sqrt(np.square(pooled).mean())),
        float(pooled.max()),
        float(np.quantile(pooled, 0.95)),
    )


def _eroded(mask: Mask, axis: int) -> Mask:
    """By the two neighbours along one axis."""
    eroded = mask.copy()
    lines, source = np.moveaxis(eroded, axis, 0), np.moveaxis(mask, axis, 0)
    lines[1:] &= source[:-1]
    lines[:-1] &= source[1:]
    return eroded
