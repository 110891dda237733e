"""Label maps whose true measures are known, and ways to move any label map."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from chondra.volume import Grid, LabelMap, affine_from

DESS_SPACING = (0.7, 0.365, 0.365)


def spherical_cap(thickness, seed, hole_mm=0.0, radius=22.0):
    """A ball of bone with a 60 degree cap of cartilage, facing a random way, and a hole of that radius in it."""
    rng = np.random.default_rng(seed)
    grid = Grid.spanning(-30 + rng.random(3), (30, 30, 30), DESS_SPACING)
    points = grid.points().astype(np.float32)
    away = np.linalg.norm(points, axis=-1)
    angle = np.arccos(np.clip(points @ Rotation.random(rng=rng).apply((0, 0, 1)) / away, -1, 1))
    cap = (away < radius + thickness) & (angle < np.pi / 3) & (angle * radius >= hole_mm)
    return LabelMap(np.where(away < radius, 1, 2 * cap).astype(np.uint8), grid.affine)


def hole_area(hole_mm, radius=22.0):
    return 2 * np.pi * radius**2 * (1 - np.cos(hole_mm / radius))


def resampled(labels, degrees, shift=(0, 0, 0)):
    """Rotated about the middle and shifted, on the same grid, by nearest neighbour."""
    centre = labels.grid.corners.mean(axis=0)
    rotation = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    moved = affine_from(rotation, centre - rotation @ centre + shift)
    to_old = np.linalg.inv(moved @ labels.affine) @ labels.affine
    return labels.with_array(ndimage.affine_transform(labels.array, to_old, order=0, mode="nearest"))


def mirrored(labels):
    return labels.moved(np.diag([-1.0, 1, 1, 1]))


def dice(result, reference, value):
    found, true = result.array == value, reference.array == value
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def reordered(volume, order, flips):
    """The same voxels in the same places, stored another way."""
    return volume.reordered_like(affine_from(volume.affine[:3, list(order)] * flips))


def same_voxels(first, second):
    second = second.reordered_like(first.affine)
    return first.grid.matches(second.grid) and np.array_equal(first.array, second.array)
