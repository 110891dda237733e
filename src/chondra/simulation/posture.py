"""Bending the knee, with its joint surfaces kept in contact."""

import numpy as np

from chondra.anatomy.align import rotation_about, translation
from chondra.anatomy.knee import KNEE_GRID, Bone, Knee
from chondra.arrays import Floats
from chondra.sampling.trilinear import gradient_directions, resample, sample
from chondra.tissues import Tissue
from chondra.volume import transform_points

_FLEXION_CENTRE = np.array([0.0, 0.0, 22.0])
_PATELLAR_SHARE = 0.35  # its tendon holds it back, so it slides down the femur
_CONTACT_QUANTILE = 0.08


def flexed(knee: Knee, degrees: float) -> Knee:
    """Flex by ``degrees`` more, about the tibia."""

    def turned(share: float) -> Floats:
        return rotation_about(_FLEXION_CENTRE, np.array([-degrees * share, 0, 0]))

    femur, tibia, patella = (knee.bones[bone] for bone in (Tissue.FEMUR, Tissue.TIBIA, Tissue.PATELLA))
    femur_move = turned(1)
    femur_move = femur_move @ translation(-_into_contact(tibia, femur, np.linalg.inv(femur_move)))
    on_femur = turned(_PATELLAR_SHARE - 1)
    patella_move = femur_move @ translation(_into_contact(patella, femur, on_femur)) @ on_femur
    bones = {Tissue.FEMUR: _moved(femur, femur_move), Tissue.PATELLA: _moved(patella, patella_move)}
    return Knee(knee.bones | bones, knee.meniscus)


def _into_contact(bone: Bone, femur: Bone, to_femur: Floats) -> Floats:
    """The shift, in the femur's frame, after which the bone's cartilage just meets the femur's."""
    points = transform_points(to_femur, bone.landmarks)
    gaps = sample(femur.distance, points) - sample(femur.thickness, points) - sample(bone.thickness, bone.landmarks)
    closest = np.argsort(gaps)[: round(_CONTACT_QUANTILE * len(gaps))]
    return np.asarray(-np.median(gaps[closest]) * gradient_directions(femur.distance, points[closest]).mean(axis=0))


def _moved(bone: Bone, matrix: Floats) -> Bone:
    back = np.linalg.inv(matrix)
    distance, thickness = (resample(field, KNEE_GRID, back) for field in (bone.distance, bone.thickness))
    return Bone(distance, thickness, transform_points(matrix, bone.landmarks))
