"""tAB: the bone that should bear cartilage, whether or not it does."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from chondra.anatomy.shape_model import built_in_shapes
from chondra.anatomy.surfaces import project, surface_points
from chondra.arrays import Floats, Mask
from chondra.morphometry.layer import Layer
from chondra.morphometry.mesh import nearest
from chondra.sampling.trilinear import gradient_directions, sample
from chondra.tissues import Tissue
from chondra.volume import transform_points

_USUAL_THICKNESS_MM = 0.5  # of the mean knee, where most knees have cartilage
_RIM_VARIATION_MM = 3.5  # healthy rims lie within about this of the mean knee's
_UPPER_FEMUR_Z, _UPPER_RIM_MM = 25.0, 7.0  # the top of the trochlea and of each condyle vary more
_OSTEOPHYTE_MM = 2.0
_SAME_FACING = np.cos(np.radians(45))
_REACH_PER_MM = 3.0
_LARGEST_HOLE_SHARE = 0.6


@dataclass(frozen=True)
class Expected:
    """For each vertex: its place in the mean knee, and what that knee has there."""

    places: Floats
    depth: Floats  # mm inside the usual cartilage rim; negative outside it
    variation: Floats  # how far inside it a healthy rim may lie
    protrusion: Floats  # mm above the surface that the rest of the joint leads one to expect
    facing: Mask  # whether the bone faces the usual way


@cache
def footprint(bone: Tissue) -> tuple[Floats, Mask]:
    """Points on the mean bone near the joint, and which of them bear cartilage."""
    mean = built_in_shapes().mean.bones[bone]
    box = mean.distance.grid.box_around(mean.landmarks[sample(mean.thickness, mean.landmarks) > 0.2], 10)
    points = surface_points(mean.distance.cropped(box), 1.2)
    return points, sample(mean.thickness, points) > _USUAL_THICKNESS_MM


def expected_at(layer: Layer, bone: Tissue, matrix: Floats) -> Expected:
    mean, (points, usual) = built_in_shapes().mean.bones[bone], footprint(bone)
    places = transform_points(np.linalg.inv(matrix), layer.mesh.points)
    on_mean = project(mean.distance, places)
    inside = sample(mean.thickness, on_mean) > _USUAL_THICKNESS_MM
    depth = np.empty(len(places))
    depth[inside] = np.minimum(nearest(points[~usual], on_mean[inside], 8)[0], 8) - 0.6
    depth[~inside] = 0.6 - np.minimum(nearest(points[usual], on_mean[~inside], 8)[0], 8)
    height = sample(mean.distance, places)
    weight = (depth > _RIM_VARIATION_MM).astype(float)
    spread = layer.mesh.smoothed(np.column_stack([height * weight, weight]), 60)
    normals = layer.normals @ matrix[:3, :3]
    agreement = np.einsum("ni,ni->n", normals, gradient_directions(mean.distance, on_mean))
    facing = agreement > _SAME_FACING * np.linalg.norm(normals, axis=1)
    variation = np.where((bone is Tissue.FEMUR) & (places[:, 2] > _UPPER_FEMUR_Z), _UPPER_RIM_MM, _RIM_VARIATION_MM)
    return Expected(places, depth, variation, height - spread[:, 0] / (spread[:, 1] + 1e-4), facing)


def subchondral(layer: Layer, expected: Expected | None) -> Mask:
    """Covered bone, the holes in it, and (given the mean knee) loss that reaches in from the rim; no osteophytes."""
    mesh, covered = layer.mesh, layer.covered
    pieces = mesh.pieces(~covered)
    sizes = np.bincount(pieces, mesh.areas)
    enclosed = sizes < _LARGEST_HOLE_SHARE * mesh.areas[covered].sum()
    enclosed[pieces[mesh.rim()]] = False
    enclosed[1 + sizes[1:].argmax() if len(sizes) > 1 else 0] = False
    if expected is None:
        return np.asarray(covered | enclosed[pieces])

    marginal = expected.depth < expected.variation
    osteophyte = marginal & (expected.protrusion > _OSTEOPHYTE_MM) & ((expected.depth < 0) | ~covered)
    candidates = ~covered & (expected.depth > 0) & (expected.facing | ~marginal)
    core = candidates & ~marginal
    # Loss spreads from each bare core to the rim. Its reach grows from nothing, so that no threshold is jumped.
    cores, reach = mesh.pieces(core)[core], np.zeros(core.sum() + 1)
    np.maximum.at(reach, cores, _REACH_PER_MM * (expected.depth - expected.variation)[core])
    away, closest = nearest(mesh.points[core], mesh.points[candidates], _UPPER_RIM_MM + 2)
    lost = np.zeros_like(covered)
    lost[candidates] = away < np.minimum(np.append(reach[cores], 0)[closest], expected.variation[candidates] + 2)
    return np.asarray((covered | lost | (enclosed[pieces] & (expected.depth > 0))) & ~osteophyte)
