"""The built-in model on real scans: python benchmarks/network_real.py [PART...]

Knees that it trained on are scored by models that left them out. Those repeat the last stage of training, so they
need the work folder of tools/build_network.py as results/train. Set MODEL to score another model on every knee.
"""

import os
from functools import cache

import numpy as np
import pandas as pd
from common import DATA, MODEL, OPEN_SHARE, PLATES, RESULTS, dice, main, mean_dice, overlays
from PIL import Image
from real_knees import MULTI_ECHO, T1_LIKE
from scipy import ndimage

import chondra
from chondra.anatomy.register import matched
from chondra.io.pictures import read_picture
from chondra.morphometry.locate import located_knees
from chondra.sampling.trilinear import resample
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import bounding_box

FOLDS = 2
FATSAT = DATA / "fatsat_knee"


@cache
def left_out(fold):
    """A model that has seen neither multi-echo knee ``fold`` nor every second T1-like knee from ``fold`` on."""
    if "MODEL" in os.environ:
        return MODEL
    path = RESULTS / "train" / f"fold-{fold}.zip"
    if not path.exists():
        from build_network import Build

        start, others = chondra.load_model(path.with_name("simulated-only.zip")), slice(1 - fold, None, FOLDS)
        build = Build(path.parent)
        build.with_real_scans(start, MULTI_ECHO[others], T1_LIKE[others], path.stem).save(path)
    return chondra.load_model(path)


def plates(labels):
    """Each plate's mean thickness in mm and denuded area in percent."""
    row = chondra.measure(labels).iloc[0]
    return pd.DataFrame({name: [row[f"{p}_{name}"] for p in PLATES] for name in ("ThCtAB_aMe", "dABp")}, PLATES)


def report_differences(name, other, first):
    thickness, denuded = (other - first).to_numpy(float).T
    print(f"{name:28}", " ".join(f"{value:+.2f}" for value in thickness), end=" mm; ")
    print(f"mean {np.abs(thickness).mean():.2f}, worst {np.abs(thickness).max():.2f};", end=" ")
    print(f"denuded {np.abs(denuded).max():.1f} points")


def against_first(name, scans, model):
    """Reports each scan of one knee against the first, and returns the first's plates."""
    labels = {key: model.segment(scan) for key, scan in scans.items()}
    (_, first), *others = ((key, plates(found)) for key, found in labels.items())
    print(f"{name:28}", " ".join(f"{value:5.2f}" for value in first["ThCtAB_aMe"]), "mm")
    for key, other in others:
        report_differences(f"  {key}", other, first)
    overlays([(scans[key], labels[key]) for key in (min(scans), max(scans))], f"agreement-{name}")
    return first


def agreement():
    print(" " * 28, " ".join(f"{plate:>5}" for plate in PLATES))
    for fold, folder in enumerate(MULTI_ECHO):
        against_first(folder.name, chondra.read_echoes(folder), left_out(fold))
    locks = {ms: chondra.read_scan(DATA / "t1rho" / f"lock-{ms:02d}ms.nii.gz") for ms in (1, 10, 30, 60)}
    t1rho = against_first("t1rho", locks, MODEL)
    dess = against_first("dess_dicom", chondra.read_echoes(DATA / "dess_dicom"), MODEL)
    report_differences("t1rho against dess_dicom", t1rho, dess)
    denuded = chondra.measure(MODEL.segment(chondra.read_scan(DATA / "dess_dicom"))).iloc[0].filter(like="_dABp")
    print(f"the most denuded region of dess_dicom: {denuded.astype(float).idxmax()}, {denuded.max():.1f}%")


def overlap():
    rows = []
    for view, references in (("sag", ("second-labels", "labels")), ("axi", ("labels",))):
        scan = chondra.read_scan(FATSAT / f"image-{view}.nii.gz")
        labels = MODEL.segment(scan)
        for name in references:
            reference = chondra.read_labels(FATSAT / f"{name}-{view}.nii.gz")
            print(name, view, mean_dice([dice(labels, reference)]))
        rows.append((scan, labels, reference))
    for name in ("dess_dicom", "t1rho/lock-01ms.nii.gz", "pd_fs_dicom"):
        scan = chondra.read_scan(DATA / name)
        rows.append((scan, MODEL.segment(scan)))
    overlays(rows, "network-real")
    (dess,), (t1rho,) = located_knees(rows[2][1]), located_knees(rows[3][1])
    matrices = matched(t1rho.bones, dess.bones).matrices
    for bone, cartilage in CARTILAGE_OF.items():
        matrix = matrices[bone]
        for tissue in (bone, cartilage):
            mask = dess.labels.mask(tissue)
            moved = resample(mask.with_array(mask.array.view(np.uint8)), t1rho.labels.grid, matrix).array > 0.5
            own = t1rho.labels.array == tissue
            print(f"DESS against T1rho, {tissue.key}: {2 * (moved & own).sum() / (moved.sum() + own.sum()):.3f}")


