"""Labelled scans prepared for each network, and random patches of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chondra.arrays import Array, Floats, Integers, Mask
from chondra.sampling.separable import regrid
from chondra.segmentation.intensity import normalised
from chondra.segmentation.network.contrast import LEVEL_COUNT, with_grey_levels
from chondra.segmentation.network.inputs import FINE_PIXEL_MM, Slices, coarse_input, coarse_probabilities, fine_input
from chondra.segmentation.network.training.augment import (
    random_curve,
    refiltered,
    smooth_fields,
    spoilt_priors,
    window,
)
from chondra.tissues import BONES, CLASS_COUNT
from chondra.volume import Volume

IGNORED = CLASS_COUNT  # the label of padding and of what is unknown, which no loss counts
FINE_PATCH = 112
LEVEL_ERROR = 0.04  # relative: the grey levels are taken under rough labels
_COARSE_PATCH = 64
_SLICE_PATCH = 96
_CENTRES_KEPT = 2000
_CURVE_STRENGTHS = (0.1, 0.25, 0.45)

Patch = tuple[Array, ...]  # the network's inputs, then the labels


@dataclass(frozen=True)
class CoarseExample:
    image: Floats
    labels: Array
    centres: Integers

    @classmethod
    def of(cls, scan: Volume, labels: Volume, rng: np.random.Generator) -> "CoarseExample":
        """``labels`` are tissues or ``IGNORED``."""
        image, labels = coarse_input(normalised(scan.upright())), labels.upright()
        steps, first = image.spacing / labels.spacing, labels.grid.indices(image.affine[:3, 3])
        lines = zip(first, steps, image.array.shape, labels.array.shape, strict=True)
        nearest = [np.clip(np.rint(a + step * np.arange(n)).astype(int), 0, size - 1) for a, step, n, size in lines]
        small = labels.array[np.ix_(*nearest)]
        return cls(image.array.astype(np.float16), small, random_centres([small > 0, small >= 0], (0.75, 0.25), rng))

    def patch(self, rng: np.random.Generator) -> Patch:
        corner = self.centres[rng.integers(len(self.centres))] - _COARSE_PATCH // 2
        # Padding teaches nothing, so a patch overhangs the scan only a little.
        room = np.subtract(self.image.shape, _COARSE_PATCH)
        corner = np.clip(corner, np.minimum(room, 0), np.maximum(room, 0) + rng.integers(0, 2, 3) * 6)
        image = window(self.image, corner, _COARSE_PATCH, 0)
        labels = window(self.labels, corner, _COARSE_PATCH, IGNORED)
        mirror = slice(None, None, rng.choice((-1, 1)))
        return random_curve(rng.choice(_CURVE_STRENGTHS), rng)(image[mirror])[None], labels[mirror]


@dataclass(frozen=True)
class SliceExample:
    """Whole sagittal slices of a coarse example, which face either way, and are often cropped to the joint."""

    volume: CoarseExample

    def patch(self, rng: np.random.Generator) -> Patch:
        index = self.volume.centres[rng.integers(len(self.volume.centres))][0]
        image, labels = self.volume.image[index].astype(np.float32), self.volume.labels[index]
        joint = np.argwhere((labels > 0) & ~np.isin(labels, BONES))
        if len(joint) and rng.random() < 0.5:
            low = np.maximum(joint.min(axis=0) - rng.integers(1, 20, 2), 0)
            box = tuple(map(slice, low, joint.max(axis=0) + rng.integers(2, 20, 2)))
            image, labels = image[box], labels[box]
        room = np.subtract(image.shape, _SLICE_PATCH)
        corner = rng.integers(np.minimum(room, 0), np.maximum(room, 0) + 1)
        # A single slice has its own intensity scale.
        image = image / max(float(np.quantile(image, 0.93)), 0.1)
        image = random_curve(rng.choice(_CURVE_STRENGTHS), rng)(window(image, corner, _SLICE_PATCH, 0))
        mirror = slice(None, None, rng.choice((-1, 1)))
        return image[None, mirror], window(labels, corner, _SLICE_PATCH, 0)[mirror]


@dataclass(frozen=True)
class FineExample:
    slices: Slices
    labels: Array
    centres: Integers

    @classmethod
    def of(
        cls, scan: Volume, labels: Volume, coarse: Callable[[Floats], Floats], rng: np.random.Generator
    ) -> "FineExample":
        """``labels`` are tissues or ``IGNORED``."""
        image, labels = normalised(scan.upright()), labels.upright()
        slices = fine_input(image, coarse_probabilities(image, coarse))
        best, target = np.zeros(slices.grid.shape, np.float32), np.zeros(slices.grid.shape, np.uint8)
        for value in range(IGNORED + 1):
            share = regrid(Volume(labels.array == value, labels.affine), slices.grid).array
            np.putmask(target, share > best, value)
            np.maximum(best, share, out=best)
        target = np.ascontiguousarray(np.moveaxis(target, slices.axis, 0))
        sparse = target[:, ::2, ::2]
        bone = np.isin(sparse, BONES)
        expected = slices.priors.max(axis=1) > 25
        places = [(sparse > 0) & ~bone, bone != np.roll(bone, 1, 1), expected != (sparse > 0), expected]
        return cls(slices, target, random_centres(places, (0.6, 0.15, 0.15, 0.1), rng) * (1, 2, 2))

    def patch(self, rng: np.random.Generator) -> Patch:
        index, *centre = self.centres[rng.integers(len(self.centres))]
        half = random_corner(np.array(centre), self.labels.shape[1:], rng) // 2
        rows, columns = (slice(2 * start, 2 * start + FINE_PATCH) for start in half)
        origin = np.zeros(2, int)
        image = window(self.slices.with_neighbours(index, rows, columns), origin, FINE_PATCH, 0)
        labels = window(self.labels[index, rows, columns], origin, FINE_PATCH, IGNORED)
        # The coarse result is worse on new scans than on these, so it is moved.
        error_mm = rng.choice((0.3, 0.8, 1.6))
        other = index + round(rng.normal(0, error_mm / self.slices.grid.spacing[self.slices.axis]))
        shift = np.rint(rng.normal(0, error_mm / (2 * FINE_PIXEL_MM), 2)).astype(int)
        priors = window(self.slices.priors[np.clip(other, 0, len(self.labels) - 1)], half + shift, FINE_PATCH // 2, 0)
        priors = spoilt_priors(priors.astype(np.float32) / 255, rng)

        curve = random_curve(rng.choice(_CURVE_STRENGTHS), rng)
        priors = with_grey_levels(priors, curve(self.slices.grey_levels * rng.normal(1, LEVEL_ERROR, LEVEL_COUNT)))
        image = curve(image[:: rng.choice((-1, 1))])
        image = refiltered(image, rng) * (1 + np.float32(rng.uniform(0, 0.08)) * smooth_fields(1, FINE_PATCH, rng))
        if self.slices.axis and rng.random() < 0.5:  # left and right lie within these slices
            return image[:, ::-1], priors[:, ::-1], labels[::-1]
        return image, priors, labels


def random_centres(places: list[Mask], shares: tuple[float, ...], rng: np.random.Generator) -> Integers:
    """Voxel indices, with each share of them drawn from its place."""
    chosen = [
        rng.choice(np.flatnonzero(place), round(share * _CENTRES_KEPT))
        for place, share in zip(places, shares, strict=True)
        if place.any()
    ]
    return np.column_stack(np.unravel_index(np.concatenate(chosen), places[0].shape))


def random_corner(centre: Integers, shape: tuple[int, ...], rng: np.random.Generator) -> Integers:
    """Of a fine patch that lies near ``centre``, and as far as it can within a slice of that ``shape``."""
    corner = centre + rng.integers(-FINE_PATCH // 4, FINE_PATCH // 4 + 1, 2) - FINE_PATCH // 2
    return np.asarray(np.clip(corner, 0, np.maximum(np.subtract(shape, FINE_PATCH), 0)))
