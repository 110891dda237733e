"""The cartilage on one bone: where there is any, and how thick it is.

:func:`cartilage_layer` takes the steps in the order, and under the numbers, of "Thickness" in docs/measures.md.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from chondra.arrays import Floats, Mask
from chondra.morphometry.mesh import Mesh, nearest
from chondra.morphometry.thick_slices import with_thin_slices
from chondra.sampling.separable import regrid
from chondra.sampling.trilinear import gradient_directions, sample_lines
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import THICK_SLICE_MM, LabelMap, Volume, transform_points

MESH_STEP_MM = 0.8
THICKEST_MM = 11.0  # well over the patellar ridge, which has the thickest cartilage in the body

# The bone is smoothed enough to remove the voxels' staircase, which would tilt the normals.
_BONE_SMOOTHING_MM = 0.9
_BONE_SMOOTHING_VOXELS = 0.45
_NORMAL_ROUNDS = 4  # A round of smoothing along the mesh reaches one vertex further.

_RAY_STEP_MM = 0.2
_RAY_START_MM = -2.0  # inside the bone, whose smoothed surface can lie within the cartilage's label
_RAY_MM = np.arange(_RAY_START_MM, THICKEST_MM + 1, _RAY_STEP_MM)
_INSIDE = 0.5  # the level of an interpolated mask at its boundary
_TRACE = 0.05  # A ray has left the cartilage where the mask falls under this.
_GRAZING_FULLNESS = 0.45  # A ray that is no fuller than this only grazes the rim.
_LARGEST_GAP_MM = 2.0  # Some conventions leave the calcified layer unlabelled, between bone and cartilage.
_FLOATING_MM = 5.0  # Cartilage that starts further away than this belongs to another part of the bone.

_LENGTH_ROUNDS = 2
_LEAST_HIT_SHARE = 0.3  # limits how far a length at the rim is scaled up
_FREE_SURFACE_ROUNDS = 3
_TINY = 1e-9


@dataclass(frozen=True)
class Layer:
    """Values at the vertices of the bone's surface. Thickness is 0 on bare bone, and NaN where it is unknown."""

    mesh: Mesh
    normals: Floats
    covered: Mask
    thickness: Floats
    inner: Floats  # (n, 3) points of the cartilage's deep surface
    outer: Floats  # and of its free surface


@dataclass(frozen=True)
class Crossings:
    """For each vertex, the first stretch of cartilage that its normal passes through."""

    start_mm: Floats  # from the bone's surface; infinite if the ray meets no cartilage
    length_mm: Floats
    fullness: Floats  # the mask's mean value over the stretch: near one for a ray that passes right through
    endless: Mask  # The ray ends within the cartilage, so it runs along the layer and not across it.


def cartilage_layer(labels: LabelMap, bone: Tissue) -> Layer | None:
    """The layer on ``bone`` in upright ``labels``; None if the bone has no surface there."""
    if labels.spacing.max() > THICK_SLICE_MM:
        labels = with_thin_slices(labels, bone)

    # 1. Mesh the bone.
    surface = bone_surface(labels.mask(bone))
    if surface is None:
        return None
    mesh, normals = surface

    # 2. Follow each vertex's normal through the cartilage.
    crossings = first_crossings(_ray_profiles(labels.mask(CARTILAGE_OF[bone]), mesh, normals))
    half_voxel_mm = (np.abs(normals) @ labels.spacing) / 2
    attached = crossings.start_mm < _LARGEST_GAP_MM + half_voxel_mm
    measurable = attached & ~crossings.endless
    solid = crossings.fullness > _GRAZING_FULLNESS
    hit = measurable & solid

    # 3. A vertex is covered if most of the rays round it hit cartilage.
    hit_share = mesh.smoothed(hit.astype(float), 1)
    covered = hit_share > 0.5

    # 4. The length along the normal, as a mean over the neighbouring rays that hit.
    hit_share = np.maximum(mesh.smoothed(hit_share, _LENGTH_ROUNDS - 1), _LEAST_HIT_SHARE)
    length_mm = mesh.smoothed(crossings.length_mm * measurable, _LENGTH_ROUNDS) / hit_share
    gap_mm = mesh.smoothed(np.where(hit, crossings.start_mm, 0), _LENGTH_ROUNDS) / hit_share
    along_normal = np.where(covered, length_mm, 0)
    inner = mesh.points + normals * np.where(covered, gap_mm, 0)[:, None]
    outer = inner + normals * along_normal[:, None]

    # 5. The shortest way from the deep surface to the free one.
    shortest = np.minimum(along_normal, _distance_to_free_surface(mesh, normals, covered, inner, outer))

    # 6. Thickness is the mean of the two. It is unknown where there is cartilage that no ray could measure.
    thickness = (along_normal + shortest) / 2
    unknown = ~covered & solid & ~measurable & (crossings.start_mm < _FLOATING_MM)
    return Layer(mesh, normals, covered, np.where(unknown, np.nan, thickness), inner, outer)


