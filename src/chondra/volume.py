"""Arrays that know where they lie in the patient."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations, product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from chondra.arrays import Array, Floats
from chondra.tissues import Tissue

SAME_GRID_TOLERANCE_VOXELS = 0.05
THICK_SLICE_MM = 2.05  # thicker than this is thick; a nominal 2 mm is not

Box = tuple[slice, ...]


def transform_points(matrix: Floats, points: ArrayLike) -> Floats:
    """Apply a 4 x 4 matrix to (..., 3) points."""
    moved: Floats = np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]
    return moved


def affine_from(linear: ArrayLike, offset: ArrayLike = 0.0) -> Floats:
    """The 4 x 4 matrix of ``x -> linear @ x + offset``."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, offset
    return matrix


# The 24 rotations that take each axis to an axis, the identity first.
QUARTER_TURNS = [
    turn
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3))
    if np.linalg.det(turn := affine_from(np.eye(3)[list(order)] * signs)) > 0
]


def bounding_box(mask: Array, margin: ArrayLike = 0) -> Box:
    """Slices round the non-zero voxels, widened by ``margin`` voxels; empty if there are none."""
    plane = np.asarray(mask.any(axis=2))
    occupied = [np.flatnonzero(line) for line in (plane.any(axis=1), plane.any(axis=0), mask.any(axis=(0, 1)))]
    if not occupied[0].size:
        return (slice(0, 0),) * 3
    margins = np.broadcast_to(np.ceil(margin).astype(int), 3)
    return tuple(
        slice(max(int(found[0] - extra), 0), min(int(found[-1] + 1 + extra), size))
        for found, extra, size in zip(occupied, margins, mask.shape, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel centres: ``affine`` takes an index (i, j, k) to millimetres."""

    shape: tuple[int, ...]
    affine: Floats

    @classmethod
    def spanning(cls, low: ArrayLike, high: ArrayLike, spacing: ArrayLike) -> Grid:
        """An axis-aligned grid from ``low`` to about ``high``."""
        steps = np.broadcast_to(np.asarray(spacing, float), 3)
        shape = np.rint(np.subtract(high, low) / steps).astype(int) + 1
        return cls(tuple(shape.tolist()), affine_from(np.diag(steps), low))

    @property
    def spacing(self) -> Floats:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def corners(self) -> Floats:
        """(8, 3) outermost voxel centres; the first and the last are opposite."""
        return transform_points(self.affine, list(product(*[(0, size - 1) for size in self.shape])))

    @property
    def slice_axis(self) -> int:
        """Of an upright grid: sagittal, unless other slices are clearly thicker."""
        return int(np.argmax(self.spacing * (1.2, 1, 1)))

    def points(self) -> Floats:
        """(*shape, 3) position of every voxel."""
        return transform_points(self.affine, np.moveaxis(np.indices(self.shape), 0, -1))

    def indices(self, points: ArrayLike) -> Floats:
        """Fractional voxel indices of (..., 3) points."""
        return transform_points(np.linalg.inv(self.affine), points)

    def contains(self, points: ArrayLike) -> Array:
        indices = self.indices(points)
        return np.asarray(((indices >= -0.5) & (indices <= np.subtract(self.shape, 0.5))).all(axis=-1))

    def box_around(self, points: ArrayLike, margin_mm: float) -> Box:
        """The voxels within ``margin_mm`` of the bounding box of ``points``; at least one."""
        indices, margin = self.indices(points), margin_mm / self.spacing
        low = np.clip(np.floor(indices.min(axis=0) - margin), 0, np.subtract(self.shape, 1))
        high = np.clip(np.ceil(indices.max(axis=0) + margin) + 1, low + 1, self.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))

    def box_of(self, part: Grid) -> Box:
        """The inverse of :meth:`cropped`."""
        first = np.rint(self.indices(part.affine[:3, 3])).astype(int)
        return tuple(map(slice, first, first + part.shape))

    def cropped(self, box: Box) -> Grid:
        shift = affine_from(np.eye(3), [part.start for part in box])
        return Grid(tuple(part.stop - part.start for part in box), self.affine @ shift)

    def respaced(self, spacing: ArrayLike) -> Grid:
        """The same field of view, about the same centre, with other voxel sizes."""
        ratio = np.asarray(spacing) / self.spacing
        shape = np.maximum(np.rint(self.shape / ratio), 1).astype(int)
        first = (np.subtract(self.shape, 1) - (shape - 1) * ratio) / 2
        return Grid(tuple(shape.tolist()), self.affine @ affine_from(np.diag(ratio), first))

    def matches(self, other: Grid) -> bool:
        if self.shape != other.shape:
            return False
        drift = self.indices(other.corners) - self.indices(self.corners)
        return bool(np.abs(drift).max() < SAME_GRID_TOLERANCE_VOXELS)


@dataclass(frozen=True, eq=False)
class _Voxels:
    array: Array
    affine: Floats

    def __post_init__(self) -> None:
        if self.array.ndim != 3 or self.affine.shape != (4, 4):
            raise ValueError("a volume needs a 3D array and a 4 x 4 affine")

    @property
    def grid(self) -> Grid:
        return Grid(self.array.shape, self.affine)

    @property
    def spacing(self) -> Floats:
        return self.grid.spacing

    def with_array(self, array: Array) -> Self:
        return type(self)(array, self.affine)

    def moved(self, matrix: Floats) -> Self:
        """The same voxels, carried through space by a 4 x 4 matrix."""
        return type(self)(self.array, matrix @ self.affine)

    def cropped(self, box: Box) -> Self:
        return type(self)(np.ascontiguousarray(self.array[box]), self.grid.cropped(box).affine)

    def reordered_like(self, affine: Floats) -> Self:
        """The same voxels in the same places, with axes swapped and flipped to follow ``affine``'s."""
        cosines = (self.affine[:3, :3] / self.spacing).T @ (affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[axes, range(3)]).sum())
        array, to_old = self.array.transpose(order), np.diag([0.0, 0.0, 0.0, 1.0])
        for new, old in enumerate(order):
            to_old[old, new] = np.sign(cosines[old, new])
            if to_old[old, new] < 0:
                array, to_old[old, 3] = np.flip(array, new), array.shape[new] - 1
        return type(self)(array, self.affine @ to_old)

    def upright(self) -> Self:
        """In anatomical order (left, posterior, superior), in the frame of the grid itself.

        The first voxel is at the origin and the scan's obliquity becomes part of the knee's pose.
        """
        ordered = self.reordered_like(np.eye(4))
        # Rounded so that the last bits of a header, which vary with storage order, change nothing.
        return type(self)(np.ascontiguousarray(ordered.array), affine_from(np.diag(ordered.spacing.round(5))))


class Volume(_Voxels):
    """Intensities. ``array[i, j, k]`` is in the file's order; ``affine`` gives LPS millimetres."""


class LabelMap(_Voxels):
    """Values of :class:`Tissue`, with the same geometry as a :class:`Volume`. Never interpolated."""

    @classmethod
    def from_upright(cls, array: Array, scan: Volume) -> LabelMap:
        """Put labels found on ``scan.upright()`` back on the scan's own grid."""
        labels = cls(array, scan.reordered_like(np.eye(4)).affine)
        return cls(labels.reordered_like(scan.affine).array, scan.affine)

    def on_grid(self, grid: Grid, *, cropped: bool = False) -> LabelMap | None:
        """In the storage order of ``grid``, or None if these are not its voxels (if ``cropped``, some of them)."""
        labels = self.reordered_like(grid.affine)
        if labels.grid.matches(grid):
            return LabelMap(labels.array, grid.affine)
        box, whole = grid.box_of(labels.grid), np.zeros(grid.shape, np.uint8)
        if not (cropped and labels.grid.matches(grid.cropped(box)) and grid.contains(labels.grid.corners).all()):
            return None
        whole[box] = labels.array
        return LabelMap(whole, grid.affine)

    def tissues(self) -> list[Tissue]:
        """The tissues that are present."""
        return [tissue for tissue in Tissue if (self.array == tissue.value).any()]

    def mask(self, *tissues: Tissue) -> Volume:
        selected = self.array == tissues[0].value
        for tissue in tissues[1:]:
            selected |= self.array == tissue.value
        return Volume(selected, self.affine)
