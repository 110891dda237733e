"""A smooth map of space, fixed by paired landmarks."""

import numpy as np
from scipy.spatial.distance import cdist

from chondra.arrays import Floats
from chondra.compiled import compiled
from chondra.sampling.separable import regrid
from chondra.sampling.trilinear import interpolate
from chondra.volume import Grid, Volume

_SOFTENING_MM = 5.0
_NODE_SPACING_MM = 5.0


def shepard_weights(points: Floats, landmarks: Floats) -> Floats:
    """(points, landmarks) inverse-distance weights; each row sums to one."""
    weights = 1 / (cdist(points, landmarks, "sqeuclidean").astype(np.float32) + np.float32(_SOFTENING_MM**2))
    weights *= weights * weights
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def warp_points(points: Floats, source: Floats, target: Floats) -> Floats:
    """Move (n, 3) points as ``source`` moves to ``target``: an affine map plus Shepard's interpolation."""
    design = np.column_stack([source, np.ones(len(source))])
    affine = np.linalg.lstsq(design, target)[0]
    return np.asarray(points @ affine[:3] + affine[3] + shepard_weights(points, source) @ (target - design @ affine))


@compiled
def _pull(array: Floats, x: Floats, y: Floats, z: Floats) -> Floats:
    values = np.empty_like(x)
    for n in range(len(x)):
        values[n] = interpolate(array, x[n], y[n], z[n])
    return values


def warp_volumes(volumes: list[Volume], source: Floats, target: Floats, grid: Grid) -> list[Volume]:
    """``volumes``, which share a grid and have landmarks ``source``, deformed to have ``target`` on ``grid``."""
    nodes = Grid.spanning(grid.corners[0], grid.corners[-1] + _NODE_SPACING_MM / 2, _NODE_SPACING_MM)
    indices = volumes[0].grid.indices(warp_points(nodes.points().reshape(-1, 3), target, source))
    x, y, z = (regrid(Volume(axis.reshape(nodes.shape), nodes.affine), grid).array.ravel() for axis in indices.T)
    return [Volume(_pull(volume.array, x, y, z).reshape(grid.shape), grid.affine) for volume in volumes]
