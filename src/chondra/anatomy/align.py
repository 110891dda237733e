"""Iterative closest points (Besl and McKay 1992), with a distance map supplying the closest points."""

from typing import Literal

import numpy as np
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from chondra.arrays import Floats
from chondra.sampling.trilinear import gradient_directions, sample
from chondra.volume import Volume, affine_from, transform_points

Freedom = Literal["translation", "rigid", "similarity", "affine"]

MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
_PARAMETER_COUNT = {"translation": 3, "rigid": 6, "similarity": 7, "affine": 12}
_MISFIT_LIMIT_MM = 5.0
_LEVER_MM = 30.0  # parameters are the movement that they cause this far from the centre
_GENERATORS = (
    np.array(
        [
            [[0, 0, 0], [0, 0, -1], [0, 1, 0]],
            [[0, 0, 1], [0, 0, 0], [-1, 0, 0]],
            [[0, -1, 0], [1, 0, 0], [0, 0, 0]],
            [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
            [[1, 0, 0], [0, -1, 0], [0, 0, 0]],
            [[0.5, 0, 0], [0, 0.5, 0], [0, 0, -1]],
            [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
            [[0, 0, 1], [0, 0, 0], [1, 0, 0]],
            [[0, 0, 0], [0, 0, 1], [0, 1, 0]],
        ]
    )
    / _LEVER_MM
)
# Without a pull towards the start, a shape can shrink or flatten onto any patch of the surface.
_STIFFNESS = np.array([0, 0, 0, 0.002, 0.002, 0.002, 0.01, 0.04, 0.04, 0.04, 0.04, 0.04])


def fit_to_surface(points: Floats, distance: Volume, start: Floats, freedom: Freedom, rounds: int = 20) -> Floats:
    """The 4 x 4 matrix that lays (n, 3) ``points`` on the zero level of ``distance``.

    Points outside the map do not count, so a shaft may run out of the field of view.
    """
    count = _PARAMETER_COUNT[freedom]
    matrix, total = start, np.zeros(count)
    for done in range(rounds):
        moved = transform_points(matrix, points)
        moved = moved[distance.grid.contains(moved)]
        if len(moved) < 2 * count:
            break
        gaps, normals = sample(distance, moved), gradient_directions(distance, moved)
        centre = moved.mean(axis=0)
        outer = (normals[:, :, None] * (moved - centre)[:, None, :]).reshape(-1, 9)
        jacobian = np.hstack([normals, outer @ _GENERATORS.reshape(9, 9).T])[:, :count]
        tolerance = max(2 * float(np.median(np.abs(gaps))), 1.0)
        weighted = jacobian.T / (1 + (gaps / tolerance) ** 2) / len(moved)
        step = np.zeros(12)
        step[:count] = np.linalg.solve(
            weighted @ jacobian + np.diag(_STIFFNESS[:count] + 0.002),
            -weighted @ gaps - _STIFFNESS[:count] * total,
        )
        total += step[:count]
        linear = expm(np.tensordot(step[3:], _GENERATORS, 1))
        matrix = affine_from(linear, centre + step[:3] - linear @ centre) @ matrix
        if done and np.abs(step).max() < 0.03:
            break
    return matrix


def misfit(points: Floats, distance: Volume) -> float:
    """Mean capped distance from the surface, over the points in the field of view."""
    gaps = np.abs(sample(distance, points[distance.grid.contains(points)]))
    return float(np.minimum(gaps, _MISFIT_LIMIT_MM).mean()) if gaps.size else _MISFIT_LIMIT_MM


def rigid_between(source: Floats, target: Floats) -> Floats:
    """The least-squares rotation and shift between paired (n, 3) points."""
    source_centre, target_centre = source.mean(axis=0), target.mean(axis=0)
    rotation = Rotation.align_vectors(target - target_centre, source - source_centre)[0].as_matrix()
    return affine_from(rotation, target_centre - rotation @ source_centre)


def rotation_about(centre: Floats, degrees: Floats) -> Floats:
    """A rotation by the rotation vector ``degrees`` that leaves ``centre`` where it is."""
    rotation = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return affine_from(rotation, centre - rotation @ centre)


def translation(offset: Floats) -> Floats:
    return affine_from(np.eye(3), offset)


def size_of(matrix: Floats) -> float:
    """The factor by which an affine map changes lengths, on average."""
    return float(abs(np.linalg.det(matrix)) ** (1 / 3))
