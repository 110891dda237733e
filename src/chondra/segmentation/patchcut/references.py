"""Reference patches: for each anchor, the most alike nearby patch of each training knee (section 5)."""

from dataclasses import dataclass

import numpy as np

from chondra.arrays import Floats, Integers
from chondra.compiled import compiled
from chondra.sampling.trilinear import resample
from chondra.segmentation.patchcut.settings import Settings
from chondra.volume import Grid, Volume, transform_points

DISTANCE_STEP_MM = 0.05  # so that a byte holds distances up to 6 mm
IMAGE_STEP = 2 / 255  # normalised intensities run from 0 to 2
_NO_MATCH = -1  # the lowest NCC
_TINY = 1e-6  # added to the length of a patch, which can be blank
FULL_VOXEL_MM = (1.0, 0.4)  # SKI10's, across slices and in plane


@dataclass(frozen=True)
class TrainingPlate:
    """One training knee round one cartilage. Affines and points are in the bone's frame."""

    image: Volume  # uint8, in steps of IMAGE_STEP
    halved: Volume
    cartilage: Volume  # int8 signed distance, in steps of DISTANCE_STEP_MM
    interface: Floats


@dataclass(frozen=True)
class Reference:
    """The patch of ``plate`` that lies ``shift`` (mm, in the scan) away from the anchor's."""

    plate: TrainingPlate
    shift: Floats
    ncc: float


def per_axis(sizes: tuple[float, float], grid: Grid) -> Floats:
    """(across slices, in plane) as one size for each axis of ``grid``."""
    return np.where(np.arange(3) == grid.slice_axis, *sizes)


def at_resolution(grid: Grid, coarsening: int) -> Grid:
    """``grid``, no finer than SKI10's voxels times ``coarsening``."""
    return grid.respaced(np.maximum(grid.spacing, coarsening * per_axis(FULL_VOXEL_MM, grid)))


def patch_radius(size_mm: Floats, grid: Grid) -> Integers:
    return np.asarray(np.maximum(np.rint((size_mm / grid.spacing - 1) / 2), 1), np.int64)


def find_references(
    halved: Volume,
    anchors: Floats,
    lifts: Floats,
    radius: Integers,
    plates: list[TrainingPlate],
    matrix: Floats,
    settings: Settings,
) -> list[list[Reference]]:
    """For each anchor, its references, best first. One with none above θ_NCC keeps its best."""
    centres = np.rint(halved.grid.indices(anchors + lifts)).astype(np.int64)
    patches = _unit_patches(halved.array, centres, radius)
    found: list[list[Reference]] = [[] for _ in anchors]
    for plate in plates:
        plate_image = resample(plate.halved, halved.grid, np.linalg.inv(matrix)).array
        points = transform_points(matrix, plate.interface)
        # Each patch is lifted like the nearest anchor's.
        nearest = np.argmin(np.square(anchors).sum(axis=1) - 2 * points @ anchors.T, axis=1)
        voxels = np.rint(halved.grid.indices(points + lifts[nearest])).astype(np.int64)
        best, ncc = _best_matches(
            patches, anchors, _unit_patches(plate_image, voxels, radius), points, settings.search_mm
        )
        for references, shift, score in zip(found, points[best] - anchors, ncc.tolist(), strict=True):
            if score > _NO_MATCH:
                references.append(Reference(plate, shift, score))
    for references in found:
        references.sort(key=lambda reference: -reference.ncc)
        alike = sum(reference.ncc > settings.least_ncc for reference in references)
        del references[min(max(alike, 1), settings.most_references) :]
    return found


@compiled
def _unit_patches(image: Floats, centres: Integers, radius: Integers) -> Floats:
    """(n, voxels) patches with mean zero and length one, so that a dot product is their NCC."""
    patches = np.empty((len(centres), np.prod(2 * radius + 1)), np.float32)
    for n in range(len(centres)):
        patch = patches[n]
        filled = 0
        for i in range(centres[n, 0] - radius[0], centres[n, 0] + radius[0] + 1):
            for j in range(centres[n, 1] - radius[1], centres[n, 1] + radius[1] + 1):
                row = min(max(i, 0), image.shape[0] - 1)
                column = min(max(j, 0), image.shape[1] - 1)
                for k in range(centres[n, 2] - radius[2], centres[n, 2] + radius[2] + 1):
                    patch[filled] = image[row, column, min(max(k, 0), image.shape[2] - 1)]
                    filled += 1
        mean = np.float32(patch.sum() / filled)
        for m in range(filled):
            patch[m] -= mean
        scale = np.float32(1 / (np.sqrt(_dot(patch, patch)) + _TINY))
        for m in range(filled):
            patch[m] *= scale
    return patches


@compiled
def _dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0)
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@compiled
def _best_matches(
    patches: Floats, anchors: Floats, others: Floats, points: Floats, reach: float
) -> tuple[Integers, Floats]:
    """For each anchor, the most alike of ``others`` whose point is within ``reach``, and their NCC."""
    best = np.zeros(len(anchors), np.int64)
    ncc = np.full(len(anchors), _NO_MATCH, np.float32)
    for m in range(len(points)):
        for n in range(len(anchors)):
            squared_distance = (points[m, 0] - anchors[n, 0]) ** 2 + (points[m, 1] - anchors[n, 1]) ** 2
            squared_distance += (points[m, 2] - anchors[n, 2]) ** 2
            if squared_distance <= reach * reach:
                score = _dot(patches[n], others[m])
                if score > ncc[n]:
                    best[n] = m
                    ncc[n] = score
    return best, ncc
