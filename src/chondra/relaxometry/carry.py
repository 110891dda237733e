"""Where the labels of one scan lie in another scan of the same knee."""

import numpy as np

from chondra.anatomy.register import registered
from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.morphometry.knee import MeasuredKnee, measured_bones
from chondra.notes import note
from chondra.segmentation.models import load_model
from chondra.tissues import BONES, Tissue
from chondra.volume import Volume, transform_points

_SAME_BONE_MM = 1.3
_UNMOVED_MM = 0.8  # registration is no surer than this, so the headers are believed


def carried(knee: MeasuredKnee, scan: Volume) -> dict[Tissue, Floats]:
    """For each bone that is found, the rigid map from the knee's frame to the scan's millimetres."""
    if knee.pose is None:
        note("the labels have no knee's bones to register by, so the headers alone place them on the scan")
        return dict.fromkeys(BONES, knee.to_patient)
    matrices = {}
    for other in measured_bones(load_model().segment(scan)):
        if other.pose is None or other.pose.side != knee.pose.side:
            continue
        for bone in knee.distances.keys() & other.distances.keys():
            matrix, gap = registered(bone, (knee.distances[bone], knee.pose), (other.distances[bone], other.pose))
            corners, matrix = knee.distances[bone].grid.corners, other.to_patient @ matrix
            near = (corners + corners.mean(axis=0)) / 2
            moves = np.linalg.norm(transform_points(matrix, near) - transform_points(knee.to_patient, near), axis=1)
            if gap < _SAME_BONE_MM:
                matrices[bone] = matrix if moves.mean() > _UNMOVED_MM else knee.to_patient
    if not matrices:
        raise InputError("its bones do not match the labels'; give labels of the same knee")
    return matrices
