"""One simulated knee, which can be scanned any number of times."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from chondra.anatomy.shape import KNEE_GRID, Knee
from chondra.arrays import Array, Floats
from chondra.compiled import compiled
from chondra.simulation.disease import Disease, Spot, punch, random_disease, rescaled_cartilage, worn
from chondra.simulation.posture import flexed
from chondra.simulation.surroundings import surroundings
from chondra.simulation.textures import smooth_noise
from chondra.tissues import BONES
from chondra.volume import bounding_box

# Channels of Phantom.joint, in mm: three bones' distances, their cartilages' thickness, two more distances,
# and the height of the bone that has grown into a defect. The last is one under a full-thickness defect, else zero.
THICKNESS, MENISCUS, FLUID, NEW_BONE, BARE, CHANNEL_COUNT = 3, 6, 7, 8, 9, 10
_NEAR_MM = 3.0


@dataclass(frozen=True)
class Phantom:
    joint: Floats  # (*KNEE_GRID.shape, CHANNEL_COUNT)
    near_joint: Array  # where any channel matters
    soft_tissue: Array  # materials on SOFT_GRID
    marrow_lesions: Floats  # (n, 5): centre, radius, and strength (negative for sclerosis)
    intact: Knee  # before its defects
    defects: tuple[Spot, ...]


def random_phantom(knee: Knee, severity: float, rng: np.random.Generator) -> Phantom:
    """``knee`` in a random posture, with random disease up to ``severity`` (0 to 1)."""
    # The shapes come from older knees, so a healthy one has more cartilage than they do.
    knee = flexed(rescaled_cartilage(knee, rng.uniform(0.85, 1.45) - 0.25 * severity), rng.triangular(-6, 3, 28))
    return build_phantom(knee, random_disease(knee, severity, rng), rng)


def build_phantom(knee: Knee, disease: Disease, rng: np.random.Generator, drained_mm: float = 0.0) -> Phantom:
    """``drained_mm`` is taken off the film of fluid on the cartilage."""
    effusion = rng.beta(1.5, 2.5)
    soft_tissue = surroundings(knee, effusion, rng)
    knee = worn(knee, disease, rng)
    distances = np.stack([knee.bones[bone].distance.array for bone in BONES])
    intact = np.stack([knee.bones[bone].thickness.array for bone in BONES])
    left, not_ossified = intact.copy(), intact.copy()
    for defect in disease.defects:
        punch((not_ossified if defect.ossified else left)[BONES.index(defect.bone)], defect)
    film = (0.25 + 0.9 * effusion) * smooth_noise(KNEE_GRID, 9.0, rng) + rng.uniform(-1.0, 0) + effusion - drained_mm
    wedge_mm = rng.uniform(0, 2) + 3 * effusion
    joint, near = _pack(distances, intact, left, not_ossified, _wedged(knee, rng), film, wedge_mm)
    lesions = [[*spot.centre, spot.radius_mm, rng.uniform(-0.5, 1.5)] for spot in disease.marrow_lesions]
    return Phantom(joint, near, soft_tissue, np.reshape(np.array(lesions, float), (-1, 5)), knee, disease.defects)


def _wedged(knee: Knee, rng: np.random.Generator) -> Floats:
    """Menisci made taller, so that the cartilages cut them to the wedge that fills the joint."""
    distance = knee.meniscus.array.copy()
    box = bounding_box(distance < 5)
    if distance[box].size:
        bumps = 0.35 * smooth_noise(KNEE_GRID.cropped(box), 12.0, rng)
        distance[box] = ndimage.minimum_filter1d(distance[box], 3, axis=2) - rng.uniform(-0.3, 0.5) + bumps
    return distance


@compiled
def _pack(
    distances: Floats,
    intact: Floats,
    left: Floats,
    not_ossified: Floats,
    meniscus: Floats,
    film: Floats,
    wedge_mm: float,
) -> tuple[Floats, Array]:
    joint = np.empty((*meniscus.shape, CHANNEL_COUNT), np.float32)
    near = np.empty(meniscus.shape, np.bool_)
    for i in range(meniscus.shape[0]):
        for j in range(meniscus.shape[1]):
            for k in range(meniscus.shape[2]):
                facing = 1 if distances[1, i, j, k] < distances[2, i, j, k] else 2
                gap = distances[0, i, j, k] + distances[facing, i, j, k]
                both = intact[0, i, j, k] + intact[facing, i, j, k]
                # Cartilages that would overlap flatten each other.
                squeeze = min(max(gap, 0.0) / max(both, 1e-3), 1.0)
                # Fluid stands in the wedge between two cartilages, in a film on each, and in their defects.
                fluid = gap - both - wedge_mm - 2 * film[i, j, k] + 4 * max(1 - both, 0.0) * (gap > 3)
                clearance, nearest = np.inf, 0
                for bone in range(3):
                    distance, cover = distances[bone, i, j, k], intact[bone, i, j, k] * squeeze
                    joint[i, j, k, bone] = distance
                    joint[i, j, k, THICKNESS + bone] = left[bone, i, j, k] * squeeze
                    fluid = min(fluid, distance - cover - max(film[i, j, k], -0.3) + 3 * max(0.6 - cover, 0.0))
                    if distance - cover < clearance:
                        clearance, nearest = distance - cover, bone
                joint[i, j, k, MENISCUS] = max(meniscus[i, j, k], 0.1 + 0.2 * film[i, j, k] - clearance)
                joint[i, j, k, FLUID] = min(fluid, meniscus[i, j, k] - 0.8 * film[i, j, k] + 0.9)
                whole, remaining = intact[nearest, i, j, k], min(left[nearest, i, j, k], not_ossified[nearest, i, j, k])
                joint[i, j, k, NEW_BONE] = (whole - not_ossified[nearest, i, j, k]) * squeeze
                joint[i, j, k, BARE] = max(min(whole, 1.0) - 3 * remaining, 0.0)
                near[i, j, k] = min(clearance, joint[i, j, k, FLUID], meniscus[i, j, k]) < _NEAR_MM
    return joint, near
