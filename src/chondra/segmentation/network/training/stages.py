"""Training the coarse network, then the fine one on its results."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from chondra.arrays import Floats
from chondra.segmentation.network.training.examples import CoarseExample, FineExample
from chondra.segmentation.network.training.optimise import Schedule, optimise
from chondra.segmentation.network.training.unet import UNet
from chondra.tissues import Tissue
from chondra.volume import LabelMap, Volume, affine_from

# The labelled scan of that number.
Source = Callable[[int], tuple[Volume, LabelMap]]


def stretched(scan: Volume, labels: LabelMap, rng: np.random.Generator) -> tuple[Volume, LabelMap]:
    """With a slightly different voxel size, so that a few knees stand for many."""
    affine = scan.affine @ affine_from(np.diag(np.exp(rng.normal(0, 0.05, 3))))
    return Volume(scan.array, affine), LabelMap(labels.array, affine)


def train_coarse(
    network: UNet, source: Source, schedule: Schedule, tissues: list[Tissue], checkpoints: Path, seed: int
) -> None:
    def example(number: int) -> CoarseExample:
        return CoarseExample.of(*source(number), np.random.default_rng([seed, number]))

    optimise(network, example, schedule, tissues, checkpoints / "coarse.npz", seed)


def train_fine(
    network: UNet,
    coarse: UNet,
    source: Source,
    schedule: Schedule,
    tissues: list[Tissue],
    checkpoints: Path,
    seed: int,
    bare: float = 0.0,
) -> None:
    @torch.no_grad()
    def logits(image: Floats) -> Floats:
        tensor = torch.from_numpy(image).to(coarse.stem.weight.device, memory_format=torch.channels_last_3d)
        return np.asarray(coarse(tensor).contiguous().cpu().numpy())

    def example(number: int) -> FineExample:
        return FineExample.of(*source(number), logits, np.random.default_rng([seed, number]), bare)

    optimise(network, example, schedule, tissues, checkpoints / "fine.npz", seed)
