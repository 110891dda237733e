"""Where a labelled knee lies, and which side it is, from the shape of its bones."""

from dataclasses import dataclass

import numpy as np

from chondra.anatomy.align import MIRROR, fit_to_surface, misfit, rotation_about, translation
from chondra.anatomy.surfaces import largest_piece, signed_distance
from chondra.arrays import Floats
from chondra.tissues import BONES, Side, Tissue
from chondra.volume import LabelMap, Volume, bounding_box, transform_points

_START_FLEXIONS_DEG = (0, -25, 25)
_ARTICULAR_END_MM = 25.0


@dataclass(frozen=True)
class Pose:
    """For each bone, the affine map from the mean right knee's frame onto it."""

    side: Side
    matrices: dict[Tissue, Floats]
    misfit_mm: float


def bone_distances(labels: LabelMap, spacing_mm: float, margin_mm: float = 20.0) -> dict[Tissue, Volume]:
    """A signed distance map for each bone of upright ``labels``, with stray specks left out."""
    distances = {}
    for bone in BONES:
        mask = labels.mask(bone)
        if mask.array.any():
            mask = mask.cropped(bounding_box(mask.array, margin_mm / mask.spacing))
            mask = mask.with_array(largest_piece(mask.array))
            distances[bone] = signed_distance(mask, mask.grid.respaced(spacing_mm))
    return distances


def find_pose(distances: dict[Tissue, Volume], landmarks: dict[Tissue, Floats]) -> Pose:
    """Fit the mean knee's ``landmarks`` and their mirror image to the bones; the better fit is the side."""
    sides: dict[Side, Floats] = {"right": np.eye(4), "left": MIRROR}
    poses = []
    for side, mirror in sides.items():
        matrices: dict[Tissue, Floats] = {}
        for bone, distance in distances.items():
            points = landmarks[bone]
            inside = transform_points(distance.affine, np.argwhere(distance.array < 0))
            # The patella is too round to find its own rotation: it starts from the femur's.
            borrowed = bone is Tissue.PATELLA and Tissue.FEMUR in matrices
            turned = matrices[Tissue.FEMUR] if borrowed else mirror
            centre = _articular_centre(inside, bone)
            start = translation(centre - _articular_centre(transform_points(turned, points), bone)) @ turned
            fits = [
                fit_to_surface(points, distance, rotation_about(centre, np.array([angle, 0, 0])) @ start, "similarity")
                for angle in (_START_FLEXIONS_DEG[:1] if borrowed else _START_FLEXIONS_DEG)
            ]
            errors = [misfit(transform_points(fit, points), distance) for fit in fits]
            matrices[bone] = fit_to_surface(points, distance, fits[int(np.argmin(errors))], "affine")
        errors = [misfit(transform_points(matrices[bone], landmarks[bone]), distances[bone]) for bone in distances]
        poses.append(Pose(side, matrices, float(np.average(errors, weights=[len(landmarks[b]) for b in distances]))))
    return min(poses, key=lambda pose: pose.misfit_mm)


def _articular_centre(points: Floats, bone: Tissue) -> Floats:
    """The middle of the joint's end of a bone, which does not depend on how much shaft there is."""
    if bone is not Tissue.PATELLA:
        height = points[:, 2] if bone is Tissue.FEMUR else -points[:, 2]
        points = points[height < height.min() + _ARTICULAR_END_MM]
    return np.asarray((points.min(axis=0) + points.max(axis=0)) / 2)
