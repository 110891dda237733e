"""Relaxation times from magnitude images."""

import math

import numpy as np

from chondra.arrays import Array, Floats
from chondra.compiled import compiled, inlined
from chondra.relaxometry.noise import Noise
from chondra.work import in_threads

LONGEST_MS = 2000.0  # that of joint fluid
_SHORTEST_MS = 0.5
_LEAST_EXPLAINED = 0.7  # R²
_MOST_STEPS = 8
_CONVERGED_SHARE = 2e-3  # of the rate
_LEAST_POWER = 1e-30  # keeps the logarithm finite where an echo is under the floor
_CARTILAGE_T1_MS = 1200.0
_CARTILAGE_DIFFUSIVITY = 1.25e-12  # m² / ms
_GAMMA = 4258 * 2 * math.pi  # rad / s / G


def fit_decay(echoes: list[Array], times_ms: Floats, noise: Noise) -> Floats:
    """The time constant of each voxel by least squares, above the noise floor. NaN where the fit is rejected."""
    order = np.argsort(echoes[0].strides)[::-1]  # so that planes are contiguous whatever the storage order
    stacks = [echo.transpose(order) for echo in echoes]
    delays_ms = times_ms - times_ms[0]
    fitted = np.empty(stacks[0].shape, np.float32)

    def fit(index: int) -> None:
        signals = np.array([stack[index].ravel() for stack in stacks], np.float32)
        _fit_voxels(signals, delays_ms, noise.floor_squared, noise.least_magnitude, fitted[index].reshape(-1))

    in_threads(fit, range(len(fitted)))
    return fitted.transpose(np.argsort(order))


@inlined
def _log_linear_start(signals: Floats, voxel: int, times: Floats, floor: float) -> tuple[float, float]:
    """(amplitude, rate) of the straight line through the logarithms, weighted by the signal squared."""
    sum_w = sum_wt = sum_wtt = sum_wy = sum_wty = 0.0
    for echo in range(len(times)):
        weight = max(float(signals[echo, voxel]) ** 2 - floor, _LEAST_POWER)
        logarithm = 0.5 * math.log(weight)
        sum_w += weight
        sum_wt += weight * times[echo]
        sum_wtt += weight * times[echo] ** 2
        sum_wy += weight * logarithm
        sum_wty += weight * times[echo] * logarithm
    rate = (sum_wt * sum_wy - sum_w * sum_wty) / (sum_w * sum_wtt - sum_wt * sum_wt)
    return math.exp((sum_wy + rate * sum_wt) / sum_w), rate


@inlined
def _gauss_newton_step(
    signals: Floats, voxel: int, times: Floats, floor: float, amplitude: float, rate: float
) -> tuple[float, float, float]:
    """The steps in amplitude and rate for ``sqrt((amplitude * exp(-rate * t))² + floor)``, and its squared error."""
    amplitude_amplitude = amplitude_rate = rate_rate = 0.0  # the normal equations' matrix
    amplitude_residual = rate_residual = 0.0  # and their right-hand side
    error = 0.0
    for echo in range(len(times)):
        decay = math.exp(-rate * times[echo])
        model = math.sqrt((amplitude * decay) ** 2 + floor)
        by_amplitude = amplitude * decay * decay / model
        by_rate = -times[echo] * amplitude * by_amplitude
        residual = signals[echo, voxel] - model
        amplitude_amplitude += by_amplitude * by_amplitude
        amplitude_rate += by_amplitude * by_rate
        rate_rate += by_rate * by_rate
        amplitude_residual += by_amplitude * residual
        rate_residual += by_rate * residual
        error += residual * residual
    determinant = amplitude_amplitude * rate_rate - amplitude_rate * amplitude_rate
    rate_step = (amplitude_amplitude * rate_residual - amplitude_rate * amplitude_residual) / determinant
    return (amplitude_residual - amplitude_rate * rate_step) / amplitude_amplitude, rate_step, error


@inlined
def _total_variation(signals: Floats, voxel: int) -> float:
    total = squares = 0.0
    for echo in range(len(signals)):
        total += float(signals[echo, voxel])
        squares += float(signals[echo, voxel]) ** 2
    return squares - total * total / len(signals)


@compiled
def _fit_voxels(signals: Floats, times: Floats, floor: float, least_magnitude: float, out: Floats) -> None:
    for voxel in range(len(out)):
        out[voxel] = np.nan
        if not signals[0, voxel] > least_magnitude:
            continue
        amplitude, rate = _log_linear_start(signals, voxel, times, floor)
        error = 0.0
        for _ in range(_MOST_STEPS):
            amplitude_step, rate_step, error = _gauss_newton_step(signals, voxel, times, floor, amplitude, rate)
            amplitude += amplitude_step
            rate += rate_step
            if not abs(rate_step) > _CONVERGED_SHARE * abs(rate):
                break
        explained = error < (1 - _LEAST_EXPLAINED) * _total_variation(signals, voxel)
        if explained and 1 / LONGEST_MS < rate < 1 / _SHORTEST_MS:
            out[voxel] = 1 / rate


def dess_t2(
    echoes: list[Array],
    noise: Noise,
    repetition_ms: float,
    echo_ms: float,
    flip_deg: float,
    spoiler: tuple[float, float],
) -> Floats:
    """T2 from the ratio of the two echoes (Sveinsson et al. 2017, eq. 7)."""
    area, duration_us = spoiler
    dephasing = _GAMMA * area * 1e-4  # rad / m, from G/cm x microseconds
    diffusion_rate = dephasing**2 * _CARTILAGE_DIFFUSIVITY  # per ms
    surviving = math.exp(-repetition_ms * (1 / _CARTILAGE_T1_MS + diffusion_rate))
    flip = math.radians(flip_deg)
    gain = math.sin(flip / 2) ** 2 * (1 + surviving) / (1 - math.cos(flip) * surviving)
    diffusion_loss = (repetition_ms - duration_us / 1000 / 3) * diffusion_rate
    first, second = (np.square(echo, dtype=np.float32) - np.float32(noise.bias_squared) for echo in echoes)
    with np.errstate(all="ignore"):
        exponent = np.log(second / first) / 2 - math.log(gain) + diffusion_loss
        times = -2 * (repetition_ms - echo_ms) / exponent
    return np.where((times > 0) & (times < LONGEST_MS) & (echoes[0] > noise.least_magnitude), times, np.nan)
