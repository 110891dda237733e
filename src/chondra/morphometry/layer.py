"""The cartilage on one bone: where there is any, and how thick it is."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from chondra.arrays import Floats, Mask
from chondra.morphometry.between import with_thin_slices
from chondra.morphometry.mesh import Mesh, nearest
from chondra.sampling.separable import regrid
from chondra.sampling.trilinear import gradient_directions, sample_lines
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import THICK_SLICE_MM, Box, LabelMap, transform_points

MESH_STEP_MM = 0.8
THICKEST_MM = 11.0
_RAY_STEP_MM = 0.2
_RAY = np.arange(-2.0, THICKEST_MM + 1, _RAY_STEP_MM)
_BONE_SMOOTHING_MM = 0.9
_LARGEST_GAP_MM = 2.0  # between a bone's label and its cartilage's
_FLOATING_MM = 5.0
_FILLED = 0.45
_TRACE = 0.05


@dataclass(frozen=True)
class Layer:
    """Values at the vertices of the bone's surface. Thickness is 0 on bare bone, and NaN where it is unknown."""

    mesh: Mesh
    normals: Floats
    covered: Mask
    thickness: Floats  # the mean of both directions
    inner: Floats  # (n, 3) points of the cartilage's deep surface
    outer: Floats  # and of its free one


def cartilage_layer(labels: LabelMap, bone: Tissue, box: Box) -> Layer | None:
    """Of the part of upright ``labels`` in ``box``; None if the bone has no surface there.

    The length of a ray within the cartilage is the integral of its interpolated mask. That needs no
    exact surface, so smoothing the bone adds no bias.
    """
    labels = labels.cropped(box)
    if labels.spacing.max() > THICK_SLICE_MM:
        labels = with_thin_slices(labels, bone)
    solid = regrid(labels.mask(bone), labels.grid.respaced(MESH_STEP_MM))
    widths = np.maximum(_BONE_SMOOTHING_MM, 0.45 * labels.spacing) / MESH_STEP_MM
    solid = solid.with_array(ndimage.gaussian_filter(solid.array, widths, mode="nearest", truncate=3))
    if min(solid.array.shape) < 2 or not solid.array.min() < 0.5 < solid.array.max():
        return None
    indices, faces, *_ = marching_cubes(solid.array, 0.5, gradient_direction="ascent")
    mesh = Mesh(transform_points(solid.affine, indices), faces)
    normals = mesh.smoothed(-gradient_directions(solid, mesh.points), 4)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9

    cartilage = labels.mask(CARTILAGE_OF[bone])
    rays = sample_lines(cartilage.with_array(cartilage.array.view(np.uint8)), mesh.points, normals, _RAY)
    start, length, fill, endless = _first_runs(rays)
    attached = start < _LARGEST_GAP_MM + (np.abs(normals) @ labels.spacing) / 2
    hit = attached & ~endless & (fill > _FILLED)
    length = length * (attached & ~endless)
    share = mesh.smoothed(hit.astype(float), 1)
    covered = share > 0.5
    # Rays that graze the rim hold part of the layer; dividing by the share of hits gives it back.
    hits = np.maximum(mesh.smoothed(share, 1), 0.3)
    outwards = np.where(covered, mesh.smoothed(length, 2) / hits, 0)
    lift = mesh.smoothed(np.where(hit, start, 0), 2) / hits
    inner = mesh.points + normals * np.where(covered, lift, 0)[:, None]
    outer = inner + normals * outwards[:, None]

    shortest = outwards.copy()
    interior = covered & ~mesh.beside(~covered)
    if interior.any():
        shortest[covered] = np.minimum(outwards[covered], _to_surface(inner[covered], outer, normals, mesh, interior))
    unknown = ~covered & (fill > _FILLED) & (start < _FLOATING_MM) & (endless | ~attached)
    return Layer(mesh, normals, covered, np.where(unknown, np.nan, (outwards + shortest) / 2), inner, outer)


def _first_runs(rays: Floats) -> tuple[Floats, Floats, Floats, Mask]:
    """Each ray's first stretch of cartilage: its start, length and fullness, and whether it outlasts the ray."""
    start, length, fill = np.full(len(rays), np.inf), np.zeros(len(rays)), np.zeros(len(rays))
    endless, touched = np.zeros(len(rays), bool), rays.max(axis=1) > _TRACE
    rays = rays[touched]
    begun = np.logical_or.accumulate(rays >= np.minimum(rays.max(axis=1, keepdims=True), 0.5), axis=1)
    ended = np.logical_or.accumulate(begun & (rays < _TRACE), axis=1)
    rays[ended] = 0
    mass = rays.sum(axis=1)
    length[touched], fill[touched], endless[touched] = mass * _RAY_STEP_MM, (rays**2).sum(axis=1) / mass, ~ended[:, -1]
    start[touched] = rays @ _RAY / mass - length[touched] / 2
    return start, length, fill, endless


def _to_surface(points: Floats, outer: Floats, normals: Floats, mesh: Mesh, interior: Mask) -> Floats:
    """The shortest distance to the cartilage's surface, smoothed so that its roughness does not shorten it."""
    height = np.einsum("ni,ni->n", outer - mesh.points, normals)
    weight = interior.astype(float)
    smooth = mesh.smoothed(height * weight, 3) / np.maximum(mesh.smoothed(weight, 3), 1e-6)
    surface = (mesh.points + normals * smooth[:, None])[interior]
    return nearest(surface, points, THICKEST_MM)[0]
