"""Relaxation times from magnitude images."""

import math

import numpy as np

from chondra.arrays import Floats
from chondra.compiled import compiled
from chondra.work import in_threads

LONGEST_MS = 2000.0
_LEAST_EXPLAINED = 0.7  # R²
_LEAST_SNR = 4.0
_RAYLEIGH_MEAN = math.sqrt(math.pi / 2)
_FLOOR_FACTOR = 1.2  # a Rician mean is about sqrt(S² + kσ²), with k from 1 at high signal to 1.57 at none
_BLOCK = 8
_DESS_T1_MS, _DESS_DIFFUSIVITY = 1200.0, 1.25e-12  # cartilage's; m² / ms
_GAMMA = 4258 * 2 * math.pi  # rad / s / G


def noise_level(first: Floats, last: Floats) -> float:
    """σ, from blocks of air: those that do not decay and have a Rayleigh spread. Zero if the scan shows none."""
    blocks = []
    for echo in (first, last):
        planes = np.moveaxis(echo, int(np.argmin(echo.shape)), 0)
        planes = planes[:: max(len(planes) // 12, 1)]
        rows, columns = (size // _BLOCK for size in planes.shape[1:])
        tiles = planes[:, : rows * _BLOCK, : columns * _BLOCK].reshape(len(planes), rows, _BLOCK, columns, _BLOCK)
        blocks.append(tiles.swapaxes(2, 3).reshape(-1, _BLOCK**2).astype(np.float32))
    early, late, spread = blocks[0].mean(axis=1), blocks[1].mean(axis=1), blocks[1].std(axis=1)
    air = (late > 0) & (early < 1.25 * late) & (np.abs(spread - 0.52 * late) < 0.15 * late) & (early < early.mean() / 2)
    return float(np.median(late[air]) / _RAYLEIGH_MEAN) if air.sum() >= 10 else 0.0


def fit_decay(echoes: list[Floats], times_ms: Floats, sigma: float) -> Floats:
    """The time constant of each voxel by least squares, above the noise floor. NaN where the fit is rejected."""
    order = np.argsort(echoes[0].strides)[::-1]  # so that planes are contiguous whatever the storage order
    stacks = [echo.transpose(order) for echo in echoes]
    fitted = np.empty(stacks[0].shape, np.float32)

    def fit(index: int) -> None:
        signals = np.array([stack[index].ravel() for stack in stacks], np.float32)
        _fit_voxels(signals, times_ms - times_ms[0], sigma, fitted[index].reshape(-1))

    in_threads(fit, range(len(fitted)))
    return fitted.transpose(np.argsort(order))


@compiled
def _fit_voxels(signals: Floats, times: Floats, sigma: float, out: Floats) -> None:
    floor, count = _FLOOR_FACTOR * sigma * sigma, len(times)
    for n in range(len(out)):
        out[n] = np.nan
        if not signals[0, n] > _LEAST_SNR * sigma:
            continue
        # A straight line through the logarithms, weighted by the signal squared, is the start.
        w = wt = wtt = wy = wty = total = squares = 0.0
        for e in range(count):
            value = float(signals[e, n])
            weight = max(value * value - floor, 1e-30)
            y = 0.5 * math.log(weight)
            w, wt, wtt = w + weight, wt + weight * times[e], wtt + weight * times[e] ** 2
            wy, wty, total, squares = wy + weight * y, wty + weight * times[e] * y, total + value, squares + value**2
        rate = (wt * wy - w * wty) / (w * wtt - wt * wt)
        size, error = math.exp((wy + rate * wt) / w), 0.0
        for _ in range(8):
            aa = ar = rr = ga = gr = error = 0.0
            for e in range(count):
                decay = math.exp(-rate * times[e])
                model = math.sqrt((size * decay) ** 2 + floor)
                by_size = size * decay * decay / model
                by_rate, gap = -times[e] * size * by_size, signals[e, n] - model
                aa, ar, rr = aa + by_size * by_size, ar + by_size * by_rate, rr + by_rate * by_rate
                ga, gr, error = ga + by_size * gap, gr + by_rate * gap, error + gap * gap
            step = (aa * gr - ar * ga) / (aa * rr - ar * ar)
            size, rate = size + (ga - ar * step) / aa, rate + step
            if not abs(step) > 2e-3 * abs(rate):
                break
        if 1 / LONGEST_MS < rate < 2 and error < (1 - _LEAST_EXPLAINED) * (squares - total * total / count):
            out[n] = 1 / rate


def dess_t2(
    echoes: list[Floats],
    sigma: float,
    repetition_ms: float,
    echo_ms: float,
    flip_deg: float,
    spoiler: tuple[float, float],
) -> Floats:
    """T2 from the ratio of the two echoes (Sveinsson et al. 2017, eq. 7)."""
    area, duration_us = spoiler
    damping = (_GAMMA * area * 1e-4) ** 2 * _DESS_DIFFUSIVITY  # per ms
    kept, flip = math.exp(-repetition_ms * (1 / _DESS_T1_MS + damping)), math.radians(flip_deg)
    gain = math.sin(flip / 2) ** 2 * (1 + kept) / (1 - math.cos(flip) * kept)
    first, second = (np.square(echo, dtype=np.float32) - np.float32(sigma**2) for echo in echoes)
    with np.errstate(all="ignore"):
        exponent = np.log(second / first) / 2 - math.log(gain) + (repetition_ms - duration_us / 3000) * damping
        times = -2 * (repetition_ms - echo_ms) / exponent
    return np.where((times > 0) & (times < LONGEST_MS) & (echoes[0] > _LEAST_SNR * sigma), times, np.nan)
