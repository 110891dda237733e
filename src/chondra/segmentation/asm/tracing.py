"""The default search: coarse to fine, with the best path along the whole edge at each level."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from chondra.arrays import Floats, Integers
from chondra.compiled import compiled
from chondra.segmentation.asm.curves import Points, arc_lengths, evenly, extended, outward_normals, smoothed
from chondra.segmentation.asm.edge_classifiers import EdgeClassifiers
from chondra.segmentation.asm.landmarks import DENSE_COUNT, EDGE_COUNT, Outline
from chondra.segmentation.asm.search import Fit
from chondra.segmentation.asm.section import PIXEL_MM
from chondra.segmentation.asm.shape import ShapeModel


@dataclass(frozen=True)
class _Level:
    point_count: int
    offsets: Integers  # searched along each normal, in pixels
    stiffness: float  # the cost of a squared pixel of change in offset from one point to the next


@dataclass(frozen=True)
class Edge:
    """A curve along the bone. Its ``cost`` is minus the mean log-odds of its points, with the cost of its bends."""

    curve: Points
    cost: float


_COARSE = _Level(EDGE_COUNT, np.arange(-14, 15, 2), 0.06)
_MEDIUM = _Level(31, np.arange(-7, 8), 0.25)
_FINE = _Level(DENSE_COUNT, np.arange(-3, 4), 1.0)
_START_WEIGHTS = np.array([[-2.0], [-1], [0], [1], [2]])  # along the first mode, in standard deviations
_STARTS_KEPT = 2
_FOLLOWING_STIFFNESS = 2  # times the usual: with no clicks, the neighbouring slice's curve is all there is to go by
_WORST_ODDS = -5.0  # no point can cost more, so that a gap in the edge does not drag the path
_CLICK_SD_PIXELS = 1.45 / PIXEL_MM

# Gaussian widths, in points along the curve.
_PATH_SMOOTHING = 1.2
_EDGE_SMOOTHING = 2
_THICKNESS_SMOOTHING = 2.0

_BEYOND_MM = 6.0  # how far past the curve's ends the band's ends are looked for
_BEYOND_POINTS = 6
_ODDS_SHARPNESS = 1.5  # so that the faint odds far above the surface add no thickness
_TIP_ODDS = 1.0  # a band tapers to less than a pixel before it ends
_MOST_TIP_ODDS = 2
_MM_PER_INDEPENDENT_VOTE = 2  # neighbouring points see much the same pixels

# A fit has converged if it finds a band that passes all three.
_SHORTEST_MM = 12.0
_THINNEST_PIXELS = 1
_FOUND_ODDS = -1.2  # the mean along a true edge is well above this


class Tracer:
    """Fits on one image."""

    def __init__(self, image: Floats, shape: ShapeModel, classifiers: EdgeClassifiers) -> None:
        self._image = image
        self._shape = shape
        self._classifiers = classifiers

    def __call__(self, ends: Points) -> Fit:
        return self.finish(self.rough(ends).curve, ends)

    def rough(self, ends: Points) -> Edge:
        """The bone's edge between the clicks, to within a pixel or two."""
        starts = [self._shape.start(ends, 1.0, weights)[:EDGE_COUNT] for weights in _START_WEIGHTS]
        coarse = [self._snapped(evenly(start, _COARSE.point_count), _COARSE, ends) for start in starts]
        kept = sorted(coarse, key=lambda edge: edge.cost)[:_STARTS_KEPT]
        medium = [self._snapped(evenly(edge.curve, _MEDIUM.point_count), _MEDIUM, ends) for edge in kept]
        return min(medium, key=lambda edge: edge.cost)

    def follow(self, outline: Outline) -> Fit:
        """The band near that of a neighbouring slice."""
        curve = outline.inner
        for level in (_COARSE, _MEDIUM):
            stiffer = replace(level, stiffness=_FOLLOWING_STIFFNESS * level.stiffness)
            curve = self._snapped(evenly(curve, level.point_count), stiffer, None).curve
        return self.finish(curve, None)

    def finish(self, curve: Points, ends: Points | None) -> Fit:
        """The edge to a fraction of a pixel, the thickness above it, and where the band stops."""
        curve = evenly(curve, _FINE.point_count - 2 * _BEYOND_POINTS)
        curve = extended(curve, _BEYOND_MM / PIXEL_MM, _BEYOND_POINTS)
        edge = self._snapped(smoothed(evenly(curve, _FINE.point_count), _EDGE_SMOOTHING), _FINE, None)
        normals = outward_normals(edge.curve)
        odds = self._classifiers.cartilage_odds(self._image, edge.curve, normals)
        thickness = special.expit(_ODDS_SHARPNESS * odds).sum(axis=1)
        thickness = np.maximum(smoothed(thickness, _THICKNESS_SMOOTHING), 0)
        band = _band_extent(edge.curve, odds[:, 0], ends)
        outline = Outline(edge.curve[band], (edge.curve + normals * thickness)[band])
        is_long = arc_lengths(outline.inner)[-1] * PIXEL_MM > _SHORTEST_MM
        converged = is_long and np.median(thickness[band]) > _THINNEST_PIXELS and -edge.cost > _FOUND_ODDS
        return Fit(outline, edge.cost, bool(converged))

    def _snapped(self, curve: Points, level: _Level, ends: Points | None) -> Edge:
        """Each point moved along its normal, onto the best path."""
        normals = outward_normals(curve)
        offsets = level.offsets
        odds = np.maximum(self._classifiers.edge_odds(self._image, curve, normals, offsets), _WORST_ODDS)
        gains = odds.astype(float)
        if ends is not None:
            places = curve[[0, -1], None] + normals[[0, -1], None] * offsets
            gains[[0, -1]] -= (np.abs(places - ends[:, None]) / _CLICK_SD_PIXELS) ** 2
        path, gain = best_path(gains, offsets, level.stiffness)
        # The mean of the chosen offset and its two neighbours, by probability, is finer than their step.
        beside_path = np.abs(offsets - offsets[path][:, None]) <= offsets[1] - offsets[0]
        weights = special.expit(odds) * beside_path
        moved = curve + normals * (weights @ offsets / weights.sum(axis=1))
        return Edge(smoothed(moved, _PATH_SMOOTHING), -gain / len(curve))


