"""What each network is shown. Training and inference share these."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from chondra.anatomy.surfaces import largest_piece
from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.sampling.separable import regrid
from chondra.segmentation.intensity import with_signal
from chondra.segmentation.network.contrast import grey_levels_of
from chondra.tissues import BONES, CARTILAGE_OF, Tissue
from chondra.volume import Grid, Volume, affine_from, bounding_box
from chondra.work import in_threads

COARSE_VOXEL_MM = 1.5
FINE_PIXEL_MM = 0.4
SIZE_MULTIPLE = 16  # both networks halve their input four times
_NEIGHBOUR_MM = 1.4
_MARGIN_MM = 6.0
_NEAR_BONE_VOXELS = 7  # the widths of cubes of coarse voxels
_NEAR_JOINT_VOXELS = 15


def coarse_input(image: Volume) -> Volume:
    single = np.equal(image.array.shape, 1)
    return regrid(image, image.grid.respaced(np.where(single, image.spacing, COARSE_VOXEL_MM)))


def raw_probabilities(image: Volume, network: Callable[[Floats], Floats]) -> list[Volume]:
    """A coarse probability map for each :class:`Tissue`. An image of one slice needs a 2D network."""
    small = coarse_input(image)
    array = small.array[0] if len(small.array) == 1 else small.array
    padded = np.pad(array, [(0, -size % SIZE_MULTIPLE) for size in array.shape])
    unpadded = (slice(None), *(slice(size) for size in array.shape))
    logits = network(padded[None, None])[0][unpadded]
    probabilities = special.softmax(logits, axis=0).reshape(-1, *small.array.shape) * with_signal(small, small.grid)
    return [small.with_array(probabilities[tissue]) for tissue in Tissue]


def one_knee(probabilities: list[Volume]) -> list[Volume]:
    """Without what lies away from the largest piece of each bone."""
    maps = {tissue: volume.array for tissue, volume in zip(Tissue, probabilities, strict=True)}
    pieces = {bone: largest_piece(maps[bone] + maps[CARTILAGE_OF[bone]] > 0.5) for bone in BONES}
    for bone, piece in pieces.items():
        near = ndimage.maximum_filter(piece, _NEAR_BONE_VOXELS)
        maps[bone] = maps[bone] * near
        maps[CARTILAGE_OF[bone]] = maps[CARTILAGE_OF[bone]] * near
    near_joint = ndimage.maximum_filter(pieces[Tissue.FEMUR] | pieces[Tissue.TIBIA], _NEAR_JOINT_VOXELS)
    maps[Tissue.MENISCUS] = maps[Tissue.MENISCUS] * near_joint
    return [probabilities[0].with_array(maps[tissue]) for tissue in Tissue]


def coarse_probabilities(image: Volume, network: Callable[[Floats], Floats]) -> list[Volume]:
    """Of a scan that shows one knee."""
    return one_knee(raw_probabilities(image, network))


@dataclass(frozen=True)
class Slices:
    """The scan's own slices round the knee, at ``FINE_PIXEL_MM``, with the slice axis first."""

    grid: Grid
    axis: int
    images: Floats  # (slices, height, width)
    priors: Array  # (slices, tissues, height / 2, width / 2), 0 to 255
    grey_levels: Floats

    def with_neighbours(self, index: int, rows: slice = slice(None), columns: slice = slice(None)) -> Floats:
        """(3, height, width): the slice between those before and after it."""
        step = max(round(_NEIGHBOUR_MM / self.grid.spacing[self.axis]), 1)
        return self.images[np.clip([index - step, index, index + step], 0, len(self.images) - 1), rows, columns]


def fine_input(image: Volume, probabilities: list[Volume], closest_slices_mm: float = 0.0) -> Slices:
    """Where slices are closer than ``closest_slices_mm``, only every second or third is taken, with less noise."""
    found = np.sum([probability.array for probability in probabilities], axis=0) > 0.5
    if not found.any():
        raise InputError("no knee was found in the image; give a knee MRI")
    extent = probabilities[0].grid.cropped(bounding_box(found)).corners
    native = image.grid.cropped(image.grid.box_around(extent, _MARGIN_MM))
    axis = 0 if len(image.array) == 1 else image.grid.slice_axis
    in_plane = np.arange(3) != axis
    grid = native.respaced(np.where(in_plane, FINE_PIXEL_MM, image.spacing))
    shape = np.add(grid.shape, in_plane * (np.negative(grid.shape) % SIZE_MULTIPLE))
    stride = max(math.ceil(closest_slices_mm / image.spacing[axis]), 1)
    shape[axis] = math.ceil((shape[axis] - 1) / stride) + 1
    grid = Grid(tuple(shape.tolist()), grid.affine @ affine_from(np.diag(np.where(in_plane, 1, stride))))
    halving = affine_from(np.diag(1 + in_plane), 0.5 * in_plane)
    half = Grid(tuple((shape // (1 + in_plane)).tolist()), grid.affine @ halving)
    priors = np.empty((half.shape[axis], len(probabilities), *np.delete(half.shape, axis)), np.uint8)

    def fill(number: int) -> None:
        scaled = probabilities[number].with_array(probabilities[number].array * np.float32(255.9))
        priors[:, number] = np.moveaxis(regrid(scaled, half).array, axis, 0)

    in_threads(fill, range(len(probabilities)))
    images = np.ascontiguousarray(np.moveaxis(regrid(image, grid).array, axis, 0))
    return Slices(grid, axis, images, priors, grey_levels_of(image, probabilities))
