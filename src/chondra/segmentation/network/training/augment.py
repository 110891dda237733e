"""Random changes to scans and patches, so that none is seen twice."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import ndimage

from chondra.arrays import Array, Floats, Integers
from chondra.volume import Volume, affine_from

_FIELD_NODES = 4
_CURVE_KNOTS = np.linspace(0, 2, 9)  # over the range of a normalised image
_CURVE_LEVELS = np.linspace(0, 2, 1024)


def stretched(scan: Volume, labels: Volume, rng: np.random.Generator) -> tuple[Volume, Volume]:
    """With a slightly different voxel size, so that a few knees stand for many."""
    affine = scan.affine @ affine_from(np.diag(np.exp(rng.normal(0, 0.05, 3))))
    return scan.with_affine(affine), labels.with_affine(affine)


def window(array: Array, corner: Integers, size: int, fill: int) -> Array:
    """A cube or square over the last axes, padded with ``fill``."""
    shape = array.shape[-len(corner) :]
    low, high = np.clip(corner, 0, shape), np.clip(corner + size, 0, shape)
    cut = np.full(array.shape[: -len(corner)] + (size,) * len(corner), fill, array.dtype)
    whole = (slice(None),) * (array.ndim - len(corner))
    cut[whole + tuple(map(slice, low - corner, high - corner))] = array[whole + tuple(map(slice, low, high))]
    return cut


def smooth_fields(count: int, size: int, rng: np.random.Generator) -> Floats:
    """(count, size, size) noise with a standard deviation near one, and features a quarter as wide."""
    spreading = interpolation(_FIELD_NODES, size)
    return np.asarray(spreading @ rng.standard_normal((count, _FIELD_NODES, _FIELD_NODES), np.float32) @ spreading.T)


@cache
def interpolation(source: int, target: int) -> Floats:
    """The (target, source) matrix of linear interpolation between two samplings of one line."""
    identity = np.eye(source, dtype=np.float32)
    return np.asarray(ndimage.zoom(identity, (target / source, 1), order=1, grid_mode=True, mode="nearest"))


@cache
def smoothing(size: int, pixels: float) -> Floats:
    """The matrix of a Gaussian filter."""
    return np.asarray(ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), pixels, axis=0))


def refiltered(slices: Floats, rng: np.random.Generator) -> Floats:
    """Sharpened or smoothed, as scanners do."""
    identity = np.eye(slices.shape[-1], dtype=np.float32)
    kernel = identity + np.float32(rng.uniform(-0.5, 0.8)) * (identity - smoothing(len(identity), 1.0))
    return np.asarray(kernel @ slices @ kernel.T)


def random_curve(strength: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
    """A rising function of normalised values, whose slopes have this relative spread."""
    slopes = np.exp(rng.normal(0, strength, len(_CURVE_KNOTS) - 1) + rng.normal(0, 0.12))
    heights = np.cumsum([0, *slopes]) * _CURVE_KNOTS[1]
    curve = np.interp(_CURVE_LEVELS, _CURVE_KNOTS, heights).astype(np.float32)
    step = np.float32(_CURVE_LEVELS[1])
    return lambda values: curve.take((values.astype(np.float32) / step).astype(np.intp), mode="clip")


def spoilt_priors(priors: Floats, rng: np.random.Generator) -> Floats:
    """With parts missing, as the coarse network's are on real scans: the image must decide."""
    if rng.random() < 0.3:
        return np.asarray(priors * np.clip(1.1 + 0.6 * smooth_fields(len(priors), priors.shape[-1], rng), 0, 1))
    return priors
