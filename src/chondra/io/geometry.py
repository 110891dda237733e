"""Headers that lie about orientation or voxel size."""

import numpy as np

from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.io.options import Geometry
from chondra.volume import Grid, affine_from

_LETTERS = "LPSRAI"  # the ends of the three patient axes
_VOXEL_RANGE_MM = (0.02, 15.0)
_WIDEST_KNEE_FIELD_MM = 300.0


def orientation_code(affine: Floats) -> str:
    """Where each axis points.

    >>> orientation_code(np.diag([1.0, -1, 1, 1]))
    'LAS'
    """
    axes = np.vstack([affine[:3, :3], -affine[:3, :3]])
    return "".join(_LETTERS[n] for n in axes.argmax(axis=0))


def corrected(grid: Grid, options: Geometry) -> Floats:
    """The grid's affine with the user's overrides. One that no knee scan could have is refused."""
    if not np.isfinite(grid.affine).all() or abs(np.linalg.det(grid.affine)) < 1e-3 * grid.spacing.prod() + 1e-15:
        raise InputError("its header has no usable geometry; export it again")
    directions, spacing = grid.affine[:3, :3] / grid.spacing, grid.spacing
    if code := options.get("orientation"):
        ends = [_LETTERS.find(letter) for letter in code.upper()]
        if min(ends) < 0 or sorted(end % 3 for end in ends) != [0, 1, 2]:
            raise InputError(f"{code} is not an orientation; give one letter of LR, PA and SI for each axis, as in PIL")
        directions = np.vstack([np.eye(3), -np.eye(3)])[ends].T
    if (given := options.get("spacing")) is not None:
        spacing = np.array(given, float)
    elif np.allclose(spacing, 1) and np.median(grid.shape) > _WIDEST_KNEE_FIELD_MM:
        raise InputError("its header seems to lack the voxel size; give it in millimetres with --spacing I,J,K")
    if spacing.shape != (3,) or not ((spacing >= _VOXEL_RANGE_MM[0]) & (spacing <= _VOXEL_RANGE_MM[1])).all():
        size = " x ".join(f"{step:.3g}" for step in spacing.ravel())
        raise InputError(f"voxels of {size} mm are not those of a knee scan; give the size with --spacing I,J,K")
    return affine_from(directions * spacing, grid.affine[:3, 3])
