"""What training minimises: cross-entropy plus soft Dice, on a sample of a batch's cells.

A cell is the 2 x 2 (x 2) voxels that one feature vector of the network labels.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from chondra.arrays import Array
from chondra.segmentation.network.training.examples import IGNORED
from chondra.tissues import CLASS_COUNT

_FLAT_SHARE = 1 / 8  # of the cells away from any edge, which are most of a batch and teach the least
_DICE_WEIGHT = 0.3  # more makes thin and doubtful structures too thick
_DICE_SMOOTHING = 1e-3  # of the batch's voxels


@dataclass(frozen=True)
class Cells:
    numbers: Tensor  # (cells,)
    labels: Tensor  # (voxels of a cell x cells,)
    weights: Tensor  # the same shape: how many voxels each stands for


def sampled_cells(labels: Array, device: torch.device, rng: np.random.Generator) -> Cells:
    """Of (batch, ...) labels: every cell at or beside an edge between tissues, and a share of the others."""
    axes = range(1, labels.ndim)
    corners = np.ndindex(*[2] * len(axes))
    voxels = np.stack([labels[(slice(None), *(slice(first, None, 2) for first in corner))] for corner in corners])
    near_edge = (voxels != voxels[0]).any(axis=0)
    for axis in axes:
        near_edge |= voxels[0] != np.roll(voxels[0], 1, axis)
    for axis in axes if labels.ndim == 3 else ():  # a coarse cell is wide enough alone
        near_edge |= np.roll(near_edge, 1, axis) | np.roll(near_edge, -1, axis)
    numbers = np.flatnonzero(near_edge | (rng.random(near_edge.shape, np.float32) < _FLAT_SHARE))
    chosen = voxels.reshape(len(voxels), -1)[:, numbers]
    weights = np.where(near_edge.ravel()[numbers], 1, 1 / _FLAT_SHARE).astype(np.float32) * (chosen != IGNORED)
    arrays = numbers, (chosen % IGNORED).astype(np.int64).ravel(), weights.ravel() / np.float32(labels.size)
    return Cells(*(torch.from_numpy(array).to(device) for array in arrays))


def loss(logits: Tensor, cells: Cells, labelled: list[int]) -> Tensor:
    """``logits`` are (classes, voxels). A tissue that the data never label may lie anywhere in the background."""
    probabilities = logits.softmax(dim=0)
    if len(labelled) < CLASS_COUNT:
        merged = torch.tensor([n if n in labelled else 0 for n in range(CLASS_COUNT)], device=logits.device)
        probabilities = torch.zeros_like(probabilities).index_add(0, merged, probabilities)
    hits = probabilities.gather(0, cells.labels[None])[0]
    cross_entropy = -((hits + 1e-6).log() * cells.weights).sum()

    zeros = torch.zeros(CLASS_COUNT, device=logits.device)
    overlap = zeros.scatter_add(0, cells.labels, hits * cells.weights)
    truth = zeros.scatter_add(0, cells.labels, cells.weights)
    found = probabilities @ cells.weights
    dice = (2 * overlap + _DICE_SMOOTHING) / (found + truth + _DICE_SMOOTHING)
    return 2 * cross_entropy + _DICE_WEIGHT * (1 - dice[labelled[1:]].mean())
