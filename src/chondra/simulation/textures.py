"""Random fields."""

from functools import cache

import numpy as np
from scipy import fft

from chondra.arrays import Floats
from chondra.sampling.separable import regrid
from chondra.volume import Grid, Volume

TILE_SIZE = 64  # a power of two, so that wrapping round is a bit mask


def smooth_noise(grid: Grid, scale_mm: float | tuple[float, float, float], rng: np.random.Generator) -> Floats:
    """Noise on ``grid`` with a standard deviation near one, which varies over ``scale_mm``."""
    nodes = grid.respaced(np.asarray(scale_mm) * np.ones(3))
    return regrid(Volume(1.8 * rng.standard_normal(nodes.shape, np.float32), nodes.affine), grid).array


@cache
def noise_tile() -> Floats:
    """A cube of unit-variance noise that repeats without a seam. Its features are about 4 voxels wide."""
    frequency = np.sqrt(sum(axis**2 for axis in np.meshgrid(*[fft.fftfreq(TILE_SIZE)] * 3, sparse=True)))
    spectrum = np.exp(-((frequency / 0.17) ** 2)) / np.sqrt(frequency + 0.04)
    tile = fft.ifftn(fft.fftn(np.random.default_rng(0).standard_normal(frequency.shape)) * spectrum).real
    return np.pad((tile - tile.mean()) / tile.std(), (0, 1), mode="wrap").astype(np.float32)
