"""One intensity scale for every scanner."""

import numpy as np

from chondra.arrays import Array, Floats, Mask
from chondra.errors import InputError
from chondra.volume import Grid, Volume

_BRIGHTEST = 4.0
_SAMPLE_STEP_MM = 2.5
_FADED = 0.36  # on the square-root scale, so about an eighth of the signal


def normalised(scan: Volume) -> Volume:
    """Air near 0 and bright tissue near 1, on a square-root scale that keeps detail in dark marrow."""
    sparse = scan.array[tuple(slice(None, None, max(round(_SAMPLE_STEP_MM / step), 1)) for step in scan.spacing)]
    air, bright = intensity_window(_finite(sparse))
    array = np.empty(scan.array.shape, np.float32)
    for plane, out in zip(scan.array, array, strict=True):  # a plane stays in the processor's cache
        out[:] = windowed(_finite(plane), air, bright)
    return scan.with_array(array)


def intensity_window(values: Floats) -> tuple[float, float]:
    """The levels of air and of bright tissue, in a sample of a whole scan."""
    air = np.quantile(values, 0.005)
    tissue = values[values > air + 0.5 * (values.mean() - air)]
    if tissue.size < 0.01 * values.size:
        raise InputError("the image is blank; give a knee MRI")
    return float(air), float(np.quantile(tissue, 0.9))


def windowed(values: Floats, air: float, bright: float) -> Floats:
    return np.asarray(np.sqrt(np.clip((values - air) / (bright - air), 0, _BRIGHTEST)))


def _finite(array: Array) -> Floats:
    values = array.astype(np.float32)
    values[~np.isfinite(values)] = 0
    return values


def with_signal(image: Volume, grid: Grid) -> Mask:
    """For each axial plane of ``grid``, whether an upright, normalised image shows anything there.

    Shafts run on into zero padding and beyond the coil, but a label there would be a guess.
    """
    brightness = np.quantile(image.array, 0.9, axis=(0, 1))
    wanted, known = [part.affine[2, 3] + part.spacing[2] * np.arange(part.shape[2]) for part in (grid, image.grid)]
    return np.asarray(np.interp(wanted, known, brightness) > _FADED * np.median(brightness))
