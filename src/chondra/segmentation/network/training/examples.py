"""Labelled scans prepared for each network, and random patches of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from chondra.arrays import Array, Floats, Integers
from chondra.sampling.separable import regrid
from chondra.segmentation.intensity import normalised
from chondra.segmentation.network.inputs import Slices, coarse_input, coarse_probabilities, fine_input
from chondra.tissues import BONES, CLASS_COUNT
from chondra.volume import LabelMap, Volume

OUTSIDE = CLASS_COUNT  # the label of padding, which no loss counts
_COARSE_PATCH = 64
_FINE_PATCH = 96
_CENTRES_KEPT = 2000
_SHADING_NODES = 4
_SMOOTHING = ndimage.gaussian_filter1d(np.eye(_FINE_PATCH, dtype=np.float32), 1.0, axis=0)
_SPREADING = ndimage.zoom(np.eye(_SHADING_NODES, dtype=np.float32), (_FINE_PATCH / _SHADING_NODES, 1), order=1)

Patch = tuple[Array, ...]  # the network's inputs, then the labels


@dataclass(frozen=True)
class CoarseExample:
    image: Floats
    labels: Array
    centres: Integers

    @classmethod
    def of(cls, scan: Volume, labels: LabelMap, rng: np.random.Generator) -> "CoarseExample":
        image, labels = coarse_input(normalised(scan.upright())), labels.upright()
        steps, first = image.spacing / labels.spacing, labels.grid.indices(image.affine[:3, 3])
        lines = zip(first, steps, image.array.shape, labels.array.shape, strict=True)
        nearest = [np.clip(np.rint(a + step * np.arange(n)).astype(int), 0, size - 1) for a, step, n, size in lines]
        small = labels.array[np.ix_(*nearest)]
        return cls(image.array.astype(np.float16), small, _centres([small > 0, small >= 0], (0.75, 0.25), rng))

    def patch(self, rng: np.random.Generator) -> Patch:
        corner = self.centres[rng.integers(len(self.centres))] - _COARSE_PATCH // 2
        # Padding teaches nothing, so a patch overhangs the scan only a little.
        room = np.subtract(self.image.shape, _COARSE_PATCH)
        corner = np.clip(corner, np.minimum(room, 0), np.maximum(room, 0) + rng.integers(0, 2, 3) * 6)
        image, labels = (
            _window(self.image, corner, _COARSE_PATCH, 0),
            _window(self.labels, corner, _COARSE_PATCH, OUTSIDE),
        )
        mirror = slice(None, None, rng.choice((-1, 1)))
        return _recontrasted(image[mirror], rng)[None], labels[mirror]


@dataclass(frozen=True)
class FineExample:
    slices: Slices
    labels: Array
    centres: Integers

    @classmethod
    def of(
        cls, scan: Volume, labels: LabelMap, coarse: Callable[[Floats], Floats], rng: np.random.Generator, bare: float
    ) -> "FineExample":
        """``bare`` is the weight of patches centred where the coarse network wrongly expects cartilage."""
        image, labels = normalised(scan.upright()), labels.upright()
        slices = fine_input(image, coarse_probabilities(image, coarse))
        best, target = np.zeros(slices.grid.shape, np.float32), np.zeros(slices.grid.shape, np.uint8)
        for value in range(CLASS_COUNT):
            share = regrid(Volume(labels.array == value, labels.affine), slices.grid).array
            np.putmask(target, share > best, value)
            np.maximum(best, share, out=best)
        target = np.ascontiguousarray(np.moveaxis(target, slices.axis, 0))
        sparse = target[:, ::2, ::2]
        bone = np.isin(sparse, BONES)
        expected = slices.priors.max(axis=1) > 25
        places = [(sparse > 0) & ~bone, bone != np.roll(bone, 1, 1), expected != (sparse > 0), expected]
        holes = ndimage.minimum_filter(~np.isin(sparse, (2, 4, 6)), (1, 5, 5)) & (sparse == 0)
        places.append(holes & (slices.priors[:, [1, 3, 5]].max(axis=1) > 110))
        return cls(slices, target, _centres(places, (0.6, 0.15, 0.15, 0.1, bare), rng) * (1, 2, 2))

    def patch(self, rng: np.random.Generator) -> Patch:
        index, *centre = self.centres[rng.integers(len(self.centres))]
        half = (np.array(centre) + rng.integers(-24, 25, 2) - _FINE_PATCH // 2) // 2
        half = np.clip(half, 0, np.maximum(np.subtract(self.labels.shape[1:], _FINE_PATCH) // 2, 0))
        rows, columns = (slice(2 * start, 2 * start + _FINE_PATCH) for start in half)
        origin = np.zeros(2, int)
        image = _window(self.slices.with_neighbours(index, rows, columns), origin, _FINE_PATCH, 0)
        labels = _window(self.labels[index, rows, columns], origin, _FINE_PATCH, OUTSIDE)
        # The coarse result is worse on real scans than on these, so it is spoilt: the image must decide.
        error_mm = rng.choice((0.3, 0.8, 1.6))
        other = index + round(rng.normal(0, error_mm / self.slices.grid.spacing[self.slices.axis]))
        shift = np.rint(rng.normal(0, error_mm / 0.8, 2)).astype(int)
        priors = _window(self.slices.priors[np.clip(other, 0, len(self.labels) - 1)], half + shift, _FINE_PATCH // 2, 0)
        priors = priors.astype(np.float32) / 255
        if rng.random() < 0.15:
            priors[[1, 3, 5, 6]] *= 0.1 + 0.6 * rng.random((4, 1, 1), np.float32)
        image = _refiltered(_recontrasted(image[:: rng.choice((-1, 1))], rng), rng)
        if self.slices.axis and rng.random() < 0.5:
            return image[:, ::-1], priors[:, ::-1], labels[::-1]
        return image, priors, labels


def _centres(places: list[Array], shares: tuple[float, ...], rng: np.random.Generator) -> Integers:
    chosen = [
        rng.choice(np.flatnonzero(place), round(share * _CENTRES_KEPT))
        for place, share in zip(places, shares, strict=True)
        if place.any()
    ]
    return np.column_stack(np.unravel_index(np.concatenate(chosen), places[0].shape))


def _window(array: Array, corner: Integers, size: int, fill: int) -> Array:
    """A cube or square over the last axes, padded with ``fill``."""
    shape = array.shape[-len(corner) :]
    low, high = np.clip(corner, 0, shape), np.clip(corner + size, 0, shape)
    window = np.full(array.shape[: -len(corner)] + (size,) * len(corner), fill, array.dtype)
    whole = (slice(None),) * (array.ndim - len(corner))
    window[whole + tuple(map(slice, low - corner, high - corner))] = array[whole + tuple(map(slice, low, high))]
    return window


def _refiltered(slices: Floats, rng: np.random.Generator) -> Floats:
    """Sharpened or smoothed, as scanners do, and shaded."""
    identity = np.eye(_FINE_PATCH, dtype=np.float32)
    kernel = identity + rng.uniform(-0.5, 0.9) * (identity - _SMOOTHING)
    shading = _SPREADING @ rng.normal(1, rng.uniform(0, 0.08), (_SHADING_NODES,) * 2).astype(np.float32) @ _SPREADING.T
    return np.asarray(kernel @ slices @ kernel.T * shading)


def _recontrasted(image: Floats, rng: np.random.Generator) -> Floats:
    """Through a random curve, so that a replayed scan never has the same contrast twice."""
    knots = np.linspace(0, 2, 9)
    slopes = np.exp(rng.normal(0, rng.choice((0.1, 0.3, 0.5)), 8) + rng.normal(0, 0.12))
    curve = np.interp(np.linspace(0, 2, 1024), knots, np.cumsum([0, *slopes]) / 4).astype(np.float32)
    return np.asarray(curve[(image.astype(np.float32) * 511).astype(np.int16)])
