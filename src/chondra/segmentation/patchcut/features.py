"""What the bone energy's classifiers see: a voxel's wider surroundings, or its profile across a surface.

The features' order and values are part of the model format.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from chondra.arrays import Floats
from chondra.sampling.separable import regrid
from chondra.sampling.trilinear import sample, sample_lines
from chondra.volume import Volume, transform_points

_FINEST_MM = 0.45
_MEDIUM_MM = 1.0
_SMOOTH_MM = 2.0
_BLUR_SIGMAS = (1.2, 3)  # in smooth voxels
_SHORTEST_IN_PLANE = 0.05  # a normal that points across the slices has no direction within them
_SHARP_OFFSETS_MM = np.array([-6, -4.5, -3.3, -2.4, -1.6, -1, -0.5, 0, 0.5, 1, 1.6, 2.4, 3.3, 4.5, 6])
_SMOOTH_OFFSETS_MM = np.array([-14, -9, -6, -3.5, -1.5, 0, 1.5, 3.5, 6, 9, 14])
_IN_PLANE_OFFSETS_MM = np.array([-5, -2.8, -1.2, 1.2, 2.8, 5])
_COMPASS = np.array([(0, y, z) for y, z in product((-1, 0, 1), repeat=2) if y or z], float)
_SIDEWAYS = np.array([1.0, 0, 0])


@dataclass(frozen=True)
class Pyramid:
    """One upright, normalised image at the scales that features use."""

    image: Volume
    sharp: Volume
    smooth: Volume
    rough: Volume  # local contrast
    blurred: list[Volume]  # smooth at each of _BLUR_SIGMAS, then rough

    @classmethod
    def of(cls, image: Volume) -> "Pyramid":
        sharp = regrid(image, image.grid.respaced(np.maximum(image.spacing, _FINEST_MM)))
        medium = regrid(sharp, sharp.grid.respaced(np.maximum(image.spacing, _MEDIUM_MM)))
        small = image.grid.respaced(_SMOOTH_MM)
        smooth = regrid(medium, small)
        detail = np.abs(medium.array - regrid(smooth, medium.grid).array)
        rough = regrid(medium.with_array(detail), small)
        blurred = [
            volume.with_array(ndimage.gaussian_filter(volume.array, sigma, mode="nearest"))
            for volume, sigma in product((smooth, rough), _BLUR_SIGMAS)
        ]
        return cls(image, sharp, smooth, rough, blurred)

    @property
    def slice_axis(self) -> int:
        return self.image.grid.slice_axis


def region_features(pyramid: Pyramid, points: Floats, pose: Floats) -> Floats:
    """(n, features), the same for a knee and its mirror image. ``pose`` (3 x 3) turns the offsets."""
    near, far, near_rough, far_rough = pyramid.blurred
    columns = [sample(volume, points) for volume in (pyramid.smooth, pyramid.rough, *pyramid.blurred)]
    for volume, reach_mm in (
        (pyramid.smooth, 4),
        (near, 10),
        (near_rough, 9),
        (near, 20),
        (far, 36),
        (far_rough, 22),
    ):
        columns += [sample(volume, points + pose @ direction * reach_mm) for direction in _COMPASS]
        one, other = (sample(volume, points + pose @ _SIDEWAYS * side) for side in (-reach_mm, reach_mm))
        columns += [np.minimum(one, other), np.maximum(one, other)]
    return np.stack(columns, axis=1)


def profile_features(pyramid: Pyramid, points: Floats, normals: Floats, to_frame: Floats) -> Floats:
    """(n, features): intensities along the normal, and where on the bone the point is."""
    in_plane = normals * (np.arange(3) != pyramid.slice_axis).astype(np.float32)
    in_plane /= np.sqrt(np.einsum("ni,ni->n", in_plane, in_plane))[:, None] + _SHORTEST_IN_PLANE
    return np.hstack(
        [
            _either_side(transform_points(to_frame.astype(np.float32), points)),
            _either_side(normals),
            sample_lines(pyramid.sharp, points, normals, _SHARP_OFFSETS_MM),
            sample_lines(pyramid.smooth, points, normals, _SMOOTH_OFFSETS_MM),
            sample_lines(pyramid.sharp, points, in_plane, _IN_PLANE_OFFSETS_MM),
        ],
        dtype=np.float32,
    )


def _either_side(vectors: Floats) -> Floats:
    """The same for a left and a right knee."""
    return np.column_stack([np.abs(vectors[:, 0]), vectors[:, 1:]])
