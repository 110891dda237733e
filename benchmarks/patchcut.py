"""Accuracy of Lee 2010: python benchmarks/patchcut.py [PART...]"""

import tempfile
from dataclasses import replace

import pandas as pd
from common import (
    DATA,
    RESULTS,
    TRAINING_MASKS,
    dice,
    held_out_set,
    main,
    mean_dice,
    overlays,
    pairs,
    simulated_set,
    training_set,
)

import chondra


def trained(name, dataset, **options):
    path = RESULTS / f"patchcut-{name}.zip"
    if not path.exists():
        chondra.train(dataset, path, method="patchcut", **options)
    return chondra.load_model(path)


def real_bones():
    for options in ({"bones": "mincut"}, {"preset": "paper"}):
        with tempfile.TemporaryDirectory() as folder:
            scores = chondra.crossval(DATA / "t1_bones", folder, method="patchcut", **options)
        print(options, scores.groupby("tissue")["dice"].mean().round(3).to_dict())


def real_cartilage():
    fatsat = trained("pd-fs", simulated_set("training-pd-fs", "pd-fs", TRAINING_MASKS[:12], 2, slice_mm=4.5))
    dess = trained("dess", simulated_set("training-dess", "dess", TRAINING_MASKS[:8], 2, slice_mm=1.5))
    scan, truth = pairs(DATA / "fatsat_knee")[1]
    rows, other = [], chondra.read_scan(DATA / "dess_dicom")
    for bones in ("network", "mincut"):
        first, second = (replace(model, settings=replace(model.settings, bones=bones)) for model in (fatsat, dess))
        rows += [(scan, first.segment(scan), truth), (other, second.segment(other))]
        print(bones, mean_dice([dice(*rows[-2][1:])]))
    overlays(rows, "patchcut-real")


def ski10():
    tests, default = pairs(held_out_set("spgr")), trained("20", training_set(20))
    paper = trained("paper", training_set(20), preset="paper")
    variants = {
        "network bones": (default, {"bones": "network"}),
        "mincut bones": (default, {"bones": "mincut"}),
        "mincut bones, ten times the translations": (default, {"bones": "mincut", "kept_translations": 240}),
        "paper": (paper, {}),
    }
    for name, (model, changes) in variants.items():
        model = replace(model, settings=replace(model.settings, **changes))
        scores = pd.concat(chondra.compare(model.segment(scan), truth) for scan, truth in tests)
        print(
            f"{name}: SKI10 {scores['ski10_total'].mean():.1f}",
            scores.groupby("tissue")["dice"].mean().round(3).to_dict(),
            flush=True,
        )


if __name__ == "__main__":
    main(real_bones, real_cartilage, ski10)
