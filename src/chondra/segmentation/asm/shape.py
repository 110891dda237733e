"""The point distribution model (section 2.1)."""

from dataclasses import dataclass

import numpy as np

from chondra.arrays import Array, Floats
from chondra.compiled import compiled
from chondra.segmentation.asm.landmarks import ENDS

LIMIT_SD = 3.0  # A in eq. 9
_EXPLAINED_VARIANCE = 0.999  # the band's thickness is a small share of the variance, so keep nearly all
_MOST_MODES = 20


@dataclass(frozen=True)
class ShapeModel:
    """``mean`` is centred and of unit size; ``modes`` are (modes, 42); ``deviations`` are their √λ."""

    mean: Array
    modes: Array
    deviations: Floats

    def start(self, ends: Array, factor: float, weights: Floats | None = None) -> Array:
        """A shape between two clicks, at ``factor`` times the size that they imply (eq. 21 and 22)."""
        shape = (
            self.mean
            if weights is None
            else self.mean + (weights * self.deviations[: len(weights)]) @ self.modes[: len(weights)]
        )
        first, last = shape[list(ENDS)]
        return np.asarray(ends.mean() + factor * (ends[1] - ends[0]) / (last - first) * (shape - (first + last) / 2))


@compiled
def pose_between(source: Array, target: Array) -> tuple[complex, complex]:
    """The least-squares ``scale * exp(i angle)`` and shift that take ``source`` to ``target``."""
    centred = source - source.mean()
    turn = (np.conj(centred) * target).sum() / (np.abs(centred) ** 2).sum()
    return turn, target.mean() - turn * source.mean()


def procrustes_distance(shape: Array, other: Array) -> float:
    turn, shift = pose_between(shape, other)
    return float(np.linalg.norm(turn * shape + shift - other) / np.linalg.norm(other - other.mean()))


def fit_shape_model(shapes: Array) -> ShapeModel:
    """Generalised Procrustes alignment of (n, 42) shapes, then their principal components (eq. 1)."""
    aligned = centred = shapes - shapes.mean(axis=1, keepdims=True)
    mean = centred[0]
    for _ in range(10):
        mean = mean / np.linalg.norm(mean)
        # Dividing by the projection on the mean lays the shapes in its tangent plane.
        aligned = centred / (centred @ mean.conj())[:, None]
        mean = aligned.mean(axis=0)
    _, spread, modes = np.linalg.svd(np.ascontiguousarray(aligned - mean).view(float), full_matrices=False)
    count = min(int(np.searchsorted(np.cumsum(spread**2), _EXPLAINED_VARIANCE * np.sum(spread**2))) + 1, _MOST_MODES)
    deviations = spread[:count] / np.sqrt(max(len(shapes) - 1, 1))
    return ShapeModel(mean, np.ascontiguousarray(modes[:count]).view(complex), deviations)


@compiled
def adjusted(mean: Array, modes: Array, deviations: Floats, current: Array, target: Array) -> tuple[Array, Array]:
    """One pose update (eq. 3) and shape update (eq. 7 to 10) towards ``target``.

    ``current`` is the shape in the model's frame. Returns the new one, and that shape in the image.
    """
    turn, shift = pose_between(current, target)
    residual, shape = (target - shift) / turn - mean, mean.copy()
    for k in range(len(modes)):
        weight = (np.conj(modes[k]) * residual).sum().real
        shape += min(max(weight, -LIMIT_SD * deviations[k]), LIMIT_SD * deviations[k]) * modes[k]
    return shape, turn * shape + shift
