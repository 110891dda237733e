"""Rebuild the built-in two-click model from simulated scans: python tools/build_asm.py WORK_FOLDER"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from masks import CREDITS, cached_knee, dess_masks

from chondra.segmentation.asm.model import BUILT_IN_PATH
from chondra.segmentation.asm.settings import Variant
from chondra.segmentation.asm.slices import slices_of_volume
from chondra.segmentation.asm.training import fit_asm
from chondra.simulation.variety import varied_phantom, varied_scan
from chondra.tissues import Tissue
from chondra.work import in_threads

SEED = 2014
SCANS_PER_MASK = 3
STEPS = 40_000


def slices_by_contrast(work):
    """Knees in which marrow is darker than cartilage (fat suppressed), and the others."""

    def scanned(number):
        rng = np.random.default_rng([SEED, number])
        phantom = varied_phantom(cached_knee(masks[number], work / "knees"), rng, worst=0.4, most_pits=0)
        found = []
        for _ in range(SCANS_PER_MASK):
            scan, labels = varied_scan(phantom, (0.36, 0.65), (105, 125), rng, "sagittal")
            marrow, cartilage = (scan.array[labels.array == t].mean() for t in (Tissue.FEMUR, Tissue.FEMORAL_CARTILAGE))
            found.append((marrow < 0.8 * cartilage, slices_of_volume(scan, labels)))
        return found

    masks = dess_masks(held_out=False)
    scans = [scan for found in in_threads(scanned, range(len(masks)), "Simulating") for scan in found]
    return [[slices for dark, slices in scans if dark == kind and slices] for kind in (True, False)]


def main(work):
    model = fit_asm(slices_by_contrast(work), "default", Variant(), SEED, STEPS)
    provenance = model.provenance | {"trained_on": "simulated scans only", "sources": CREDITS}
    replace(model, provenance=provenance).save(BUILT_IN_PATH)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
