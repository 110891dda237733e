"""Curves and polygons of complex points."""

import math

import numpy as np

from chondra.arrays import Array, Floats, Mask
from chondra.compiled import compiled


def arc_lengths(curve: Array) -> Floats:
    return np.concatenate([[0], np.cumsum(np.abs(np.diff(curve)))])


def evenly(curve: Array, count: int) -> Array:
    """``count`` points at equal steps along the curve, from end to end."""
    lengths = arc_lengths(curve)
    return np.interp(np.linspace(0, lengths[-1], count), lengths, curve)


def outward_normals(curves: Array) -> Array:
    """Unit normals away from the bone, for (..., n) curves that run from front to back beneath it."""
    tangents = np.gradient(curves, axis=-1)
    return np.asarray(-1j * tangents / (np.abs(tangents) + 1e-9))


def smoothed(curve: Array, sigma: float) -> Array:
    """Gaussian smoothing that neither shrinks a bend nor moves the ends: the residual is smoothed back in."""

    def once(values: Array) -> Array:
        radius = min(math.ceil(3 * sigma), len(values) - 1)
        kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        padded = np.concatenate(
            [2 * values[0] - values[radius:0:-1], values, 2 * values[-1] - values[-2 : -radius - 2 : -1]]
        )
        return np.convolve(padded, kernel / kernel.sum(), "valid")

    first = once(curve)
    return np.asarray(first + once(curve - first))


def extended(curve: Array, length: float, count: int) -> Array:
    """With ``count`` more points at each end, over ``length``, which go on bending as the end does."""
    ends = []
    for part in (curve[::-1], curve):
        span = min(len(part) // 3, 8)
        last, before = part[-1] - part[-1 - span], part[-1 - span] - part[-1 - 2 * span]
        bend = np.clip(np.angle(last / before) / abs(last), 0 if part is curve else -0.03, 0.03 if part is curve else 0)
        headings = np.angle(last) + bend * (abs(last) / 2 + (np.arange(count) + 0.5) * length / count)
        ends.append(part[-1] + np.cumsum(np.exp(1j * headings)) * length / count)
    return np.concatenate([ends[0][::-1], curve, ends[1]])


@compiled
def filled(polygon: Array, shape: tuple[int, int]) -> Mask:
    """The pixels whose centres are inside the polygon."""
    mask = np.zeros(shape, np.bool_)
    bottom = max(math.ceil(polygon.imag.min()), 0)
    for n in range(len(polygon)):
        a, b = polygon[n - 1], polygon[n]
        for i in range(max(math.ceil(min(a.real, b.real)), 0), min(math.ceil(max(a.real, b.real)), shape[0])):
            crossing = a.imag + (i - a.real) * (b.imag - a.imag) / (b.real - a.real)
            for j in range(bottom, min(math.ceil(crossing), shape[1])):
                mask[i, j] = not mask[i, j]
    return mask
