"""Rebuild the built-in model: python tools/build_network.py WORK_FOLDER

The run goes on from the checkpoints in WORK_FOLDER if it is interrupted.
"""

import sys
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from masks import CREDITS, DATA, cached_knee, dess_masks, subject

from chondra import read_labels, read_scan
from chondra.anatomy.shape_model import built_in_shapes
from chondra.segmentation.network.model import BUILT_IN_PATH, NetworkModel
from chondra.segmentation.network.training.optimise import Schedule
from chondra.segmentation.network.training.stages import stretched, train_coarse, train_fine
from chondra.segmentation.network.training.unet import coarse_network, fine_network
from chondra.segmentation.tidy import tidied
from chondra.simulation.disease import random_disease, random_spots, rescaled_cartilage
from chondra.simulation.phantom import build_phantom
from chondra.simulation.posture import flexed
from chondra.simulation.variety import varied_phantom, varied_scan
from chondra.tissues import BONES, Tissue

SEED = 2010
COARSE = Schedule(steps=9000, batch=4, rate=0.01, pool=700, first_pool=40, renewal_steps=5)
FINE = Schedule(steps=17000, batch=16, rate=0.01, pool=200, first_pool=20, renewal_steps=25)
COARSE_MIXED = Schedule(steps=600, batch=4, rate=0.003, pool=700, first_pool=36, renewal_steps=5)
FINE_MIXED = Schedule(steps=2000, batch=16, rate=0.002, pool=200, first_pool=36, renewal_steps=30)
THICK = Schedule(steps=14000, batch=16, rate=0.005, pool=200, first_pool=30, renewal_steps=25)
THIN = Schedule(steps=5000, batch=16, rate=0.005, pool=200, first_pool=24, renewal_steps=45)
THICK_SEQUENCES = {"pd-fs": 0.8, "dess": 0.12, "spgr": 0.08}
THIN_SEQUENCES = {"dess": 0.55, "spgr": 0.15, "pd-fs": 0.3}
SPECIAL_SHARE = 0.8
COARSE_SCANS, FINE_SCANS = ((0.9, 1.2), (130, 190)), ((0.36, 0.7), (105, 140))  # ranges of pixel and field, in mm
SCANS_PER_PHANTOM = 4
TISSUES = list(Tissue)
REAL_SCANS = sorted((DATA / "t1_bones").glob("image-*"))
MASKS = dess_masks(held_out=False)


@lru_cache(2)
def phantom(work, number):
    rng = np.random.default_rng([SEED, number])
    knee = cached_knee(MASKS[rng.integers(len(MASKS))], work / "knees")
    return varied_phantom(built_in_shapes().varied(knee, 0.6, rng), rng)


def simulated(work, first, pixel_mm, field_mm, number, **kind):
    rng = np.random.default_rng([SEED, first, number])
    return varied_scan(phantom(work, first + number // SCANS_PER_PHANTOM), pixel_mm, field_mm, rng, **kind)


def from_simulation(work):
    torch.manual_seed(SEED)
    coarse, fine = coarse_network(), fine_network()
    train_coarse(coarse, partial(simulated, work, 0, *COARSE_SCANS), COARSE, TISSUES, work, SEED)
    train_fine(fine, coarse, partial(simulated, work, 10**6, *FINE_SCANS), FINE, TISSUES, work, SEED)
    return NetworkModel(coarse.to_onnx(), fine.to_onnx(), tuple(TISSUES), {})


def pitted(work, number):
    """With the usual film of fluid, which thin slices resolve: a network that has seen few counts it as cartilage."""
    rng = np.random.default_rng([SEED, 4 * 10**6, number])
    knee = cached_knee(MASKS[rng.integers(len(MASKS))], work / "knees")
    knee = flexed(rescaled_cartilage(knee, rng.uniform(0.6, 1.35)), rng.triangular(-6, 3, 28))
    defects = random_spots(knee, rng.integers(8, 30), (2.5, 6.5), (1, np.inf), rng)
    disease = replace(random_disease(knee, rng.uniform(0, 0.8), rng), defects=defects)
    return varied_scan(build_phantom(knee, disease, rng), *FINE_SCANS, rng, shares=THIN_SEQUENCES)


def specialised(start, source, schedule, bare, checkpoints):
    """A fine network for one kind of scan: only one that knows the contrast tells a defect from cartilage."""
    coarse, fine = coarse_network().load_onnx(start.coarse), fine_network().load_onnx(start.fine)
    train_fine(fine, coarse, source, schedule, TISSUES, checkpoints, SEED, bare)
    # Taken all the way, it punches holes in real healthy cartilage.
    before = fine_network().load_onnx(start.fine).state_dict()
    fine.cpu().load_state_dict({k: before[k].lerp(after, SPECIAL_SHARE) for k, after in fine.state_dict().items()})
    return fine.to_onnx()


def real_knee(path, model):
    """The scan with its drawn bones, and model-labelled cartilage and menisci round them."""
    scan, drawn = read_scan(path), tidied(read_labels(path.with_name(path.name.replace("image-", "labels-"))))
    guessed = model.segment(scan).array
    return scan, drawn.with_array(np.where(drawn.array > 0, drawn.array, guessed * ~np.isin(guessed, BONES)))


def with_real_scans(start, paths, work, checkpoints):
    """Go on from ``start``, with a real scan as every third example."""
    knees = [real_knee(path, start) for path in paths]

    def mixed(first, ranges, number):
        if number % 3:
            return simulated(work, first, *ranges, number)
        return stretched(*knees[number // 3 % len(knees)], np.random.default_rng([SEED, first, number]))

    coarse, fine = coarse_network().load_onnx(start.coarse), fine_network().load_onnx(start.fine)
    train_coarse(coarse, partial(mixed, 2 * 10**6, COARSE_SCANS), COARSE_MIXED, TISSUES, checkpoints, SEED)
    train_fine(fine, coarse, partial(mixed, 3 * 10**6, FINE_SCANS), FINE_MIXED, TISSUES, checkpoints, SEED)
    # The real scans all have bright fat, and a fine network that has seen them is worse where it is suppressed.
    return replace(start, coarse=coarse.to_onnx(), specialists={"bright_fat": fine.to_onnx()})


def main(work):
    general = from_simulation(work)
    model = with_real_scans(general, REAL_SCANS, work, work / "mixed")
    thick_scans = partial(simulated, work, 4 * 10**6, *FINE_SCANS, shares=THICK_SEQUENCES, thin=False)
    thick = specialised(general, thick_scans, THICK, 0.5, work / "thick_slices")
    thin = specialised(general, partial(pitted, work), THIN, 1.2, work / "thin_slices")
    model = replace(model, fine=thick, specialists=model.specialists | {"thin_slices": thin})
    schedules = {"coarse": COARSE, "fine": FINE, "coarse_mixed": COARSE_MIXED, "fine_mixed": FINE_MIXED}
    schedules |= {"thick_slices": THICK, "thin_slices": THIN}
    provenance = {
        "trained_on": f"simulated scans, then also {len(REAL_SCANS)} real T1-like scans",
        "subjects": len({subject(path) for path in MASKS}) + len(REAL_SCANS),
        "sources": CREDITS | {"t1_bones": "GitHub Alex8211101/Knee_segmentation; no licence stated"},
        "seed": SEED,
        "schedules": {name: asdict(schedule) for name, schedule in schedules.items()},
    }
    replace(model, provenance=provenance).save(BUILT_IN_PATH)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
