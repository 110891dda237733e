"""tAB: the bone that should bear cartilage, whether or not it does."""

from dataclasses import dataclass

import numpy as np

from chondra.anatomy.atlas import FOOTPRINT_STEP_MM, USUAL_CARTILAGE_MM, atlas_bones, joint_surface
from chondra.anatomy.surfaces import project
from chondra.arrays import Floats, Mask
from chondra.morphometry.mesh import looked_up, nearest
from chondra.morphometry.thickness import Layer
from chondra.sampling.trilinear import gradient_directions, sample
from chondra.tissues import Tissue
from chondra.volume import transform_points

_RIM_VARIATION_MM = 3.5  # Healthy rims lie within about this of the atlas's.
_UPPER_RIM_VARIATION_MM = 7.0  # The top of the trochlea and of each condyle vary more.
_UPPER_FEMUR_Z = 25.0
_DEEPEST_MM = 8.0  # No rule looks further from the rim than this.
_OSTEOPHYTE_MM = 2.0
_JOINT_LEVEL_ROUNDS = 60  # of smoothing, which carries the joint's level out past the rim
_LEAST_WEIGHT = 1e-4  # Where the joint's level does not reach, the atlas's own surface stands in.
_SAME_FACING = np.cos(np.radians(45))
_REACH_PER_MM = 3.0  # how far loss spreads towards the rim, for each millimetre that it lies inside the margin
_PAST_THE_MARGIN_MM = 2.0
_LARGEST_HOLE_SHARE = 0.6  # of the covered area: more is the rest of the bone, not a defect


@dataclass(frozen=True)
class Expected:
    """For each vertex: its place in the atlas, and what the atlas has there."""

    places: Floats
    depth_mm: Floats  # inside the usual cartilage rim; negative outside it
    margin_mm: Floats  # how far inside the usual rim a healthy one may lie
    protrusion_mm: Floats  # above the surface that the rest of the joint leads one to expect
    facing: Mask  # whether the bone faces the usual way


def expected_at(layer: Layer, bone: Tissue, from_atlas: Floats) -> Expected:
    atlas = atlas_bones()[bone]
    places = transform_points(np.linalg.inv(from_atlas), layer.mesh.points)
    on_atlas = project(atlas.distance, places)
    depth_mm = _depth_inside_rim(on_atlas, bone)

    height_mm = sample(atlas.distance, places)
    in_joint = (depth_mm > _RIM_VARIATION_MM).astype(float)
    heights, weights = layer.mesh.smoothed(np.column_stack([height_mm * in_joint, in_joint]), _JOINT_LEVEL_ROUNDS).T
    joint_level_mm = heights / (weights + _LEAST_WEIGHT)

    normals = layer.normals @ from_atlas[:3, :3]
    agreement = np.einsum("ni,ni->n", normals, gradient_directions(atlas.distance, on_atlas))
    upper_femur = (bone is Tissue.FEMUR) & (places[:, 2] > _UPPER_FEMUR_Z)
    return Expected(
        places=places,
        depth_mm=depth_mm,
        margin_mm=np.where(upper_femur, _UPPER_RIM_VARIATION_MM, _RIM_VARIATION_MM),
        protrusion_mm=height_mm - joint_level_mm,
        facing=agreement > _SAME_FACING * np.linalg.norm(normals, axis=1),
    )


def subchondral(layer: Layer, expected: Expected | None) -> Mask:
    """Covered bone, the holes in it, and (given the atlas) loss that reaches in from the rim; no osteophytes."""
    holes = _holes(layer)
    if expected is None:
        return layer.covered | holes
    inside_rim = expected.depth_mm > 0
    marginal = expected.depth_mm < expected.margin_mm
    osteophyte = marginal & (expected.protrusion_mm > _OSTEOPHYTE_MM) & ((expected.depth_mm < 0) | ~layer.covered)
    return (layer.covered | (holes & inside_rim) | _lost(layer, expected)) & ~osteophyte


def _depth_inside_rim(on_atlas: Floats, bone: Tissue) -> Floats:
    points, usual = joint_surface(bone)
    inside = sample(atlas_bones()[bone].thickness, on_atlas) > USUAL_CARTILAGE_MM
    to_bare = np.minimum(nearest(points[~usual], on_atlas[inside], _DEEPEST_MM)[0], _DEEPEST_MM)
    to_covered = np.minimum(nearest(points[usual], on_atlas[~inside], _DEEPEST_MM)[0], _DEEPEST_MM)
    half_step = FOOTPRINT_STEP_MM / 2  # The rim lies between a covered point and a bare one.
    depth = np.empty(len(on_atlas))
    depth[inside] = to_bare - half_step
    depth[~inside] = half_step - to_covered
    return depth


def _holes(layer: Layer) -> Mask:
    """Bare bone with cartilage all round it."""
    mesh = layer.mesh
    pieces = mesh.pieces(~layer.covered)
    areas = np.bincount(pieces, mesh.areas)
    enclosed = areas < _LARGEST_HOLE_SHARE * mesh.areas[layer.covered].sum()
    enclosed[0] = False  # the covered bone
    enclosed[pieces[mesh.rim()]] = False
    if len(areas) > 1:
        enclosed[1 + areas[1:].argmax()] = False  # The largest bare piece is the rest of the bone.
    return np.asarray(enclosed[pieces])


def _lost(layer: Layer, expected: Expected) -> Mask:
    """Bare bone that lies deeper than any healthy rim, and the bare bone between that and the usual rim."""
    mesh = layer.mesh
    marginal = expected.depth_mm < expected.margin_mm
    candidates = ~layer.covered & (expected.depth_mm > 0) & (expected.facing | ~marginal)
    core = candidates & ~marginal

    # A core's reach grows from nothing with its depth, so that a measure never jumps at a threshold.
    core_numbers = mesh.pieces(core)[core]
    reach_mm = np.zeros(core.sum() + 1)
    np.maximum.at(reach_mm, core_numbers, _REACH_PER_MM * (expected.depth_mm - expected.margin_mm)[core])

    farthest_mm = _UPPER_RIM_VARIATION_MM + _PAST_THE_MARGIN_MM
    away_mm, closest = nearest(mesh.points[core], mesh.points[candidates], farthest_mm)
    within_reach = away_mm < looked_up(reach_mm[core_numbers], closest, 0)
    lost = np.zeros_like(candidates)
    lost[candidates] = within_reach & (away_mm < expected.margin_mm[candidates] + _PAST_THE_MARGIN_MM)
    return lost
