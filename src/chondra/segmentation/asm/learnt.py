"""A learnt appearance: where along a normal the bone's edge is, and how far the cartilage reaches."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from chondra.arrays import Array, Floats, Integers
from chondra.compiled import compiled
from chondra.segmentation.asm.appearance import grey_at
from chondra.segmentation.asm.curves import extended, outward_normals
from chondra.segmentation.asm.landmarks import Outline, values_at
from chondra.segmentation.classifier import Classifier, Samples

HEIGHTS = np.arange(0, 14)  # pixels above the bone at which cartilage is looked for
_STRIP = np.arange(-4, 17)
_WINDOW = np.array([-22, -17, -13, -10, -8, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19])
_SIDE_WINDOW = np.array([-7, -3, 0, 3, 7])
_SIDE_PIXELS = 6.0
_FEATURE_COUNT = len(_WINDOW) + 2 * len(_SIDE_WINDOW) + 4
_BENDS = 3  # jittered copies of each training outline


@dataclass(frozen=True)
class LearntAppearance:
    edge: Classifier
    cartilage: Classifier

    def edge_odds(self, image: Floats, points: Array, normals: Array, offsets: Integers) -> Floats:
        """(points, offsets) log-odds of being on the bone's edge."""
        features = _features(image, points, normals, offsets)
        return self.edge.logits(features.reshape(-1, _FEATURE_COUNT)).reshape(len(points), -1)

    def cartilage_odds(self, image: Floats, edge: Array, normals: Array) -> Floats:
        """(points, heights) log-odds of cartilage, half a pixel above each of ``HEIGHTS``."""
        return self.cartilage.logits(_column_features(image, edge, normals)).reshape(len(edge), -1)


def edge_samples(image: Floats, outline: Outline, rng: np.random.Generator) -> Samples:
    points = np.tile(outline.inner, _BENDS)
    normals = np.tile(outward_normals(outline.inner), _BENDS) * np.exp(1j * rng.normal(0, 0.15, len(points)))
    away = rng.normal(0, 1, len(points)) * rng.choice((0.4, 1.5, 6, 20), len(points))
    features = _features(_recontrasted(image, rng), points + away * normals, normals, np.zeros(1, int))[:, 0]
    return features, (np.abs(away) < 0.6).astype(np.uint8)


def cartilage_samples(image: Floats, mask: Floats, outline: Outline, rng: np.random.Generator) -> Samples:
    """Along the outline and beyond its ends, so that the classifier learns where the band stops."""
    edge = extended(outline.inner, 20, 8)
    normals = outward_normals(edge) * np.exp(1j * rng.normal(0, 0.06, len(edge)))
    edge = edge + normals * rng.normal(0, 0.5, len(edge))
    inside = values_at(mask, edge[:, None] + normals[:, None] * (HEIGHTS + 0.5)).ravel() > 0.5
    some = rng.random(len(inside)) < np.tile(np.where(HEIGHTS < 9, 0.4, 0.15), len(edge))
    return _column_features(_recontrasted(image, rng), edge, normals)[some], inside[some].astype(np.uint8)


def _recontrasted(image: Floats, rng: np.random.Generator) -> Floats:
    gain, gamma = np.exp(rng.normal(0, (0.1, 0.2))).astype(np.float32)
    return np.asarray(gain * image**gamma)


def _column_features(image: Floats, edge: Array, normals: Array) -> Floats:
    """(points * heights, features): the local profile, and the whole band's, which shows its brightness."""
    strip = values_at(image, edge[:, None] + normals[:, None] * (_STRIP + 0.5))
    usual = np.median(strip, axis=0)
    level = usual[-_STRIP[0] + 1 : -_STRIP[0] + 4].mean()
    strip -= level
    along = ndimage.gaussian_filter1d(strip, 3, axis=0)
    at = HEIGHTS[:, None] - _STRIP[0]
    parts = (
        _features(image, edge + normals / 2, normals, HEIGHTS),
        strip[:, np.add(at, (-1, 0, 1))],
        along[:, np.add(at, (-3, -1, 0, 1, 3))],
        strip[:, None, 2:18:2],
        usual[None, None, ::3] - level,
        HEIGHTS[None, :, None],
    )
    shape = (len(edge), len(HEIGHTS))
    features = np.concatenate(
        [np.broadcast_to(part, (*shape, part.shape[2])) for part in parts], axis=2, dtype=np.float32
    )
    return features.reshape(-1, features.shape[2])


@compiled
def _features(image: Floats, points: Array, normals: Array, offsets: Integers) -> Floats:
    """(points, offsets, features): the profile and two beside it, scaled to their own contrast."""
    features = np.empty((len(points), len(offsets), _FEATURE_COUNT), np.float32)
    first = offsets[0] + _WINDOW[0]
    line = np.empty(offsets[-1] + _WINDOW[-1] - first + 1, np.float32)
    sides = np.empty((2, len(line)), np.float32)
    for n in range(len(points)):
        along = 1j * normals[n]
        for m in range(len(line)):
            place = points[n] + (first + m) * normals[n]
            line[m] = 0.5 * (grey_at(image, place - 0.7 * along) + grey_at(image, place + 0.7 * along))
            if offsets[0] + _SIDE_WINDOW[0] <= first + m <= offsets[-1] + _SIDE_WINDOW[-1]:
                sides[0, m], sides[1, m] = (
                    grey_at(image, place - _SIDE_PIXELS * along),
                    grey_at(image, place + _SIDE_PIXELS * along),
                )
        for k in range(len(offsets)):
            out, centre = features[n, k], offsets[k] - first
            for m in range(len(_WINDOW)):
                out[4 + m] = line[centre + _WINDOW[m]]
            for m in range(len(_SIDE_WINDOW)):
                out[4 + len(_WINDOW) + 2 * m] = sides[0, centre + _SIDE_WINDOW[m]]
                out[5 + len(_WINDOW) + 2 * m] = sides[1, centre + _SIDE_WINDOW[m]]
            total = squares = np.float32(0)
            for m in range(4, _FEATURE_COUNT):
                total, squares = total + out[m], squares + out[m] * out[m]
            level = total / np.float32(_FEATURE_COUNT - 4)
            spread = np.sqrt(np.maximum(squares / np.float32(_FEATURE_COUNT - 4) - level * level, 0.0)) + 0.03
            for m in range(4, _FEATURE_COUNT):
                out[m] = (out[m] - level) / spread
            out[0], out[1], out[2], out[3] = level, spread, normals[n].real, normals[n].imag
    return features
