"""What each network is shown. Training and inference share these."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from chondra.anatomy.surfaces import largest_piece
from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.sampling.separable import regrid
from chondra.segmentation.intensity import with_signal
from chondra.tissues import BONES, CARTILAGE_OF, Tissue
from chondra.volume import Grid, Volume, affine_from, bounding_box
from chondra.work import in_threads

COARSE_VOXEL_MM = 1.5
FINE_PIXEL_MM = 0.4
SIZE_MULTIPLE = 16  # both networks halve their input four times
_NEIGHBOUR_MM = 1.4
_MARGIN_MM = 6.0


def coarse_input(image: Volume) -> Volume:
    return regrid(image, image.grid.respaced(COARSE_VOXEL_MM))


def coarse_probabilities(image: Volume, network: Callable[[Floats], Floats]) -> list[Volume]:
    """A probability map for each :class:`Tissue`, without islands away from the bones."""
    small = coarse_input(image)
    padded = np.pad(small.array, [(0, -size % SIZE_MULTIPLE) for size in small.array.shape])
    width, depth, height = small.array.shape
    logits = network(padded[None, None])[0, :, :width, :depth, :height]
    probabilities = special.softmax(logits, axis=0) * with_signal(small, small.grid)
    for bone in BONES:
        cartilage = CARTILAGE_OF[bone]
        piece = largest_piece(probabilities[bone] + probabilities[cartilage] > 0.5)
        probabilities[[bone, cartilage]] *= ndimage.maximum_filter(piece, 7)
    return [small.with_array(probabilities[tissue]) for tissue in Tissue]


@dataclass(frozen=True)
class Slices:
    """The scan's own slices round the knee, at ``FINE_PIXEL_MM``, with the slice axis first."""

    grid: Grid
    axis: int
    images: Floats  # (slices, height, width)
    priors: Array  # (slices, tissues, height / 2, width / 2), 0 to 255

    def with_neighbours(self, index: int, rows: slice = slice(None), columns: slice = slice(None)) -> Floats:
        """(3, height, width): the slice between those before and after it."""
        step = max(round(_NEIGHBOUR_MM / self.grid.spacing[self.axis]), 1)
        return self.images[np.clip([index - step, index, index + step], 0, len(self.images) - 1), rows, columns]


def fine_input(image: Volume, probabilities: list[Volume]) -> Slices:
    found = np.sum([probability.array for probability in probabilities], axis=0) > 0.5
    if not found.any():
        raise InputError("no knee was found in the image; give a knee MRI")
    extent = probabilities[0].grid.cropped(bounding_box(found)).corners
    native = image.grid.cropped(image.grid.box_around(extent, _MARGIN_MM))
    axis = image.grid.slice_axis
    in_plane = np.arange(3) != axis
    grid = native.respaced(np.where(in_plane, FINE_PIXEL_MM, image.spacing))
    shape = np.add(grid.shape, in_plane * (np.negative(grid.shape) % SIZE_MULTIPLE))
    grid = Grid(tuple(shape.tolist()), grid.affine)
    halving = affine_from(np.diag(1 + in_plane), 0.5 * in_plane)
    half = Grid(tuple((shape // (1 + in_plane)).tolist()), grid.affine @ halving)
    priors = np.empty((half.shape[axis], len(probabilities), *np.delete(half.shape, axis)), np.uint8)

    def fill(number: int) -> None:
        scaled = probabilities[number].with_array(probabilities[number].array * np.float32(255.9))
        priors[:, number] = np.moveaxis(regrid(scaled, half).array, axis, 0)

    in_threads(fill, range(len(probabilities)))
    return Slices(grid, axis, np.ascontiguousarray(np.moveaxis(regrid(image, grid).array, axis, 0)), priors)
