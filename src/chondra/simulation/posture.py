"""Bending the knee, with its joint surfaces kept in contact."""

import numpy as np

from chondra.anatomy.align import rotation_about, translation
from chondra.anatomy.shape import KNEE_GRID, Bone, Knee
from chondra.arrays import Floats
from chondra.sampling.trilinear import gradient_directions, resample, sample
from chondra.tissues import Tissue
from chondra.volume import transform_points

_FLEXION_CENTRE = np.array([0.0, 0.0, 22.0])
_PATELLAR_SHARE = 0.35  # its tendon holds it back, so it slides down the femur
_CONTACT_QUANTILE = 0.08
_COMPARTMENTS_APART_MM = 44.0


def flexed(knee: Knee, degrees: float, pressed_mm: float = 0.0) -> Knee:
    """Flex by ``degrees`` more, about the tibia. The cartilages flatten each other by ``pressed_mm``."""

    def turned(share: float) -> Floats:
        return rotation_about(_FLEXION_CENTRE, np.array([-degrees * share, 0, 0]))

    femur, tibia, patella = (knee.bones[bone] for bone in (Tissue.FEMUR, Tissue.TIBIA, Tissue.PATELLA))
    femur_move = turned(1)
    femur_move = _levelling(tibia, femur, np.linalg.inv(femur_move)) @ femur_move
    femur_move = femur_move @ translation(-_into_contact(tibia, femur, np.linalg.inv(femur_move), pressed_mm))
    on_femur = turned(_PATELLAR_SHARE - 1)
    patella_move = femur_move @ translation(_into_contact(patella, femur, on_femur, pressed_mm)) @ on_femur
    bones = {Tissue.FEMUR: _moved(femur, femur_move), Tissue.PATELLA: _moved(patella, patella_move)}
    return Knee(knee.bones | bones, knee.meniscus)


def _levelling(tibia: Bone, femur: Bone, to_femur: Floats) -> Floats:
    """The varus or valgus tilt of the femur that gives both compartments the same gap."""
    gaps = _gaps(tibia, femur, to_femur)
    medial = tibia.landmarks[:, 0] > 0
    medial_gap, lateral_gap = (np.quantile(gaps[side], _CONTACT_QUANTILE / 2) for side in (medial, ~medial))
    degrees = np.degrees((medial_gap - lateral_gap) / _COMPARTMENTS_APART_MM)
    return rotation_about(np.zeros(3), np.array([0, degrees, 0]))


def _into_contact(bone: Bone, femur: Bone, to_femur: Floats, pressed_mm: float) -> Floats:
    """The shift, in the femur's frame, after which the bone's cartilage meets the femur's."""
    gaps = _gaps(bone, femur, to_femur)
    closest = np.argsort(gaps)[: round(_CONTACT_QUANTILE * len(gaps))]
    away = gradient_directions(femur.distance, transform_points(to_femur, bone.landmarks[closest])).mean(axis=0)
    return np.asarray(-(np.median(gaps[closest]) + pressed_mm) * away)


def _gaps(bone: Bone, femur: Bone, to_femur: Floats) -> Floats:
    """Between the two cartilages, at each of the bone's landmarks."""
    points = transform_points(to_femur, bone.landmarks)
    return sample(femur.distance, points) - sample(femur.thickness, points) - sample(bone.thickness, bone.landmarks)


def _moved(bone: Bone, matrix: Floats) -> Bone:
    back = np.linalg.inv(matrix)
    distance, thickness = (resample(field, KNEE_GRID, back) for field in (bone.distance, bone.thickness))
    return Bone(distance, thickness, transform_points(matrix, bone.landmarks))
