"""The three methods on the same knees: python benchmarks/methods.py"""

import numpy as np
from asm import contoured
from common import DATA, TRAINING_MASKS, held_out_set, pairs, simulated_set, training_set
from patchcut import trained

import chondra

PLATES = ["cMF_ThCcAB_aMe", "cLF_ThCcAB_aMe"]


def compared(title, cases, patchcut):
    """Femoral cartilage, which all three draw: Dice on the slices that take two clicks, and thickness."""
    scores = {"network": [], "patchcut": [], "asm": []}
    for scan, truth in cases:
        scan, truth = scan.upright(), truth.upright()
        drawn = contoured(scan, truth, 1)[1][1].array
        slices, true = drawn.any(axis=(1, 2)), chondra.measure(truth)[PLATES].to_numpy()
        # Two clicks give no bone, so their cartilage is measured on the true one, in the true labels' other slices.
        clicked = np.where(slices[:, None, None] & np.isin(truth.array, (0, 2)), drawn, truth.array)
        results = (chondra.load_model().segment(scan), patchcut.segment(scan), truth.with_array(clicked))
        for rows, labels in zip(scores.values(), results, strict=True):
            found, wanted = labels.array[slices] == 2, truth.array[slices] == 2
            errors = chondra.measure(labels)[PLATES].to_numpy() - true
            rows.append(
                (2 * (found & wanted).sum() / (found.sum() + wanted.sum()), errors.mean(), np.abs(errors).mean())
            )
    for name, rows in scores.items():
        print(
            "{}, {}: Dice {:.2f}; thickness bias {:+.2f} mm, mean error {:.2f} mm".format(
                title, name, *np.nanmean(rows, 0)
            )
        )


if __name__ == "__main__":
    compared("simulated", pairs(held_out_set("spgr")), trained("20", training_set(20)))
    fatsat = simulated_set("training-pd-fs", "pd-fs", TRAINING_MASKS[:12], 2, slice_mm=4.5)
    compared("real", pairs(DATA / "fatsat_knee")[1:], trained("pd-fs", fatsat))