def bone_surface(bone: Volume) -> tuple[Mesh, Floats] | None:
    """A mesh of the smoothed mask, and its outward unit normals."""
    smooth = regrid(bone, bone.grid.respaced(MESH_STEP_MM))
    widths_mm = np.maximum(_BONE_SMOOTHING_MM, _BONE_SMOOTHING_VOXELS * bone.spacing)
    blurred = ndimage.gaussian_filter(smooth.array, widths_mm / MESH_STEP_MM, mode="nearest", truncate=3)
    if min(blurred.shape) < 2 or not blurred.min() < _INSIDE < blurred.max():
        return None
    indices, faces, *_ = marching_cubes(blurred, _INSIDE, gradient_direction="ascent")
    mesh = Mesh(transform_points(smooth.affine, indices), faces)
    normals = mesh.smoothed(-gradient_directions(smooth.with_array(blurred), mesh.points), _NORMAL_ROUNDS)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + _TINY
    return mesh, normals


def _ray_profiles(cartilage: Volume, mesh: Mesh, normals: Floats) -> Floats:
    """(vertices, steps) values of the interpolated mask along each normal."""
    return sample_lines(cartilage.with_array(cartilage.array.view(np.uint8)), mesh.points, normals, _RAY_MM)


def first_crossings(profiles: Floats) -> Crossings:
    """A stretch's length is the integral of its profile. That needs no exact boundary, so smoothing adds no bias."""
    count = len(profiles)
    crossings = Crossings(np.full(count, np.inf), np.zeros(count), np.zeros(count), np.zeros(count, bool))
    touched = profiles.max(axis=1) > _TRACE
    profiles = profiles[touched]

    entry_level = np.minimum(profiles.max(axis=1, keepdims=True), _INSIDE)
    entered = np.logical_or.accumulate(profiles >= entry_level, axis=1)
    left_again = np.logical_or.accumulate(entered & (profiles < _TRACE), axis=1)
    profiles[left_again] = 0

    total = profiles.sum(axis=1)
    middle_mm = profiles @ _RAY_MM / total
    crossings.length_mm[touched] = total * _RAY_STEP_MM
    crossings.start_mm[touched] = middle_mm - crossings.length_mm[touched] / 2
    crossings.fullness[touched] = (profiles**2).sum(axis=1) / total
    crossings.endless[touched] = ~left_again[:, -1]
    return crossings


def _distance_to_free_surface(mesh: Mesh, normals: Floats, covered: Mask, inner: Floats, outer: Floats) -> Floats:
    """From each covered vertex's ``inner`` point; infinite elsewhere.

    The free surface is smoothed, and taken without its rim, so that neither roughness nor the rim shortens the way.
    """
    distances = np.full(len(covered), np.inf)
    interior = covered & ~mesh.beside(~covered)
    if interior.any():
        height_mm = np.einsum("ni,ni->n", outer - mesh.points, normals)
        smooth_height_mm = mesh.local_mean(height_mm, interior, _FREE_SURFACE_ROUNDS)
        free_surface = (mesh.points + normals * smooth_height_mm[:, None])[interior]
        distances[covered] = nearest(free_surface, inner[covered], THICKEST_MM)[0]
    return distances
