"""Headers that lie about orientation or voxel size."""

import numpy as np

from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.io.options import AXIS_ENDS, ReadOptions
from chondra.volume import Grid, affine_from

_VOXEL_RANGE_MM = (0.02, 15.0)  # beyond this, the header is in other units
_WIDEST_KNEE_FIELD_MM = 300.0  # more voxels than this, of exactly 1 mm, mean that the size was never set


def orientation_code(affine: Floats) -> str:
    """Where each axis points.

    >>> orientation_code(np.diag([1.0, -1, 1, 1]))
    'LAS'
    """
    axes = np.vstack([affine[:3, :3], -affine[:3, :3]])
    return "".join(AXIS_ENDS[n] for n in axes.argmax(axis=0))


def corrected_affine(grid: Grid, options: ReadOptions) -> Floats:
    """The grid's affine with the user's overrides. One that no knee scan could have is refused."""
    directions = grid.affine[:3, :3] / grid.spacing
    if options.orientation is not None:
        ends = [AXIS_ENDS.index(letter) for letter in options.orientation]
        directions = np.vstack([np.eye(3), -np.eye(3)])[ends].T
    spacing = grid.spacing
    if options.spacing is not None:
        spacing = np.array(options.spacing)
    elif np.allclose(spacing, 1) and np.median(grid.shape) > _WIDEST_KNEE_FIELD_MM:
        raise InputError("its header seems to lack the voxel size; give it in millimetres with --spacing I,J,K")
    if not ((spacing >= _VOXEL_RANGE_MM[0]) & (spacing <= _VOXEL_RANGE_MM[1])).all():
        size = " x ".join(f"{step:.3g}" for step in spacing)
        raise InputError(f"voxels of {size} mm are not those of a knee scan; give the size with --spacing I,J,K")
    return affine_from(directions * spacing, grid.affine[:3, 3])
