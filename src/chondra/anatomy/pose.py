"""Where a labelled knee lies, and which side it is, from the shape of its bones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from chondra.anatomy.align import MIRROR, fit_to_surface, misfit, rotation_about, size_of, translation
from chondra.anatomy.surfaces import signed_distance
from chondra.arrays import Floats
from chondra.tissues import BONES, Side, Tissue
from chondra.volume import QUARTER_TURNS, LabelMap, Volume, affine_from, bounding_box, transform_points
from chondra.work import in_threads

_SURE_MISFIT_MM = 0.95  # no knee fits this well the wrong way round
_KNEE_MISFIT_MM = 1.6
_SIZE_RANGE = (0.65, 1.45)
_START_FLEXIONS_DEG = (0, -25, 25)
_ARTICULAR_END_MM = 25.0


@dataclass(frozen=True)
class Pose:
    """For each bone, the affine map from the mean right knee's frame onto it."""

    side: Side
    matrices: dict[Tissue, Floats]
    misfit_mm: float
    mirrored: "Pose | None" = None  # the best fit of the other side

    @property
    def is_knee(self) -> bool:
        """Whether the bones have a knee's shape and size."""
        sizes = [size_of(matrix) for bone, matrix in self.matrices.items() if bone is not Tissue.PATELLA]
        return bool(sizes and self.misfit_mm < _KNEE_MISFIT_MM and _SIZE_RANGE[0] < np.mean(sizes) < _SIZE_RANGE[1])

    @property
    def turn(self) -> Floats:
        """The one of ``QUARTER_TURNS`` that stands the knee upright; the first, unless it clearly is not."""
        mirror = MIRROR if self.side == "left" else np.eye(4)
        linear = sum(matrix @ mirror for matrix in self.matrices.values())
        fits = [np.trace((turn @ linear)[:3, :3]) * (1 if n else 1.2) for n, turn in enumerate(QUARTER_TURNS)]
        return QUARTER_TURNS[int(np.argmax(fits))]


def bone_distances(labels: LabelMap, spacing_mm: float, margin_mm: float = 20.0) -> dict[Tissue, Volume]:
    """A signed distance map for each bone of upright ``labels``, with stray specks left out."""

    def distance(bone: Tissue) -> Volume | None:
        mask = labels.mask(bone)
        mask = mask.cropped(bounding_box(mask.array, margin_mm / mask.spacing))
        return signed_distance(mask, mask.grid.respaced(spacing_mm), specks=False) if mask.array.size else None

    pairs = zip(BONES, in_threads(distance, BONES), strict=True)
    return {bone: found for bone, found in pairs if found and found.array.min() < 0}


def find_pose(distances: dict[Tissue, Volume], landmarks: dict[Tissue, Floats], turn: Floats | None = None) -> Pose:
    """Fit the mean knee's ``landmarks`` and their mirror image to the bones; the better fit is the side.

    The knee must be within about 30 degrees of upright, or of the rotation ``turn`` from upright.
    """
    turn = np.eye(4) if turn is None else turn
    sides: dict[Side, Floats] = {"right": np.eye(4), "left": MIRROR}
    centres = {
        bone: transform_points(turn, _articular_centre(transform_points(turn.T, _inside(distance)), bone))
        for bone, distance in distances.items()
    }
    poses = []
    for side, mirror in sides.items():
        matrices: dict[Tissue, Floats] = {}
        for bone, distance in distances.items():
            points, centre = landmarks[bone], centres[bone]
            # The patella is too round to find its own rotation: it starts from the femur's.
            borrowed = bone is Tissue.PATELLA and Tissue.FEMUR in matrices
            start = matrices[Tissue.FEMUR] if borrowed else turn @ mirror
            start = translation(centre - transform_points(start, _articular_centre(points, bone))) @ start
            fits = [
                fit_to_surface(points, distance, rotation_about(centre, angle * turn[:3, 0]) @ start, "similarity")
                for angle in (_START_FLEXIONS_DEG[:1] if borrowed else _START_FLEXIONS_DEG)
            ]
            errors = [misfit(transform_points(fit, points), distance) for fit in fits]
            matrices[bone] = fit_to_surface(points, distance, fits[int(np.argmin(errors))], "affine")
        errors = [misfit(transform_points(matrices[bone], landmarks[bone]), distances[bone]) for bone in distances]
        poses.append(Pose(side, matrices, float(np.average(errors, weights=[len(landmarks[b]) for b in distances]))))
    best, other = sorted(poses, key=lambda pose: pose.misfit_mm)
    return replace(best, mirrored=other)


def find_any_pose(distances: dict[Tissue, Volume], landmarks: dict[Tissue, Floats]) -> Pose:
    """As :func:`find_pose`, for a knee that may lie any way round."""
    upright = find_pose(distances, landmarks)
    if upright.misfit_mm < _SURE_MISFIT_MM:
        return upright
    turns = QUARTER_TURNS[1:]
    if Tissue.FEMUR in distances and Tissue.TIBIA in distances:
        up = _inside(distances[Tissue.FEMUR]).mean(axis=0) - _inside(distances[Tissue.TIBIA]).mean(axis=0)
        tilt = Rotation.align_vectors(up, (0, 0, 1))[0]
        spins = Rotation.from_rotvec(np.outer(range(0, 360, 60), (0, 0, 1)), degrees=True)
        turns = [affine_from(matrix) for matrix in (tilt * spins).as_matrix()]
    best = min((find_pose(distances, landmarks, turn) for turn in turns), key=lambda pose: pose.misfit_mm)
    return best if best.misfit_mm < 0.95 * upright.misfit_mm else upright


def _inside(distance: Volume) -> Floats:
    return transform_points(distance.affine, np.argwhere(distance.array < 0))


def _articular_centre(points: Floats, bone: Tissue) -> Floats:
    """The middle of the joint's end of a bone, which does not depend on how much shaft there is."""
    if bone is not Tissue.PATELLA:
        height = points[:, 2] if bone is Tissue.FEMUR else -points[:, 2]
        points = points[height < height.min() + _ARTICULAR_END_MM]
    return np.asarray((points.min(axis=0) + points.max(axis=0)) / 2)
