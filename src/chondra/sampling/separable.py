"""Anti-aliased resampling between grids with parallel axes, as three matrix products."""

import numpy as np

from chondra.arrays import Array, Floats
from chondra.volume import Grid, Volume


def axis_weights(size: int, positions: Floats, width: float) -> Floats:
    """(positions, size) triangle filter of half-width ``width`` voxels; the edges are repeated."""
    offsets = np.clip(positions, 0, size - 1)[:, None] - np.arange(size)
    weights = np.maximum(1 - np.abs(offsets) / max(width, 1.0), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def along_axis(array: Array, weights: Floats, axis: int) -> Floats:
    """Multiply every line of ``array`` along ``axis`` by the matrix ``weights``."""
    before, size, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    product = weights @ array.reshape(int(np.prod(before)), size, -1) if after else array.reshape(-1, size) @ weights.T
    return np.asarray(product.reshape(*before, len(weights), *after))


def regrid(volume: Volume, grid: Grid) -> Volume:
    """``volume`` on ``grid``, whose axes must be parallel to its own."""
    to_source = np.linalg.inv(volume.affine) @ grid.affine
    steps = np.diag(to_source)[:3]
    weights = [
        axis_weights(size, to_source[axis, 3] + steps[axis] * np.arange(grid.shape[axis]), abs(steps[axis]))
        for axis, size in enumerate(volume.array.shape)
    ]
    used = [np.flatnonzero(matrix.any(axis=0)) for matrix in weights]
    box = tuple(slice(columns[0], columns[-1] + 1) for columns in used)
    array = np.ascontiguousarray(volume.array[box], np.float32)
    for axis in np.argsort(-np.abs(steps), kind="stable").tolist():  # shrink first, grow last
        matrix = weights[axis][:, box[axis]]
        if matrix.shape[0] != matrix.shape[1] or not np.allclose(matrix, np.eye(len(matrix)), atol=1e-4):
            array = along_axis(array, matrix, axis)
    return Volume(array, grid.affine)
