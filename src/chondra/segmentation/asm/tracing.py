"""The default search: coarse to fine, with the best path along the whole edge at each level."""

import numpy as np
from scipy import special

from chondra.arrays import Array, Floats, Integers
from chondra.compiled import compiled
from chondra.segmentation.asm.curves import arc_lengths, evenly, extended, outward_normals, smoothed
from chondra.segmentation.asm.landmarks import DENSE_COUNT, EDGE_COUNT, Outline
from chondra.segmentation.asm.learnt import LearntAppearance
from chondra.segmentation.asm.search import Fit
from chondra.segmentation.asm.section import PIXEL_MM
from chondra.segmentation.asm.shape import ShapeModel

_START_WEIGHTS = np.array([[-2.0], [-1], [0], [1], [2]])  # along the first mode, in standard deviations
_STARTS_KEPT = 2
# Points along the edge, offsets searched (pixels), and the cost of a squared pixel of change between points.
_LEVELS = ((EDGE_COUNT, np.arange(-14, 15, 2), 0.06), (31, np.arange(-7, 8), 0.25))
_FINEST = (np.arange(-3, 4), 1.0)
_WORST_ODDS = -5.0
_CLICK_SD_PIXELS = 1.45 / PIXEL_MM
_THICKNESS_SMOOTHING = 2.0  # points
_BEYOND_MM = 6.0
_SHORTEST_MM = 12.0
_TIP_ODDS = 1.0  # a band tapers to less than a pixel before it ends
_FOUND_ODDS = -1.2  # the mean along a true edge is well above this


class Tracer:
    """Fits on one image."""

    def __init__(self, image: Floats, shape: ShapeModel, appearance: LearntAppearance) -> None:
        self._image, self._shape, self._appearance = image, shape, appearance

    def __call__(self, ends: Array) -> Fit:
        return self.finish(self.rough(ends)[0], ends)

    def rough(self, ends: Array) -> tuple[Array, float]:
        """The bone's edge between the clicks to within a pixel or two, and its cost."""
        curves = [self._shape.start(ends, 1.0, weights)[:EDGE_COUNT] for weights in _START_WEIGHTS]
        for (count, offsets, stiffness), kept in zip(_LEVELS, (_STARTS_KEPT, 1), strict=True):
            found = sorted(
                (self._snapped(evenly(curve, count), offsets, stiffness, ends) for curve in curves),
                key=lambda pair: pair[1],
            )
            curves = [curve for curve, _ in found[:kept]]
        return found[0]

    def follow(self, outline: Outline) -> Fit:
        """The band near that of a neighbouring slice."""
        curve = outline.inner
        for count, offsets, stiffness in _LEVELS:
            curve = self._snapped(evenly(curve, count), offsets, 2 * stiffness, None)[0]
        return self.finish(curve, None)

    def finish(self, curve: Array, ends: Array | None) -> Fit:
        """The edge to a fraction of a pixel, the thickness above it, and where the band stops."""
        curve = extended(evenly(curve, DENSE_COUNT - 12), _BEYOND_MM / PIXEL_MM, 6)
        inner, cost = self._snapped(smoothed(evenly(curve, DENSE_COUNT), 2), *_FINEST, None)
        normals, lengths = outward_normals(inner), arc_lengths(inner)
        odds = self._appearance.cartilage_odds(self._image, inner, normals)
        thickness = np.maximum(smoothed(special.expit(1.5 * odds).sum(axis=1), _THICKNESS_SMOOTHING), 0)
        # Each end is where evidence of cartilage runs out, weighed against the distance from its click.
        evidence = np.cumsum(np.clip(odds[:, 0] + _TIP_ODDS, -2, 2)) * lengths[1] * PIXEL_MM / 2
        pull = np.zeros((2, 1)) if ends is None else 0.5 * (np.abs(inner - ends[:, None]) / _CLICK_SD_PIXELS) ** 2
        scores = (evidence - pull[1]) - (evidence + pull[0])[:, None]
        first, last = np.unravel_index(np.where(np.tri(len(inner), dtype=bool), -np.inf, scores).argmax(), scores.shape)
        band = slice(first, last + 1)
        found = (lengths[last] - lengths[first]) * PIXEL_MM > _SHORTEST_MM and np.median(thickness[band]) > 1
        return Fit(Outline(inner[band], (inner + normals * thickness)[band]), cost, bool(found and -cost > _FOUND_ODDS))

    def _snapped(self, curve: Array, offsets: Integers, stiffness: float, ends: Array | None) -> tuple[Array, float]:
        normals = outward_normals(curve)
        # No point can cost more than a limit, so that a gap in the edge does not drag the path.
        odds = np.maximum(self._appearance.edge_odds(self._image, curve, normals, offsets), _WORST_ODDS)
        gains = odds.astype(float)
        if ends is not None:
            places = curve[[0, -1], None] + normals[[0, -1], None] * offsets
            gains[[0, -1]] -= (np.abs(places - ends[:, None]) / _CLICK_SD_PIXELS) ** 2
        path, gain = _best_path(gains, offsets, stiffness)
        near = np.abs(offsets - offsets[path][:, None]) <= offsets[1] - offsets[0]
        shares = special.expit(odds) * near
        return smoothed(curve + normals * (shares @ offsets / shares.sum(axis=1)), 1.2), -gain / len(curve)


@compiled
def _best_path(gains: Floats, offsets: Integers, stiffness: float) -> tuple[Integers, float]:
    """Viterbi: one offset a point, with the most gain after the cost of each change."""
    total, before = gains.copy(), np.zeros(gains.shape, np.int64)
    for n in range(1, len(gains)):
        for k in range(len(offsets)):
            best = -np.inf
            for m in range(len(offsets)):
                value = total[n - 1, m] - stiffness * (offsets[k] - offsets[m]) ** 2
                if value > best:
                    best, before[n, k] = value, m
            total[n, k] += best
    path = np.empty(len(gains), np.int64)
    path[-1] = total[-1].argmax()
    for n in range(len(gains) - 1, 0, -1):
        path[n - 1] = before[n, path[n]]
    return path, total[-1].max()
