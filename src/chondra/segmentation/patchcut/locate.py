"""Constrained branch-and-mincut: the mean bone at every translation (Lee 2010, section 3)."""

from dataclasses import dataclass

import numpy as np

from chondra.anatomy.align import size_of, translation
from chondra.arrays import Floats, Integers
from chondra.sampling.trilinear import resample, sample
from chondra.segmentation.patchcut.branch import BoneEnergy, branch_and_mincut, contrast_links
from chondra.segmentation.patchcut.mincut import voxel_graph
from chondra.volume import Box, Grid, Volume, bounding_box, transform_points

SEARCH_VOXEL_MM = 3.0
EVIDENCE_LIMIT = 4.0  # in log-odds
_REACH_MM = 9.0  # beyond this, the prior outweighs any evidence
_SMOOTHNESS_MM = 2.0
_POSES_APART = 1000  # in voxels: unlike poses bound each other badly, so sets are split by pose first


@dataclass(frozen=True)
class Placed:
    """The best mask, and the matrix that takes the mean shape's frame onto it."""

    mask: Volume
    matrix: Floats

    @property
    def size(self) -> float:
        return size_of(self.matrix)


def template(shape: Volume, pose: Floats) -> Volume:
    """The signed distance of ``shape`` after ``pose``, on a grid of search voxels that just holds it."""
    corners = transform_points(pose, shape.grid.cropped(bounding_box(shape.array < 0)).corners)
    low = np.floor((corners.min(axis=0) - _REACH_MM) / SEARCH_VOXEL_MM) * SEARCH_VOXEL_MM
    grid = Grid.spanning(low, corners.max(axis=0) + _REACH_MM, SEARCH_VOXEL_MM)
    distance = resample(shape, grid, np.linalg.inv(pose)).array
    return Volume(np.clip(distance, -_REACH_MM, _REACH_MM), grid.affine)


def candidates(evidence: Floats, templates: list[Volume], within: Box, keep: int | None) -> Integers:
    """(n, 4) rows of template number and corner voxel, for each voxel ``within`` as the template's origin.

    The constraint keeps only the ``keep`` whose own outline collects the most evidence.
    """
    from scipy import signal  # slow to load, and the default bones do not need it

    rows, scores = [], []
    origins = np.mgrid[within].reshape(3, -1).T
    for number, shape in enumerate(templates):
        inside = np.clip(0.5 - shape.array / SEARCH_VOXEL_MM, 0, 1)
        corners = origins + np.rint(shape.affine[:3, 3] / SEARCH_VOXEL_MM).astype(int)
        low = np.maximum(corners[0], 0)
        reached = evidence[tuple(map(slice, low, corners[-1] + inside.shape))]
        score = signal.fftconvolve(reached, inside[::-1, ::-1, ::-1])
        scores.append(score[tuple((corners - low + inside.shape - 1).T)])
        rows.append(np.column_stack([np.full(len(corners), number), corners]))
    return np.vstack(rows)[np.argsort(-np.concatenate(scores))[:keep]]


class Search:
    """The energy on the part of the image that any candidate reaches."""

    def __init__(self, image: Volume, evidence: Volume, templates: list[Volume], rows: Integers) -> None:
        self.templates = templates
        self.rows = rows
        ends = rows[:, 1:] + np.array([shape.array.shape for shape in templates])[rows[:, 0]]
        self.low = np.maximum(rows[:, 1:].min(axis=0), 0)
        high = np.minimum(ends.max(axis=0), evidence.array.shape)
        self.evidence = evidence.cropped(tuple(map(slice, self.low, high)))
        _, neighbours = voxel_graph(np.ones(self.evidence.array.shape, bool))
        intensities = sample(image, self.evidence.grid.points()).ravel()
        links = contrast_links(neighbours, intensities, evidence.spacing, _SMOOTHNESS_MM)
        self.energy = BoneEnergy(neighbours, links, self.evidence.array.ravel(), EVIDENCE_LIMIT / _REACH_MM)

    def prior(self, candidate: int) -> Floats:
        """The candidate's signed distance at each node."""
        shape = self.templates[self.rows[candidate, 0]].array
        corner = self.rows[candidate, 1:] - self.low
        distance = np.full(self.evidence.array.shape, _REACH_MM, np.float32)
        low = np.maximum(corner, 0)
        high = np.minimum(corner + shape.shape, distance.shape)
        distance[tuple(map(slice, low, high))] = shape[tuple(map(slice, low - corner, high - corner))]
        return distance.ravel()


def locate(
    image: Volume, evidence: Volume, shape: Volume, poses: list[Floats], within: Box, keep: int | None
) -> Placed:
    """The pose, translation and mask of least energy. ``evidence`` is log-odds on a grid of search voxels."""
    templates = [template(shape, pose) for pose in poses]
    rows = candidates(evidence.array, templates, within, keep)
    search = Search(image, evidence, templates, rows)
    best, inside = branch_and_mincut(search.energy, search.prior, rows * (_POSES_APART, 1, 1, 1))
    number, corner = rows[best, 0], rows[best, 1:]
    shift = transform_points(evidence.affine, corner) - templates[number].affine[:3, 3]
    outline = search.prior(best) < 0
    # Faint evidence places a small bone, but can leave little of it in the cut.
    mask = inside if inside.sum() > outline.sum() / 2 else outline
    return Placed(
        search.evidence.with_array(mask.reshape(search.evidence.array.shape)),
        translation(shift) @ poses[number],
    )
