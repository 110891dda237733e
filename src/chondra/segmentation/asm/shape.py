"""The point distribution model (section 2.1)."""

from dataclasses import dataclass

import numpy as np

from chondra.arrays import Floats
from chondra.compiled import compiled
from chondra.segmentation.asm.curves import Points
from chondra.segmentation.asm.landmarks import ENDS

LIMIT_SD = 3.0  # A in eq. 9
_EXPLAINED_VARIANCE = 0.999  # the band's thickness is a small share of the variance, so keep nearly all
_MOST_MODES = 20
_PROCRUSTES_ROUNDS = 10  # it settles in two or three


@dataclass(frozen=True)
class ShapeModel:
    """``mean`` is centred and of unit size; ``modes`` are (modes, 42); ``deviations`` are their √λ."""

    mean: Points
    modes: Points
    deviations: Floats

    def start(self, ends: Points, factor: float, weights: Floats | None = None) -> Points:
        """A shape between two clicks, at ``factor`` times the size that they imply (eq. 21 and 22)."""
        shape = self.mean
        if weights is not None:
            shape = shape + (weights * self.deviations[: len(weights)]) @ self.modes[: len(weights)]
        first, last = shape[list(ENDS)]
        scaled_rotation = factor * (ends[1] - ends[0]) / (last - first)
        return np.asarray(ends.mean() + scaled_rotation * (shape - (first + last) / 2))


@compiled
def pose_between(source: Points, target: Points) -> tuple[complex, complex]:
    """The least-squares ``scale * exp(i angle)`` and shift that take ``source`` to ``target``."""
    centred = source - source.mean()
    scaled_rotation = (np.conj(centred) * target).sum() / (np.abs(centred) ** 2).sum()
    return scaled_rotation, target.mean() - scaled_rotation * source.mean()


def procrustes_distance(shape: Points, other: Points) -> float:
    scaled_rotation, shift = pose_between(shape, other)
    return float(np.linalg.norm(scaled_rotation * shape + shift - other) / np.linalg.norm(other - other.mean()))


def fit_shape_model(shapes: Points) -> ShapeModel:
    """Generalised Procrustes alignment of (n, 42) shapes, then their principal components (eq. 1)."""
    aligned = centred = shapes - shapes.mean(axis=1, keepdims=True)
    mean = centred[0]
    for _ in range(_PROCRUSTES_ROUNDS):
        mean = mean / np.linalg.norm(mean)
        # Dividing by the projection on the mean lays the shapes in its tangent plane.
        aligned = centred / (centred @ mean.conj())[:, None]
        mean = aligned.mean(axis=0)
    _, spread, modes = np.linalg.svd(np.ascontiguousarray(aligned - mean).view(float), full_matrices=False)
    needed = int(np.searchsorted(np.cumsum(spread**2), _EXPLAINED_VARIANCE * np.sum(spread**2))) + 1
    count = min(needed, _MOST_MODES)
    deviations = spread[:count] / np.sqrt(max(len(shapes) - 1, 1))
    return ShapeModel(mean, np.ascontiguousarray(modes[:count]).view(complex), deviations)


@compiled
def adjusted(mean: Points, modes: Points, deviations: Floats, current: Points, target: Points) -> tuple[Points, Points]:
    """One pose update (eq. 3) and shape update (eq. 7 to 10) towards ``target``.

    ``current`` is the shape in the model's frame. Returns the new one, and that shape in the image.
    """
    scaled_rotation, shift = pose_between(current, target)
    residual = (target - shift) / scaled_rotation - mean
    shape = mean.copy()
    for k in range(len(modes)):
        weight = (np.conj(modes[k]) * residual).sum().real
        limit = LIMIT_SD * deviations[k]
        shape += min(max(weight, -limit), limit) * modes[k]
    return shape, scaled_rotation * shape + shift
