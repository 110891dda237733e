"""Fine-tuning the built-in model on a user's labelled knees."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from chondra.errors import InputError
from chondra.io.datasets import Case
from chondra.segmentation.cases import read_labelled
from chondra.segmentation.network.model import NetworkModel, built_in_model
from chondra.segmentation.network.runtime import Network
from chondra.segmentation.network.training.augment import stretched
from chondra.segmentation.network.training.examples import IGNORED, CoarseExample, FineExample
from chondra.segmentation.network.training.optimise import Schedule, optimise
from chondra.segmentation.network.training.unet import UNet
from chondra.tissues import Tissue
from chondra.volume import Volume

_RATE = 0.003
_FINE_STEPS_PER_COARSE = 10
_FIRST_POOL = 16
_KNEES_IN_MEMORY = 8


def fine_tune(cases: list[Case], steps: int, checkpoints: Path, seed: int) -> NetworkModel:
    """``steps`` are the fine network's. A rerun on the same data and settings goes on from ``checkpoints``."""
    start = built_in_model()
    read = lru_cache(_KNEES_IN_MEMORY)(_scan_and_targets)
    fingerprint = hashlib.sha256(repr((steps, seed)).encode() + start.graphs["fine"].onnx)
    found: set[Tissue] = set()
    for case in cases:
        scan, targets = read(case)
        fingerprint.update(scan.array.tobytes("A") + targets.array.tobytes("A") + scan.affine.tobytes())
        found |= {tissue for tissue in Tissue if (targets.array == tissue.value).any()}
    if not found:
        raise InputError("every label map is empty; label at least one tissue", cases[0].labels.parent)
    tissues, folder = sorted(found), checkpoints / fingerprint.hexdigest()[:16]
    order = np.random.default_rng(seed).permutation(len(cases))
    first = min(len(cases), _FIRST_POOL)

    def knee(number: int, rng: np.random.Generator) -> tuple[Volume, Volume]:
        return stretched(*read(cases[order[number % len(cases)]]), rng)

    coarse = UNet.from_graph(start.graphs["coarse"])
    schedule = Schedule(max(steps // _FINE_STEPS_PER_COARSE, 1), 4, _RATE, 100, first, 4)
    optimise(
        coarse, lambda n, rng: CoarseExample.of(*knee(n, rng), rng), schedule, tissues, folder / "coarse.npz", seed
    )
    coarse_graph = coarse.to_graph()

    locator, fine = Network(coarse_graph.onnx, 1), UNet.from_graph(start.graphs["fine"])
    schedule = Schedule(steps, 16, _RATE, 30, first, 50)
    optimise(
        fine, lambda n, rng: FineExample.of(*knee(n, rng), locator, rng), schedule, tissues, folder / "fine.npz", seed
    )
    provenance = {"knees": len(cases), "steps": steps, "seed": seed, "fine_tuned_from": start.provenance}
    return NetworkModel(start.graphs | {"coarse": coarse_graph, "fine": fine.to_graph()}, tuple(tissues), provenance)


def _scan_and_targets(case: Case) -> tuple[Volume, Volume]:
    knee = read_labelled(case)
    targets = knee.labels.array if knee.ignored is None else np.where(knee.ignored.array, IGNORED, knee.labels.array)
    return knee.scan, Volume(targets, knee.labels.affine)
