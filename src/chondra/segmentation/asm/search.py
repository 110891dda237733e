"""The paper's search, from two clicks (sections 2.1, 2.3 and 3.2)."""

from dataclasses import dataclass

import numpy as np

from chondra.arrays import Floats
from chondra.compiled import compiled
from chondra.segmentation.asm.appearance import (
    Appearance,
    chi_square,
    described,
    mahalanobis,
    polygon_normals,
    profile,
    square_bins,
)
from chondra.segmentation.asm.curves import Points
from chondra.segmentation.asm.landmarks import ENDS, Outline
from chondra.segmentation.asm.settings import Variant
from chondra.segmentation.asm.shape import ShapeModel, adjusted

START_FACTOR = 0.9  # eq. 22
_PROFILE_REACH = 5  # 11 positions
_LBP_REACH = 4  # 9 positions
_MOST_ITERATIONS = 60
_SETTLED_PIXELS = 0.1  # the landmarks' mean move
_LONGEST_CYCLE = 4  # whole-pixel moves end in a short cycle as often as at a fixed point


@dataclass(frozen=True)
class Fit:
    """Of two fits by one method, that with the lower ``cost`` is the better."""

    outline: Outline
    cost: float
    converged: bool


class PaperSearch:
    """Fits on one image. Chi-square values are remembered, so later fits are cheaper."""

    def __init__(self, image: Floats, shape: ShapeModel, appearance: Appearance, variant: Variant) -> None:
        self._image = described(image, variant)
        self._shape = shape
        self._appearance = appearance
        self._chi_squares = np.zeros((len(shape.mean), *image.shape), np.float32)

    def __call__(self, ends: Points) -> Fit:
        shape, appearance = self._shape, self._appearance
        start = shape.start(ends, START_FACTOR)
        points, cost, converged = _iterate(
            self._image,
            self._chi_squares,
            appearance.means,
            appearance.precisions,
            shape.mean,
            shape.modes,
            shape.deviations,
            start,
            ends,
        )
        return Fit(Outline.from_polygon(points), cost, converged)


@compiled
def _iterate(
    image: Floats,
    chi_squares: Floats,
    means: Floats,
    precisions: Floats,
    mean: Points,
    modes: Points,
    deviations: Floats,
    points: Points,
    ends: Points,
) -> tuple[Points, float, bool]:
    """The landmarks, the sum of their appearances' distances, and whether they settled."""
    uses_profiles = len(precisions) > 0
    reach = _PROFILE_REACH if uses_profiles else _LBP_REACH
    shape = mean.copy()
    cost = 0.0
    settled = False
    recent = np.zeros((_LONGEST_CYCLE, len(points)), np.complex128)
    for iteration in range(_MOST_ITERATIONS):
        normals = polygon_normals(points)
        target = points.copy()
        cost = 0.0
        for n in range(len(points)):
            least = np.inf
            for trial in range(2 * reach + 1):
                offset = (trial + 1) // 2 * (1 if trial % 2 else -1)  # nearest first, so that ties stay put
                place = points[n] + offset * normals[n]
                if uses_profiles:
                    distance = mahalanobis(profile(image, place, normals[n]), means[n], precisions[n])
                else:
                    i = min(max(round(place.real), 0), image.shape[0] - 1)
                    j = min(max(round(place.imag), 0), image.shape[1] - 1)
                    if not chi_squares[n, i, j]:
                        chi_squares[n, i, j] = chi_square(square_bins(image, i, j), means[n])
                    distance = chi_squares[n, i, j]
                if distance < least:
                    least = distance
                    target[n] = place
            cost += least
        target[ENDS[0]], target[ENDS[1]] = ends
        shape, points = adjusted(mean, modes, deviations, shape, target)
        points[ENDS[0]], points[ENDS[1]] = ends
        for earlier in recent:
            settled |= np.abs(points - earlier).mean() < _SETTLED_PIXELS
        if settled:
            break
        recent[iteration % len(recent)] = points
    return points, cost, settled
