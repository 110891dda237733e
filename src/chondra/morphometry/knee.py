"""One knee's cartilage surfaces, with what stands in the way of measuring them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from chondra.anatomy.pairs import knee_boxes
from chondra.anatomy.pose import Pose, bone_distances, find_any_pose
from chondra.anatomy.shape_model import built_in_landmarks
from chondra.arrays import Floats, Integers, Mask
from chondra.errors import InputError
from chondra.morphometry.layer import THICKEST_MM, Layer, cartilage_layer
from chondra.morphometry.mesh import nearest
from chondra.morphometry.regions import BONE_OF, PLATES_OF, WHOLE, parcellated, plates_at, within
from chondra.morphometry.subchondral import expected_at, footprint, subchondral
from chondra.sampling.trilinear import sample
from chondra.tissues import BONES, CARTILAGE_OF, Side, Tissue
from chondra.volume import QUARTER_TURNS, THICK_SLICE_MM, LabelMap, Volume, bounding_box, transform_points
from chondra.work import in_threads

FEMORAL_EXTENT_PERCENT = 75.0
_DISTANCE_STEP_MM = 1.5
_THINNEST_BONE_MM = 3.0  # half of it
_SURE_SIDE = 1.2  # the ratio of the two sides' misfits
_COARSEST_ACROSS_MM = 2.6
_CUT_OFF_SHARE = 0.04
_CUT_FACE_MM2 = 12.0


@dataclass(frozen=True)
class Surface:
    """A bone's layer. ``regions`` and ``places`` (in the mean knee) are None if the bone is not a knee's."""

    layer: Layer
    subchondral: Mask
    regions: Integers | None
    places: Floats | None
    cartilage: Volume  # the mask, cropped

    @cached_property
    def voxels(self) -> tuple[Floats, Integers]:
        """The centre of each cartilage voxel, and the nearest vertex of tAB (-1 for strays)."""
        points = transform_points(self.cartilage.affine, np.argwhere(self.cartilage.array))
        return points, self.vertices_under(points)

    def vertices_under(self, points: Floats) -> Integers:
        chosen = np.flatnonzero(self.subchondral)
        middle = (self.layer.inner[chosen] + self.layer.outer[chosen]) / 2
        return np.asarray(np.append(chosen, -1)[nearest(middle, points, THICKEST_MM / 2 + 1)[1]])


@dataclass(frozen=True)
class MeasuredKnee:
    """Lengths are in the frame of ``labels``, which ``to_patient`` takes back to the file's."""

    labels: LabelMap
    to_patient: Floats
    distances: dict[Tissue, Volume]
    side: Side | None
    pose: Pose | None = None
    extent_percent: float = FEMORAL_EXTENT_PERCENT
    surfaces: dict[Tissue, Surface] = field(default_factory=dict)
    unmeasured: dict[str, str] = field(default_factory=dict)  # why, by plate
    doubts: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def check_extent(percent: float) -> None:
    if not 30 <= percent <= 100:
        raise InputError(f"a femoral extent of {percent:g}% is out of range; 60 and 75 are the usual ones")


def measured_knees(
    labels: LabelMap, side: Side | None = None, extent_percent: float = FEMORAL_EXTENT_PERCENT
) -> list[MeasuredKnee]:
    """One for each knee in ``labels``. With two, ``side`` is not used."""
    check_extent(extent_percent)
    return [_with_surfaces(replace(knee, extent_percent=extent_percent)) for knee in measured_bones(labels, side)]


def measured_bones(labels: LabelMap, side: Side | None = None) -> list[MeasuredKnee]:
    """As :func:`measured_knees`, with pose and side but no surfaces."""
    upright = labels.upright()
    to_patient = labels.reordered_like(np.eye(4)).affine @ np.linalg.inv(upright.affine)
    parts = [upright.cropped(box) for box in knee_boxes(upright)]
    return [
        _posed(
            MeasuredKnee(part, to_patient, bone_distances(part, _DISTANCE_STEP_MM), side if len(parts) == 1 else None)
        )
        for part in parts
    ]


def _with_surfaces(knee: MeasuredKnee) -> MeasuredKnee:
    labels, distances, present = knee.labels, knee.distances, knee.labels.tissues()
    if not present or _thin(distances, present):
        reason = (
            "the labels do not look like chondra's; give their --label-scheme" if present else "nothing is labelled"
        )
        unmeasured = dict.fromkeys([*BONE_OF, *WHOLE.values()], reason)
        return replace(knee, pose=None, side=None, unmeasured=unmeasured, doubts=[reason], remarks=[])
    if labels.spacing.max() > THICK_SLICE_MM:
        knee.remarks.append(
            f"slices of {labels.spacing.max():.2g} mm are too thick for exact thickness or small defects"
        )
    bones = [bone for bone in distances if CARTILAGE_OF[bone] in present]
    surfaces = dict(zip(bones, in_threads(lambda bone: _surface(knee, bone), bones), strict=True))
    for bone in BONES:
        plates, surface = PLATES_OF[bone], surfaces.get(bone)
        if surface is None or not _explains_volume(surface):
            missing = [tissue.words for tissue in (bone, CARTILAGE_OF[bone]) if tissue not in present]
            reason = (
                f"no {' or '.join(missing)} is labelled"
                if missing
                else f"the {CARTILAGE_OF[bone].words} does not lie on its bone"
            )
            knee.unmeasured.update(dict.fromkeys([*plates, WHOLE[bone]], reason))
            continue
        knee.surfaces[bone] = surface
        if knee.pose is None:
            knee.unmeasured.update(dict.fromkeys(set(plates) - {WHOLE[bone]}, "the knee's axes were not found"))
            continue
        for failed, reason in (
            (_unresolved(surface, plates, labels.spacing), "the slices lie too nearly along the cartilage"),
            (_cut_off(knee, knee.pose, bone), "cut off by the field of view"),
        ):
            knee.unmeasured.update(dict.fromkeys([*failed, WHOLE[bone]] if failed else [], reason))
    return knee


