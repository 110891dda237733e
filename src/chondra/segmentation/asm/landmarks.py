"""The 42 landmarks: 21 along the bone's edge from front to back, then 21 back along the outer edge."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from chondra.arrays import Array, Floats
from chondra.segmentation.asm.curves import arc_lengths, evenly, outward_normals, smoothed
from chondra.segmentation.asm.section import PIXEL_MM

EDGE_COUNT = 21
ENDS = (0, EDGE_COUNT - 1)
DENSE_COUNT = 4 * (EDGE_COUNT - 1) + 1
_SHORTEST_BAND_MM = 30.0
_THICKEST_BAND_MM = 4.5
_LEAST_COVER = 0.75
_RAYS = 360
_STEP = 0.25  # pixels


@dataclass(frozen=True)
class Outline:
    """A band of cartilage: paired points on its bone-side and outer edges, from front to back."""

    inner: Array
    outer: Array

    @classmethod
    def from_polygon(cls, polygon: Array) -> "Outline":
        half = len(polygon) // 2
        return cls(polygon[:half], polygon[: half - 1 : -1])

    @property
    def polygon(self) -> Array:
        return np.concatenate([self.inner, self.outer[::-1]])

    def resampled(self, count: int) -> "Outline":
        """With pairs at equal steps along the bone's edge."""
        lengths = arc_lengths(self.inner)
        places = np.linspace(0, lengths[-1], count)
        return Outline(np.interp(places, lengths, self.inner), np.interp(places, lengths, self.outer))

    @property
    def landmarks(self) -> Array:
        return self.resampled(EDGE_COUNT).polygon


def values_at(image: Floats, points: Array) -> Floats:
    return np.asarray(ndimage.map_coordinates(image, [points.real, points.imag], order=1))


def outline_of(mask: Floats) -> Outline | None:
    """The outline of a mask (0 to 1), across any small holes; None if it is not one band round a condyle."""
    pixels = np.argwhere(mask > 0.5)
    if len(pixels) * PIXEL_MM**2 < _SHORTEST_BAND_MM:
        return None
    circle = np.linalg.lstsq(np.column_stack([2 * pixels, np.ones(len(pixels))]), np.square(pixels).sum(axis=1))[0]
    centre = complex(circle[0], circle[1])
    distances = np.abs(pixels @ (1, 1j) - centre)
    if distances.max() * PIXEL_MM > 70 or distances.min() * PIXEL_MM < 5:
        return None
    # The first ray points up the shaft, where there is never cartilage.
    rays = 1j * np.exp(2j * np.pi * np.arange(_RAYS) / _RAYS)
    radii = np.arange(distances.min() - 2, distances.max() + 2, _STEP)
    inside = values_at(mask, centre + rays[:, None] * radii) > 0.5
    hit = np.flatnonzero(inside.any(axis=1))
    if len(hit) < max(_LEAST_COVER * (hit[-1] - hit[0]), 40) or np.diff(hit).max() > 30:
        return None
    span = np.arange(hit[0], hit[-1] + 1)
    edge = np.interp(span, hit, radii[inside[hit].argmax(axis=1)] - _STEP / 2)
    inner = evenly(smoothed(evenly(centre + rays[span] * edge, 2 * DENSE_COUNT), 4), DENSE_COUNT)
    normals = outward_normals(inner)
    heights = np.arange(-1, 2 * _THICKEST_BAND_MM / PIXEL_MM, _STEP)
    thickness = (values_at(mask, inner[:, None] + normals[:, None] * heights) > 0.5).sum(axis=1) * _STEP
    if (
        arc_lengths(inner)[-1] * PIXEL_MM < _SHORTEST_BAND_MM
        or np.quantile(thickness, 0.8) * PIXEL_MM > _THICKEST_BAND_MM
    ):
        return None
    return Outline(inner, inner + normals * np.maximum(smoothed(thickness, 1), 0))
