"""A :class:`Knee` from anyone's label map."""

import numpy as np

from chondra.anatomy.align import MIRROR, rigid_between
from chondra.anatomy.pose import bone_distances, find_pose
from chondra.anatomy.shape import KNEE_GRID, Bone, Knee
from chondra.anatomy.shape_model import ShapeModel, deformed
from chondra.anatomy.surfaces import largest_piece, project, signed_distance
from chondra.anatomy.warp import shepard_weights, warp_points
from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.sampling.trilinear import resample
from chondra.tissues import CARTILAGE_OF, Side, Tissue
from chondra.volume import LabelMap, Volume, bounding_box, transform_points

_FRAYED_END_MM = 5.0
_SHAFT_BLEND_MM = 20.0
_THINNEST_MM = 0.15  # A thinner layer is the error of two distance maps, not cartilage.
_LAYER_REACH_MM = 12.0  # from the bone: no cartilage is thicker
_WHOLE_FIELD_MM = 200.0  # a margin that takes in any label map
_SETTLING_STEPS = 6


def knee_from_labels(labels: LabelMap, model: ShapeModel) -> tuple[Knee, Side]:
    """The knee in the common frame, and the side that it was.

    What the labels lack comes from ``model``: the rest of the shafts, and any unlabelled tissue.
    """
    labels = labels.upright()
    present = labels.tissues()
    if Tissue.FEMUR not in present or Tissue.TIBIA not in present:
        raise InputError("the label map lacks the femur (1) or the tibia (3); give one with both")
    labels = _without_frayed_ends(labels)
    distances = bone_distances(labels, 1.0, margin_mm=_WHOLE_FIELD_MM)
    pose = find_pose(distances, model.landmarks)
    found = {
        bone: _settled(transform_points(pose.matrices[bone], model.landmarks[bone]), distance)
        for bone, distance in distances.items()
    }
    mirror = MIRROR if pose.side == "left" else np.eye(4)
    mean_points = np.vstack([model.landmarks[bone] for bone in found])
    to_scan = mirror @ rigid_between(mean_points, transform_points(mirror, np.vstack(list(found.values()))))
    found = {bone: transform_points(np.linalg.inv(to_scan), points) for bone, points in found.items()}
    expected = deformed(
        model.mean,
        {
            bone: found[bone] if bone in found else warp_points(points, mean_points, np.vstack(list(found.values())))
            for bone, points in model.landmarks.items()
        },
    )

    def in_frame(*tissues: Tissue) -> Floats:
        distance = signed_distance(labels.mask(*tissues), labels.grid.respaced(1.0))
        return resample(distance, KNEE_GRID, to_scan).array

    beyond = np.minimum(_distance_outside(labels, to_scan) / _SHAFT_BLEND_MM, 1)
    bones = dict(expected.bones)
    for bone, distance in distances.items():
        seen, thickness = resample(distance, KNEE_GRID, to_scan).array, bones[bone].thickness
        if CARTILAGE_OF[bone] in present:
            layer = in_frame(bone) - in_frame(bone, CARTILAGE_OF[bone])
            thickness = thickness.with_array(layer * ((layer > _THINNEST_MM) & (np.abs(seen) < _LAYER_REACH_MM)))
        whole = seen + beyond * (bones[bone].distance.array - seen)
        bones[bone] = Bone(Volume(whole, KNEE_GRID.affine), thickness, found[bone])
    meniscus = Volume(in_frame(Tissue.MENISCUS), KNEE_GRID.affine) if Tissue.MENISCUS in present else None
    return Knee(bones, meniscus or expected.meniscus), pose.side


def _without_frayed_ends(labels: LabelMap) -> LabelMap:
    """Crop so that both shafts leave the grid cleanly; masks tend to stop a few voxels short."""
    top = bounding_box(largest_piece(labels.mask(Tissue.FEMUR).array))[2].stop
    bottom = bounding_box(largest_piece(labels.mask(Tissue.TIBIA).array))[2].start
    trim = round(_FRAYED_END_MM / labels.spacing[2])
    if top - bottom <= 4 * trim:
        raise InputError("the femur does not lie above the tibia; check the label map's orientation")
    width, depth, _ = labels.array.shape
    return labels.cropped((slice(0, width), slice(0, depth), slice(bottom + trim, top - trim)))


def _settled(points: Floats, distance: Volume) -> Floats:
    """Draw affinely placed landmarks onto the surface in smooth steps, which keeps them evenly spread."""
    smoothing = shepard_weights(points, points)
    for _ in range(_SETTLING_STEPS):
        points = points + smoothing @ ((project(distance, points) - points) * distance.grid.contains(points)[:, None])
    return points


def _distance_outside(labels: LabelMap, to_scan: Floats) -> Floats:
    """On ``KNEE_GRID``: how far a voxel is beyond the labels' field of view."""
    to_labels = (to_scan @ KNEE_GRID.affine).astype(np.float32)
    i, j, k = (index.astype(np.float32) for index in np.indices(KNEE_GRID.shape, sparse=True))
    outside = np.zeros(KNEE_GRID.shape, np.float32)
    for row, low, high in zip(to_labels, *labels.grid.corners[[0, -1]].tolist(), strict=False):
        position = row[0] * i + row[1] * j + row[2] * k + row[3]
        outside = np.maximum(outside, np.maximum(low - position, position - high))
    return outside