def _thin(distances: dict[Tissue, Volume], present: list[Tissue]) -> bool:
    """A femur or tibia as thin as cartilage: the values mean something else."""
    bones = [bone for bone in (Tissue.FEMUR, Tissue.TIBIA) if bone in present]
    return any(bone not in distances or distances[bone].array.min() > -_THINNEST_BONE_MM for bone in bones)


def _posed(knee: MeasuredKnee) -> MeasuredKnee:
    """With its pose and side. A given side decides which is medial, unless the header has proved wrong."""
    long_bones: list[Tissue] = [bone for bone in knee.distances if bone is not Tissue.PATELLA]
    pose = (
        find_any_pose(knee.distances, built_in_landmarks())
        if long_bones and not _thin(knee.distances, long_bones)
        else None
    )
    if pose is None or not pose.is_knee:
        knee.doubts.append("the bones do not have a knee's shape and size" if pose else "no femur or tibia is labelled")
        return knee
    other = pose.mirrored or pose
    sure = other.misfit_mm > _SURE_SIDE * pose.misfit_mm
    if pose.turn is not QUARTER_TURNS[0]:
        knee.remarks.append("the knee is not upright in its header; its axes come from the anatomy")
    elif knee.side and knee.side != pose.side:
        if sure:
            knee.doubts.append(f"the side is given as {knee.side}, but the anatomy is that of a {pose.side} knee")
        pose = other
    if not (sure or knee.side):
        knee.doubts.append("the anatomy leaves the side in doubt; give --side")
    return replace(knee, pose=pose, side=knee.side or pose.side)


def _surface(knee: MeasuredKnee, bone: Tissue) -> Surface | None:
    labels, cartilage = knee.labels, knee.labels.mask(CARTILAGE_OF[bone])
    cartilage = cartilage.cropped(bounding_box(cartilage.array))
    extent = cartilage.grid.corners
    if knee.pose:
        points, usual = footprint(bone)
        extent = np.vstack([extent, transform_points(knee.pose.matrices[bone], points[usual])])
    layer = cartilage_layer(labels, bone, labels.grid.box_around(extent, 6))
    if layer is None or not layer.covered.any():
        return None
    if knee.pose is None:
        return Surface(layer, subchondral(layer, None), None, None, cartilage)
    expected = expected_at(layer, bone, knee.pose.matrices[bone])
    area = subchondral(layer, expected)
    regions = parcellated(expected.places, layer.mesh.areas * area, bone, knee.extent_percent)
    return Surface(layer, area, regions, expected.places, cartilage)


def _explains_volume(surface: Surface) -> bool:
    found = np.nansum(surface.layer.thickness * surface.layer.mesh.areas)
    return bool(found > 0.4 * surface.cartilage.array.sum() * surface.cartilage.spacing.prod())


def _unresolved(surface: Surface, plates: list[str], spacing: Floats) -> list[str]:
    """The plates across which a voxel is much thicker than cartilage."""
    assert surface.regions is not None
    across = np.linalg.norm(surface.layer.normals * spacing, axis=1)
    parts = {plate: across[surface.subchondral & within(surface.regions, plate)] for plate in plates}
    return [plate for plate, part in parts.items() if part.size and part.mean() > _COARSEST_ACROSS_MM]


def _cut_off(knee: MeasuredKnee, pose: Pose, bone: Tissue) -> list[str]:
    """The plates that the mean knee expects outside the grid or the bone, or whose cartilage meets a face."""
    points, usual = footprint(bone)
    surface, grid = knee.surfaces[bone], knee.labels.grid
    placed = transform_points(pose.matrices[bone], points[usual])
    low, high = grid.corners[[0, -1]] + np.outer((-1, 1), grid.spacing / 2 + 1)
    missing = ((placed < low) | (placed > high)).any(axis=1) | (sample(knee.distances[bone], placed) > 5)
    centres, vertices = surface.voxels
    on_face = np.abs(centres[:, None] - grid.corners[[0, -1]]).min(axis=1) < grid.spacing / 2
    face_mm2 = on_face @ (grid.spacing.prod() / grid.spacing) * (vertices >= 0)
    # A label map cropped to its contents touches cartilage on a face too, but never bone beside it.
    sliced = [grid.spacing[axis] <= THICK_SLICE_MM and _bone_on_face(knee.labels, bone, axis) for axis in range(3)]
    face_mm2 = face_mm2 * (on_face @ sliced)
    assert surface.regions is not None
    return [
        plate
        for plate, chosen in plates_at(points[usual], bone, knee.extent_percent).items()
        if missing[chosen].mean() > _CUT_OFF_SHARE
        or face_mm2[within(surface.regions[vertices], plate)].sum() > _CUT_FACE_MM2
    ]


def _bone_on_face(labels: LabelMap, bone: Tissue, axis: int) -> bool:
    faces = labels.array.take([0, -1], axis)
    return bool((faces == bone).sum() * labels.spacing.prod() / labels.spacing[axis] > 100)