def t1_bones():
    rows = []
    for number, path in enumerate(T1_LIKE):
        scan, truth = chondra.read_scan(path), chondra.read_labels(path.with_name(path.name.replace("image", "labels")))
        rows.append((scan, left_out(number % FOLDS).segment(scan), truth))
    print(mean_dice([dice(labels, truth) for _, labels, truth in rows]))
    overlays(rows, "network-t1")


def single_slices():
    """Pooled over the slices: as they are, and cropped to 12 mm round the joint and padded with black."""
    for cropped in (False, True):
        rows = []
        for path in sorted((DATA / "oai_dess_slices").glob("image-*.png")):
            scan = read_picture(path, 0.384)
            truth = np.asarray(Image.open(path.with_name(path.name.replace("image", "labels")))).T[:, :, None]
            if cropped:
                box, kept = bounding_box(truth, 12 / 0.384), np.zeros_like(scan.array)
                kept[box] = scan.array[box]
                scan = scan.with_array(kept)
            rows.append((MODEL.segment(scan).array, truth))
        found, truth = (chondra.LabelMap(np.concatenate(parts, 2), np.eye(4)) for parts in zip(*rows, strict=True))
        print("cropped" if cropped else "whole", mean_dice([dice(found, truth)]))


def fluid_level(scan, cartilage):
    return np.quantile(scan.array[bounding_box(cartilage)], 0.998)


def painted(scan, where, level):
    share = ndimage.gaussian_filter(where.astype(np.float32), 0.3 / scan.spacing)
    return scan.with_array(scan.array * (1 - share) + level * share)


def painted_defects():
    """Balls of the model's own cartilage are given the brightness of the scan's fluid."""
    for name in ("fatsat_knee/image-sag.nii.gz", "dess_dicom"):
        scan, shares = chondra.read_scan(DATA / name).upright(), []
        cartilage = np.isin(MODEL.segment(scan).array, list(CARTILAGE_OF.values()))
        voxels = np.argwhere(cartilage)
        for seed in range(5):
            centres = np.random.default_rng(seed).choice(voxels, 6)
            away = np.linalg.norm((voxels - centres[:, None]) * scan.spacing, axis=2)
            wet = np.zeros_like(cartilage)
            wet[tuple(voxels[away.min(axis=0) < 4].T)] = True
            found = MODEL.segment(painted(scan, wet, fluid_level(scan, cartilage))).array[cartilage]
            shares += [np.isin(found[one < 2.8], list(CARTILAGE_OF.values())).mean() for one in away]
        print(f"{name}: {(np.array(shares) < OPEN_SHARE).sum()} of {len(shares)} defects of 8 mm are left open")


def painted_plates():
    """The model's own tibial plate on one side is given the brightness of fluid, or of marrow."""
    for name in ("fatsat_knee/image-sag.nii.gz", "dess_dicom", "pd_fs_dicom"):
        scan = chondra.read_scan(DATA / name).upright()
        labels = MODEL.segment(scan).array
        tibial = labels == Tissue.TIBIAL_CARTILAGE
        first_side = np.arange(len(tibial))[:, None, None] < np.argwhere(tibial)[:, 0].mean()
        levels = {"fluid": fluid_level(scan, tibial), "marrow": np.median(scan.array[labels == Tissue.TIBIA])}
        for filling, level in levels.items():
            gone = []
            for side in (first_side, ~first_side):
                found = MODEL.segment(painted(scan, tibial & side, level)).array == Tissue.TIBIAL_CARTILAGE
                gone.append(1 - (found & side).sum() / (tibial & side).sum())
            print(f"{name}, as {filling}: {gone[0]:.0%} and {gone[1]:.0%} of each plate's volume is gone")


if __name__ == "__main__":
    main(agreement, overlap, t1_bones, single_slices, painted_defects, painted_plates)
