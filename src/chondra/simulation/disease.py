"""Osteoarthritis: thinning, full-thickness defects, osteophytes and marrow lesions."""

from dataclasses import dataclass, replace

import numpy as np

from chondra.anatomy.shape import KNEE_GRID, Knee
from chondra.arrays import Floats
from chondra.sampling.trilinear import sample
from chondra.simulation.textures import smooth_noise
from chondra.tissues import Tissue
from chondra.volume import Box, bounding_box

_COVERED_MM = 1.0
_DEFECT_WALL_MM = 1.0


@dataclass(frozen=True)
class Spot:
    """A ball on a bone's surface, in the knee's frame.

    A defect takes the share ``depth`` of the thickness, and fills with fluid unless it is ``ossified``.
    """

    bone: Tissue
    centre: Floats
    radius_mm: float
    depth: float = 1.0
    ossified: bool = False

    def distances(self, reach_mm: float) -> tuple[Box, Floats]:
        """The voxels of ``KNEE_GRID`` within reach, and how far each is from the centre."""
        box = KNEE_GRID.box_around(self.centre[None], reach_mm)
        return box, np.linalg.norm(KNEE_GRID.cropped(box).points() - self.centre, axis=-1)


@dataclass(frozen=True)
class Disease:
    """``unevenness`` is the relative spread of thickness along every plate."""

    unevenness: float = 0.0
    thinned: tuple[Spot, ...] = ()
    defects: tuple[Spot, ...] = ()
    osteophytes: tuple[Spot, ...] = ()
    marrow_lesions: tuple[Spot, ...] = ()


def random_spots(
    knee: Knee,
    count: int,
    radii_mm: tuple[float, float],
    cover_mm: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[Spot, ...]:
    """Spots where the cartilage's thickness is within ``cover_mm``."""
    places = [
        (tissue, point)
        for tissue, bone in knee.bones.items()
        for point, cover in zip(bone.landmarks, sample(bone.thickness, bone.landmarks), strict=True)
        if cover_mm[0] < cover < cover_mm[1]
    ]
    return tuple(Spot(places[n][0], places[n][1], rng.uniform(*radii_mm)) for n in rng.permutation(len(places))[:count])


def random_disease(knee: Knee, severity: float, rng: np.random.Generator) -> Disease:
    """From none at a ``severity`` of 0 to advanced at 1."""
    plate, rim = (_COVERED_MM, np.inf), (0.1, _COVERED_MM)
    thinned = random_spots(knee, rng.poisson(4 * severity), (6, 16), plate, rng)
    return Disease(
        unevenness=0.06 + 0.12 * severity,
        thinned=tuple(replace(spot, depth=rng.uniform(0.3, 0.7)) for spot in thinned),
        defects=random_spots(knee, rng.poisson(6 * severity), (2.5, 8), plate, rng),
        osteophytes=random_spots(knee, rng.poisson(12 * severity), (2, 4.5), rim, rng),
        marrow_lesions=random_spots(knee, rng.poisson(3 * severity), (5, 24), (-1, np.inf), rng),
    )


def worn(knee: Knee, disease: Disease, rng: np.random.Generator) -> Knee:
    """The knee with its thinning and osteophytes."""
    bones = {}
    for tissue, bone in uneven(knee, disease.unevenness, 12.0, rng).bones.items():
        distance = bone.distance.array.copy()
        for spot in (spot for spot in disease.osteophytes if spot.bone is tissue):
            box, away = spot.distances(3 * spot.radius_mm)
            distance[box] -= 1.2 * spot.radius_mm * np.exp(-((away / spot.radius_mm) ** 2))
        bones[tissue] = replace(bone, distance=bone.distance.with_array(distance))
    return eroded(replace(knee, bones=bones), disease.thinned)


def uneven(knee: Knee, spread: float, scale_mm: float, rng: np.random.Generator) -> Knee:
    """With each bone's cartilage thickened and thinned on its own, by a relative ``spread`` over ``scale_mm``."""
    bones = {}
    for tissue, bone in knee.bones.items():
        thickness = bone.thickness.array.copy()
        box = bounding_box(thickness > 0)
        if thickness[box].size:
            thickness[box] *= np.exp(np.float32(spread) * smooth_noise(KNEE_GRID.cropped(box), scale_mm, rng))
        bones[tissue] = replace(bone, thickness=bone.thickness.with_array(thickness))
    return replace(knee, bones=bones)


def eroded(knee: Knee, spots: tuple[Spot, ...]) -> Knee:
    """With cartilage that thins gradually towards each spot's middle; a ``depth`` over one leaves bare bone."""
    bones = dict(knee.bones)
    for spot in spots:
        bone = bones[spot.bone]
        thickness = bone.thickness.array.copy()
        box, away = spot.distances(2 * spot.radius_mm)
        thickness[box] *= np.maximum(1 - spot.depth * np.exp(-((away / spot.radius_mm) ** 2)), 0)
        bones[spot.bone] = replace(bone, thickness=bone.thickness.with_array(thickness))
    return replace(knee, bones=bones)


def rescaled_cartilage(knee: Knee, factor: float) -> Knee:
    bones = {
        tissue: replace(bone, thickness=bone.thickness.with_array(bone.thickness.array * np.float32(factor)))
        for tissue, bone in knee.bones.items()
    }
    return replace(knee, bones=bones)


def reaching_higher(knee: Knee, reach_mm: int) -> Knee:
    """Femoral cartilage runs further up behind the condyles, as it does in younger knees."""
    femur = knee.bones[Tissue.FEMUR]
    thickness = femur.thickness.array.copy()
    behind = thickness[:, round(KNEE_GRID.indices((0, 0, 0))[1]) :]
    np.maximum(behind, np.roll(behind, reach_mm, axis=2), out=behind)
    femur = replace(femur, thickness=femur.thickness.with_array(thickness))
    return replace(knee, bones=knee.bones | {Tissue.FEMUR: femur})


def punch(thickness: Floats, defect: Spot) -> None:
    """Remove, in place, the cartilage within the defect's radius."""
    box, away = defect.distances(defect.radius_mm + 6)
    thickness[box] *= np.clip((away - defect.radius_mm) / _DEFECT_WALL_MM, 1 - defect.depth, 1)
