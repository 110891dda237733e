"""Scans far more varied than any one protocol gives, to train models that suit all of them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from chondra.arrays import Floats
from chondra.simulation.materials import Material
from chondra.simulation.phantom import Phantom
from chondra.simulation.scanner import PLANES, Plane, random_placement, scan_phantom
from chondra.simulation.sequences import SEQUENCES, Sequence, material_signals
from chondra.tissues import SIDES
from chondra.volume import LabelMap, Volume

_SHARES = {"dess": 0.24, "spgr": 0.1, "t1": 0.17, "pd": 0.19, "pd-fs": 0.3}


def varied_scan(
    phantom: Phantom,
    pixel_mm: tuple[float, float],
    field_mm: tuple[float, float],
    rng: np.random.Generator,
    plane: Plane | None = None,
    shares: Mapping[str, float] = _SHARES,
) -> tuple[Volume, LabelMap]:
    """A scan with a random contrast, plane, side and slice thickness, and pixel and field in these ranges."""
    sequence = _varied_sequence(rng.uniform(*pixel_mm), shares, rng)
    placement = random_placement(
        sequence,
        plane or PLANES[rng.choice(3, p=(0.72, 0.16, 0.12))],
        SIDES[rng.integers(2)],
        rng,
        field_mm=rng.uniform(*field_mm),
        slab_mm=rng.uniform(0.5, 0.8) * field_mm[1] if rng.random() < 0.4 else rng.uniform(72, 100),
        looseness=rng.uniform(1, 2.8),
    )
    (scan,), labels = scan_phantom(phantom, sequence, _varied_signals(sequence, rng), placement, rng)
    return scan, labels


def _varied_sequence(pixel_mm: float, shares: Mapping[str, float], rng: np.random.Generator) -> Sequence:
    sequence = SEQUENCES[rng.choice(list(shares), p=list(shares.values()))]
    thin = rng.random() < (0.12 if sequence.kind == "spin-echo" else 0.85)
    stretch = np.exp(rng.uniform(-0.4, 0.4, 4))
    echo_ms = sequence.echo_times_ms[0] * stretch[0]
    if sequence.repetition_ms > 2000 and rng.random() < 0.4:
        echo_ms = float(np.exp(rng.uniform(np.log(6), np.log(85))))
    fat_range = (-1.1, 0.7) if sequence.fat_signal < 1 else (-0.45, 0.25)
    return replace(
        sequence,
        repetition_ms=sequence.repetition_ms * stretch[1],
        echo_times_ms=(echo_ms,),
        flip_deg=sequence.flip_deg * stretch[2],
        fat_signal=1.0 if rng.random() < 0.05 else sequence.fat_signal * np.exp(rng.uniform(*fat_range)),
        pixel_mm=pixel_mm,
        slice_mm=rng.uniform(max(pixel_mm, 0.6), 1.7) if thin else rng.uniform(2, 5),
        noise=float(np.exp(rng.uniform(np.log(0.013), np.log(0.085)))),
    )


def _varied_signals(sequence: Sequence, rng: np.random.Generator) -> Floats:
    signals = material_signals(sequence, rng.uniform(0.08, 0.28), rng)
    signals[:, Material.BLOOD] *= rng.uniform(0.1, 1.6)  # flow makes it anything from black to bright
    return signals
