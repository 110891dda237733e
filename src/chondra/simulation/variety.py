"""Scans far more varied than any one protocol gives, to train models that suit all of them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from chondra.anatomy.knee import Knee
from chondra.arrays import Floats
from chondra.simulation.disease import random_disease, random_spots, reaching_higher, rescaled_cartilage
from chondra.simulation.materials import Material
from chondra.simulation.phantom import Phantom, build_phantom
from chondra.simulation.posture import flexed
from chondra.simulation.render import Look, random_look
from chondra.simulation.scanner import PLANES, Plane, random_placement, scan_phantom
from chondra.simulation.sequences import SEQUENCES, Sequence, material_signals
from chondra.tissues import SIDES
from chondra.volume import LabelMap, Volume

_SHARES = {"dess": 0.24, "spgr": 0.1, "t1": 0.17, "pd": 0.19, "pd-fs": 0.3}


def varied_phantom(knee: Knee, rng: np.random.Generator, worst: float = 1.2, most_pits: int = 27) -> Phantom:
    """Cartilage of any thickness and extent, often pitted, so that a model must read it from the image.

    ``worst`` is the highest severity of disease.
    """
    severity = rng.uniform(0, worst)
    knee = rescaled_cartilage(knee, rng.uniform(0.8, 1.55) - 0.25 * severity)
    knee = flexed(reaching_higher(knee, int(rng.integers(6))), rng.triangular(-6, 3, 28))
    disease = random_disease(knee, severity, rng)
    pits = random_spots(knee, max(int(rng.integers(-8, most_pits + 1)), 0), (2.5, 6.5), (1, np.inf), rng)
    pits = tuple(replace(pit, depth=min(rng.uniform(0.4, 3), 1)) for pit in pits)
    disease = replace(disease, unevenness=rng.uniform(0.06, 0.2), defects=disease.defects + pits)
    # Shown a film on most cartilage, a model takes the brightest line of any plate for fluid.
    return build_phantom(knee, disease, rng, drained_mm=rng.uniform(0, 1.5))


def varied_scan(
    phantom: Phantom,
    pixel_mm: tuple[float, float],
    field_mm: tuple[float, float],
    rng: np.random.Generator,
    plane: Plane | None = None,
    shares: Mapping[str, float] = _SHARES,
    thin: bool | None = None,
) -> tuple[Volume, LabelMap]:
    """A scan with a random contrast, plane, side and slice thickness, and pixel and field in these ranges."""
    sequence = _varied_sequence(rng.uniform(*pixel_mm), shares, thin, rng)
    placement = random_placement(
        sequence,
        plane or PLANES[rng.choice(3, p=(0.72, 0.16, 0.12))],
        SIDES[rng.integers(2)],
        rng,
        field_mm=rng.uniform(*field_mm),
        slab_mm=rng.uniform(0.5, 0.8) * field_mm[1] if rng.random() < 0.4 else rng.uniform(72, 100),
        looseness=rng.uniform(1, 2.8),
    )
    (scan,), labels = scan_phantom(
        phantom, sequence, _varied_signals(sequence, rng), placement, rng, _varied_look(sequence, rng)
    )
    return scan, labels


def _varied_sequence(
    pixel_mm: float, shares: Mapping[str, float], thin: bool | None, rng: np.random.Generator
) -> Sequence:
    sequence = SEQUENCES[rng.choice(list(shares), p=list(shares.values()))]
    if thin is None:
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
    cartilage = [Material.DEEP_CARTILAGE, Material.SUPERFICIAL_CARTILAGE]
    signals[:, cartilage[0]] += rng.uniform(0, 1) * np.diff(signals[:, cartilage])[:, 0]
    signals[:, cartilage] *= rng.uniform(0.75, 1.15)
    if signals[0, Material.FLUID].real > 1.1:
        signals[:, Material.FLUID] *= rng.uniform(1, 1.8)  # echo trains and driven equilibrium brighten it
    return signals


def _varied_look(sequence: Sequence, rng: np.random.Generator) -> Look:
    """Real cartilage varies along a plate, and a model that has not seen so takes the bright parts for fluid."""
    look = random_look(rng)
    if sequence.kind == "spin-echo" and sequence.fat_signal < 1 and rng.random() < 0.6:
        # At these echo times the calcified zone and both margins of a plate are dark, and people draw the rest.
        look = look._replace(plate_mm=rng.uniform(0.6, 1.7), dark_base=0.0, surface_line=rng.uniform(0.2, 1))
    return look._replace(
        magic_angle=rng.uniform(0.01, 0.7),
        blotches=rng.uniform(0, 0.13),
        laminae=rng.uniform(0, 0.5),
        clutter=rng.uniform(0.01, 0.35),
        clear_fluid=rng.uniform(0.3, 1.5),
    )