def _band_extent(edge: Points, cartilage_odds: Floats, ends: Points | None) -> slice:
    """Each end is where evidence of cartilage runs out, weighed against the distance from its click."""
    votes = np.clip(cartilage_odds + _TIP_ODDS, -_MOST_TIP_ODDS, _MOST_TIP_ODDS)
    evidence = np.cumsum(votes) * arc_lengths(edge)[1] * PIXEL_MM / _MM_PER_INDEPENDENT_VOTE
    click_cost = np.zeros((2, 1)) if ends is None else 0.5 * (np.abs(edge - ends[:, None]) / _CLICK_SD_PIXELS) ** 2
    scores = (evidence - click_cost[1]) - (evidence + click_cost[0])[:, None]  # by first point, and last
    scores[np.tri(len(edge), dtype=bool)] = -np.inf
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    return slice(first, last + 1)


@compiled
def best_path(gains: Floats, offsets: Integers, stiffness: float) -> tuple[Integers, float]:
    """Viterbi: one offset a point, with the most gain after the cost of each change."""
    total = gains.copy()
    before = np.zeros(gains.shape, np.int64)
    for n in range(1, len(gains)):
        for k in range(len(offsets)):
            best = -np.inf
            for m in range(len(offsets)):
                value = total[n - 1, m] - stiffness * (offsets[k] - offsets[m]) ** 2
                if value > best:
                    best = value
                    before[n, k] = m
            total[n, k] += best
    path = np.empty(len(gains), np.int64)
    path[-1] = total[-1].argmax()
    for n in range(len(gains) - 1, 0, -1):
        path[n - 1] = before[n, path[n]]
    return path, total[-1].max()
