"""Fine-tuning the built-in model on a user's labelled knees."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from chondra.errors import InputError
from chondra.io.datasets import Case
from chondra.segmentation.cases import read_case
from chondra.segmentation.intensity import normalised
from chondra.segmentation.network.model import NetworkModel, built_in_model
from chondra.segmentation.network.training.optimise import Schedule
from chondra.segmentation.network.training.stages import stretched, train_coarse, train_fine
from chondra.segmentation.network.training.unet import coarse_network, fine_network
from chondra.segmentation.survey import sight
from chondra.volume import LabelMap, Volume

_RATE = 0.003
_FINE_STEPS_PER_COARSE = 10


def fine_tune(cases: list[Case], steps: int, checkpoints: Path, seed: int) -> NetworkModel:
    """``steps`` are the fine network's. A rerun on the same data and settings goes on from ``checkpoints``."""
    start = built_in_model()
    fingerprint, found = hashlib.sha256(repr((steps, seed)).encode() + start.fine), set()
    for case in cases:
        scan, labels = read_case(case)
        fingerprint.update(scan.array.tobytes("A") + labels.array.tobytes("A") + scan.affine.tobytes())
        found |= set(labels.tissues())
    if not found:
        raise InputError(f"{cases[0].labels.parent}: every label map is empty; label at least one tissue")
    tissues, folder = sorted(found), checkpoints / fingerprint.hexdigest()[:16]
    read = lru_cache(8)(read_case)
    order = np.random.default_rng(seed).permutation(len(cases))

    def source(number: int) -> tuple[Volume, LabelMap]:
        return stretched(*read(cases[order[number % len(cases)]]), np.random.default_rng([seed, number]))

    nearest = start.fine_for(sight(normalised(read(cases[0])[0].upright()), start.locator()))
    coarse, fine = coarse_network().load_onnx(start.coarse), fine_network().load_onnx(nearest)
    first = min(len(cases), 16)
    coarse_steps = max(steps // _FINE_STEPS_PER_COARSE, 1)
    train_coarse(coarse, source, Schedule(coarse_steps, 4, _RATE, 100, first, 4), tissues, folder, seed)
    train_fine(fine, coarse, source, Schedule(steps, 16, _RATE, 30, first, 50), tissues, folder, seed)
    provenance = {"knees": len(cases), "steps": steps, "seed": seed, "fine_tuned_from": start.provenance}
    return NetworkModel(coarse.to_onnx(), fine.to_onnx(), tuple(tissues), provenance)
