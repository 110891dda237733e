"""Labels between thick slices, by shape-based interpolation (Raya and Udupa 1990).

Where a bone slopes across the slices, the cartilage of one does not touch that of the next, and the gap would read as
bare bone.
"""

import numpy as np
from scipy import ndimage

from chondra.arrays import Array, Floats
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import LabelMap, affine_from

_STEP_MM = 1.2
_STEEPEST = 2.0  # how far an outline may move in plane, for each millimetre across the slices
_DEEPEST_MM = 10.0


def with_thin_slices(labels: LabelMap, bone: Tissue) -> LabelMap:
    """One bone and its cartilage. Each slice's labels slide with the bone's outline towards the next slice's."""
    axis = int(labels.spacing.argmax())
    thick, pixel = np.moveaxis(labels.array, axis, 0), np.delete(labels.spacing, axis)
    count = int(np.ceil(labels.spacing[axis] / _STEP_MM))
    offsets = (np.arange(count) + 0.5) / count - 0.5
    own = thick * ((thick == bone.value) | (thick == CARTILAGE_OF[bone].value))
    distances = [_in_plane_distance(plane == bone.value, pixel) for plane in own]
    thin, farthest = np.repeat(own, count, axis=0), _STEEPEST * labels.spacing[axis]
    for index, distance in enumerate(distances):
        if distance is None:
            continue
        near = np.abs(distance) < _DEEPEST_MM
        pixels = np.array(np.nonzero(near))
        normals = np.array(np.gradient(ndimage.gaussian_filter(distance, 1 / pixel), *pixel))[:, near]
        steps = normals / (np.linalg.norm(normals, axis=0) + 1e-6) / pixel[:, None]
        for number, offset in enumerate(offsets):
            other = distances[np.clip(index + int(np.sign(offset)), 0, len(own) - 1)]
            if other is not None:
                slide = abs(offset) * np.clip(other[near] - distance[near], -farthest, farthest)
                sources = np.clip(np.rint(pixels + slide * steps).astype(int).T, 0, np.subtract(near.shape, 1))
                thin[index * count + number][near] = own[index][tuple(sources.T)]
    across = np.arange(3) == axis
    return LabelMap(
        np.moveaxis(thin, 0, axis),
        labels.affine @ affine_from(np.diag(np.where(across, 1 / count, 1)), across * offsets[0]),
    )


def _in_plane_distance(mask: Array, pixel: Floats) -> Floats | None:
    if mask.all() or not mask.any():
        return None
    outside, inside = (ndimage.distance_transform_edt(part, pixel) for part in (~mask, mask))
    return np.asarray(outside - inside + np.where(mask, 0.5, -0.5) * pixel.mean(), np.float32)
