"""Rebuild the built-in model from simulated scans alone: python tools/build_network.py WORK_FOLDER

The run goes on from the checkpoints in WORK_FOLDER if it is interrupted.
"""

import sys
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from masks import CREDITS, cached_knee, dess_masks, subject

from chondra.anatomy.shape_model import built_in_shapes
from chondra.segmentation.network.model import BUILT_IN_PATH, NetworkModel
from chondra.segmentation.network.training.optimise import Schedule
from chondra.segmentation.network.training.stages import train_coarse, train_fine
from chondra.segmentation.network.training.unet import coarse_network, fine_network
from chondra.simulation.phantom import random_phantom
from chondra.simulation.variety import varied_scan
from chondra.tissues import Tissue

SEED = 2010
COARSE = Schedule(steps=9000, batch=4, rate=0.01, pool=700, first_pool=40, renewal_steps=5)
FINE = Schedule(steps=22000, batch=16, rate=0.01, pool=200, first_pool=20, renewal_steps=25)
SCANS_PER_PHANTOM = 4
MASKS = dess_masks(held_out=False)


@lru_cache(2)
def phantom(work, number):
    rng = np.random.default_rng([SEED, number])
    knee = cached_knee(MASKS[rng.integers(len(MASKS))], work / "knees")
    return random_phantom(built_in_shapes().varied(knee, 0.6, rng), rng.uniform(0, 1.3), rng)


def simulated(work, first, pixel_mm, field_mm, number):
    rng = np.random.default_rng([SEED, first, number])
    return varied_scan(phantom(work, first + number // SCANS_PER_PHANTOM), pixel_mm, field_mm, rng)


def main(work):
    torch.manual_seed(SEED)
    coarse, fine, tissues = coarse_network(), fine_network(), list(Tissue)
    train_coarse(coarse, partial(simulated, work, 0, (0.9, 1.2), (130, 190)), COARSE, tissues, work, SEED)
    train_fine(fine, coarse, partial(simulated, work, 10**6, (0.36, 0.7), (105, 140)), FINE, tissues, work, SEED)

    provenance = {
        "trained_on": "simulated scans only",
        "subjects": len({subject(path) for path in MASKS}),
        "sources": CREDITS,
        "seed": SEED,
        "schedules": {"coarse": asdict(COARSE), "fine": asdict(FINE)},
    }
    NetworkModel(coarse.to_onnx(), fine.to_onnx(), tuple(tissues), provenance).save(BUILT_IN_PATH)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
