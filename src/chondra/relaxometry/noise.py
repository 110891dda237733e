"""The noise of magnitude images, measured in the air round the knee.

With one coil, the magnitude is Rician. The root sum of squares of N coils has a noncentral chi distribution with 2N
degrees of freedom, whose floor is far higher and far smoother. In air, its square has the mean 2Nσ² and the
variance 4Nσ⁴, which give both N and σ.
"""

from dataclasses import dataclass

import numpy as np

from chondra.arrays import Array, Floats

_BLOCK_PIXELS = 8
_SAMPLED_SLICES = 12
_FEWEST_AIR_BLOCKS = 10
_BRIGHT_PERCENTILE = 90
_DARK_SHARE = 0.5  # of the bright blocks' first echo
_MOST_BLOCK_DECAY = 1.25  # One block of air can seem to decay this much, by chance or by ghosting.
_MOST_AIR_DECAY = 1.15  # If the median block decays more, the dark blocks are tissue.
_MOST_SPREAD = 0.67  # SD over mean. It is 0.52 for one coil and less for more; an edge or a blanked corner has more.
_MOST_CHANNELS = 128  # Anything smoother than the noise of the largest arrays is signal.
_MEAN_SHORTFALL = 0.8  # The squared mean magnitude is S² + (2N - k)σ², with k from 0.43 in air to 1 at high signal.
_LEAST_SNR = 4.0


@dataclass(frozen=True)
class Noise:
    """``sigma`` is one channel's. ``channels`` is the effective number, which is lower if they are correlated."""

    sigma: float
    channels: float = 1.0

    @property
    def floor_squared(self) -> float:
        """What noise adds to the square of a decaying signal's mean magnitude."""
        return (2 * self.channels - _MEAN_SHORTFALL) * self.sigma**2

    @property
    def bias_squared(self) -> float:
        """The same, for a signal that is well above the floor."""
        return (2 * self.channels - 1) * self.sigma**2

    @property
    def least_magnitude(self) -> float:
        """Under this, a first echo holds too little signal to fit."""
        return float(self.sigma * np.sqrt(_LEAST_SNR**2 + 2 * (self.channels - 1)))


NO_NOISE = Noise(0.0)


def measured_noise(first: Array, last: Array) -> Noise:
    """From the blocks that are dark and do not decay between two echoes. ``NO_NOISE`` if the scan shows no air."""
    early, late = _blocks(first), _blocks(last)
    if len(late) < _FEWEST_AIR_BLOCKS:
        return NO_NOISE
    early_mean, late_mean = early.mean(axis=1), late.mean(axis=1)
    dark = early_mean < _DARK_SHARE * np.nanpercentile(early_mean, _BRIGHT_PERCENTILE)
    steady = early_mean < _MOST_BLOCK_DECAY * late_mean
    even = late.std(axis=1) < _MOST_SPREAD * late_mean
    air = dark & steady & even
    if air.sum() < _FEWEST_AIR_BLOCKS or np.median(early_mean[air] / late_mean[air]) > _MOST_AIR_DECAY:
        return NO_NOISE

    early_power, late_power = early[air] ** 2, late[air] ** 2
    power = np.median(late_power.mean(axis=1))
    # Between echoes, not between pixels: interpolation makes neighbouring pixels alike, but never two echoes.
    variances = np.square(early_power - late_power).mean(axis=1) / 2
    inverse_channels = np.median(variances / np.square((early_power + late_power).mean(axis=1) / 2))
    if inverse_channels < 1 / _MOST_CHANNELS:
        return NO_NOISE
    channels = max(1 / float(inverse_channels), 1.0)
    return Noise(float(np.sqrt(power / (2 * channels))), channels)


def _blocks(echo: Array) -> Floats:
    """(blocks, pixels) square tiles from some of the slices."""
    planes = np.moveaxis(echo, int(np.argmin(echo.shape)), 0)
    planes = planes[:: max(len(planes) // _SAMPLED_SLICES, 1)]
    rows, columns = (size // _BLOCK_PIXELS for size in planes.shape[1:])
    tiles = planes[:, : rows * _BLOCK_PIXELS, : columns * _BLOCK_PIXELS]
    tiles = tiles.reshape(len(planes), rows, _BLOCK_PIXELS, columns, _BLOCK_PIXELS)
    return tiles.swapaxes(2, 3).reshape(-1, _BLOCK_PIXELS**2).astype(float)
