"""Rigid registration of one knee's bones between two scans."""

import numpy as np

from chondra.anatomy.align import fit_to_surface, mean_surface_distance, rigid_between
from chondra.anatomy.atlas import atlas_landmarks
from chondra.anatomy.pose import Pose
from chondra.anatomy.surfaces import surface_points
from chondra.arrays import Floats
from chondra.tissues import Tissue
from chondra.volume import Volume, transform_points

_NEAR_JOINT_MM = 45.0  # shafts end wherever each scan does


def registered(bone: Tissue, source: tuple[Volume, Pose], target: tuple[Volume, Pose]) -> tuple[Floats, float]:
    """The rigid map between two (signed distance, pose) of a bone, and the mean gap that is left, in mm."""
    (moving, moving_pose), (fixed, fixed_pose) = source, target
    landmarks = atlas_landmarks()[bone]
    matrix = rigid_between(*(transform_points(pose.matrices[bone], landmarks) for pose in (moving_pose, fixed_pose)))
    points = surface_points(moving, 2.5)
    if bone is not Tissue.PATELLA:
        height = transform_points(np.linalg.inv(moving_pose.matrices[bone]), points)[:, 2]
        points = points[np.abs(height) < _NEAR_JOINT_MM]
    for _ in range(3):  # each fit is held back towards its start
        matrix = fit_to_surface(points, fixed, matrix, "rigid")
    return matrix, mean_surface_distance(transform_points(matrix, points), fixed)
