"""The paper's appearance models: grey profiles (eq. 4 and 5) and four-square LBP histograms (eq. 16)."""

from dataclasses import dataclass

import numpy as np

from chondra.arrays import Array, Floats, Integers
from chondra.compiled import compiled
from chondra.sampling.trilinear import cell
from chondra.segmentation.asm.curves import TINY, Points
from chondra.segmentation.asm.lbp import local_binary_pattern
from chondra.segmentation.asm.settings import Variant

PROFILE_LENGTH = 7
SQUARE = 5  # pixels along the side of each of the four
_LBP_POINTS = 8
_CODES = 2**_LBP_POINTS
_RIDGE = 0.01  # with few images, a profile's covariance is close to singular


@dataclass(frozen=True)
class Appearance:
    """For each landmark: the mean profile and its inverse covariance, or the mean histograms alone."""

    means: Floats
    precisions: Floats


def described(image: Floats, variant: Variant) -> Floats:
    """What the variant looks at: the grey levels, or their codes."""
    if variant.kind == "profile":
        return image
    codes = local_binary_pattern(
        image, _LBP_POINTS, variant.radius, median=variant.kind != "lbp", weighted=variant.kind != "median-lbp-count"
    )
    return codes.astype(np.float32)


def describe_landmarks(image: Floats, landmarks: Points, variant: Variant) -> Array:
    """(42, values): a profile or four histograms for each landmark."""
    image = described(image, variant)
    if variant.kind == "profile":
        normals = polygon_normals(landmarks)
        return np.array([profile(image, point, normal) for point, normal in zip(landmarks, normals, strict=True)])
    bins = [square_bins(image, round(point.real), round(point.imag)) for point in landmarks]
    return np.array([np.bincount(one, minlength=4 * _CODES) for one in bins], np.uint8)


def fit_appearance(descriptions: Array, variant: Variant) -> Appearance:
    """From (images, 42, values)."""
    means = descriptions.mean(axis=0)
    if variant.kind != "profile":
        return Appearance(means, np.zeros((0, 0, 0)))
    covariances = np.einsum("nli,nlj->lij", descriptions - means, descriptions - means) / len(descriptions)
    ridge = _RIDGE * np.trace(covariances, axis1=1, axis2=2).mean() + TINY
    return Appearance(means, np.linalg.inv(covariances + ridge * np.eye(PROFILE_LENGTH - 1)))


@compiled
def polygon_normals(polygon: Points) -> Points:
    tangents = np.roll(polygon, -1) - np.roll(polygon, 1)
    normals: Points = 1j * tangents / (np.abs(tangents) + TINY)
    return normals


@compiled
def grey_at(image: Floats, point: complex) -> float:
    """Bilinear, with the image's edge repeated beyond it."""
    i, i2, u = cell(point.real, image.shape[0])
    j, j2, v = cell(point.imag, image.shape[1])
    first_row = image[i, j] * (1 - v) + image[i, j2] * v
    second_row = image[i2, j] * (1 - v) + image[i2, j2] * v
    value: float = first_row * (1 - u) + second_row * u
    return value


@compiled
def profile(image: Floats, centre: complex, normal: complex) -> Floats:
    """The normalised derivative along the normal (eq. 4)."""
    steps = np.empty(PROFILE_LENGTH - 1)
    previous = grey_at(image, centre - PROFILE_LENGTH // 2 * normal)
    total = TINY
    for n in range(len(steps)):
        value = grey_at(image, centre + (n + 1 - PROFILE_LENGTH // 2) * normal)
        steps[n] = value - previous
        total += abs(steps[n])
        previous = value
    steps /= total
    return steps


@compiled
def mahalanobis(values: Floats, mean: Floats, precision: Floats) -> float:
    """Eq. 5."""
    total = 0.0
    for i in range(len(mean)):
        for j in range(len(mean)):
            total += (values[i] - mean[i]) * precision[i, j] * (values[j] - mean[j])
    return total


@compiled
def square_bins(codes: Floats, i: int, j: int) -> Integers:
    """The histogram bin of each pixel in the four squares that meet at (i, j); each square has its own bins."""
    bins = np.empty(4 * SQUARE * SQUARE, np.int64)
    count = 0
    for square in range(4):
        for u in range(SQUARE):
            for v in range(SQUARE):
                row = min(max(i + (u if square & 2 else -u), 0), codes.shape[0] - 1)
                column = min(max(j + (v if square & 1 else -v), 0), codes.shape[1] - 1)
                bins[count] = _CODES * square + int(codes[row, column])
                count += 1
    return bins


@compiled
def chi_square(bins: Integers, mean: Floats) -> float:
    """Eq. 16 for the histogram of ``bins``. An empty bin adds its mean, so only filled ones are visited."""
    counts = np.zeros(len(mean), np.uint8)
    total = float(len(bins))  # the sum of all the means
    for index in bins:
        counts[index] += 1
    for index in bins:
        if counts[index]:
            total += (counts[index] - mean[index]) ** 2 / (counts[index] + mean[index]) - mean[index]
            counts[index] = 0
    return total
