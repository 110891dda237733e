"""MR sequences: the signal of each material, and a usual geometry."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from chondra.arrays import Floats
from chondra.simulation.materials import FAT_T1_MS, FAT_T2_MS, PROPERTIES, Material


@dataclass(frozen=True)
class Sequence:
    """``noise`` is relative to cartilage's first echo.

    ``fat_signal`` is what fat suppression leaves. It is over one in echo trains, which brighten fat and
    dim cartilage and muscle by magnetisation transfer.
    """

    kind: Literal["spin-echo", "spoiled", "dess"]
    repetition_ms: float
    echo_times_ms: tuple[float, ...]
    fat_signal: float
    pixel_mm: float
    slice_mm: float
    noise: float
    flip_deg: float = 90.0


SEQUENCES = {
    "dess": Sequence("dess", 16.3, (4.7,), 0.035, 0.365, 0.7, 0.055, flip_deg=25),
    "spgr": Sequence("spoiled", 20, (7.0,), 0.04, 0.39, 1.0, 0.045, flip_deg=13),
    "t1": Sequence("spin-echo", 600, (11.0,), 1.0, 0.5, 3.5, 0.05),
    "pd": Sequence("spin-echo", 2800, (25.0,), 1.5, 0.4, 3.0, 0.03),
    "pd-fs": Sequence("spin-echo", 3000, (34.0,), 0.2, 0.36, 3.5, 0.033),
    "multi-echo": Sequence("spin-echo", 2700, (10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0), 1.7, 0.414, 3.6, 0.018),
}
_DESS_SECOND_ECHO = 0.5  # the spoiler's diffusion weighting weakens it
_GRADIENT_ECHO_MARROW = 0.5  # trabeculae dephase marrow, which only a spin echo refocuses


def material_signals(sequence: Sequence, variation: float, rng: np.random.Generator) -> Floats:
    """(echoes, materials) complex signals: water in the real part, fat in the imaginary part.

    ``variation`` is the relative spread of the materials' properties between people.
    """
    table = np.array([PROPERTIES[material] for material in Material])
    spread = rng.standard_normal(table.shape)
    # The two layers of one cartilage differ between people mostly together.
    spread[Material.DEEP_CARTILAGE] = 0.7 * (spread[Material.DEEP_CARTILAGE] + spread[Material.SUPERFICIAL_CARTILAGE])
    water, t1, t2, fat = (table * np.exp(variation * spread * (0.7, 1, 1.3, 0.5))).T
    if sequence.kind != "spin-echo":
        fat[Material.MARROW] *= _GRADIENT_ECHO_MARROW
    fat *= sequence.fat_signal
    signals = np.array(
        [
            water * _signal(sequence, time, t1, t2)
            + 1j * fat * _signal(sequence, time, np.array(FAT_T1_MS), np.array(FAT_T2_MS))
            for time in sequence.echo_times_ms
        ]
    )
    return np.asarray(signals / signals[0, Material.SUPERFICIAL_CARTILAGE].real, np.complex64)


def _signal(sequence: Sequence, echo_ms: float, t1: Floats, t2: Floats) -> Floats:
    e1, e2, decay = (
        np.exp(-sequence.repetition_ms / t1),
        np.exp(-sequence.repetition_ms / t2),
        np.exp(-echo_ms / t2),
    )
    flip = np.radians(sequence.flip_deg)
    if sequence.kind == "spin-echo":
        return np.asarray((1 - e1) * decay)
    if sequence.kind == "spoiled":
        return np.asarray(np.sin(flip) * (1 - e1) / (1 - e1 * np.cos(flip)) * decay)
    # The two steady-state echoes on either side of the pulse, added.
    p = 1 - e1 * np.cos(flip) - e2**2 * (e1 - np.cos(flip))
    q = e2 * (1 - e1) * (1 + np.cos(flip))
    r = (1 - e2**2) / np.sqrt(p**2 - q**2)
    after, before = 1 - (e1 - np.cos(flip)) * r, 1 - (1 - e1 * np.cos(flip)) * r
    return np.asarray(np.tan(flip / 2) * (after * decay + _DESS_SECOND_ECHO * before / decay))
