"""Accuracy of the built-in model: python benchmarks/network.py [PART...]

Set MODEL to the path of another network to score that instead.
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    DATA,
    HELD_OUT_MASKS,
    RESULTS,
    TRAINING_MASKS,
    dice,
    held_out_set,
    knee,
    main,
    mean_dice,
    overlays,
    pairs,
)
from scipy import ndimage

import chondra
from chondra.anatomy.register import registered
from chondra.morphometry.locate import located_knees
from chondra.sampling.trilinear import resample, sample
from chondra.simulation.disease import Disease, random_spots, rescaled_cartilage
from chondra.simulation.phantom import build_phantom, random_phantom
from chondra.simulation.posture import flexed
from chondra.simulation.scanner import random_placement, scan_phantom
from chondra.simulation.sequences import SEQUENCES, material_signals
from chondra.tissues import CARTILAGE_OF
from chondra.volume import bounding_box, transform_points

MODEL = chondra.load_model(os.environ.get("MODEL"))
THICKNESS = [f"{plate}_ThCtAB_aMe" for plate in ("MT", "LT", "cMF", "cLF")]


def real():
    rows = []
    for view, references in (("sag", ("second-labels", "labels")), ("axi", ("labels",))):
        scan = chondra.read_scan(DATA / "fatsat_knee" / f"image-{view}.nii.gz")
        labels = MODEL.segment(scan)
        for name in references:
            reference = chondra.read_labels(DATA / "fatsat_knee" / f"{name}-{view}.nii.gz")
            print(name, view, mean_dice([dice(labels, reference)]))
        rows.append((scan, labels, reference))
    for name in ("dess_dicom", "t1rho/lock-01ms.nii.gz", "multi_echo_dicom"):
        scan = chondra.read_scan(DATA / name)
        rows.append((scan, MODEL.segment(scan)))
    overlays(rows, "network-real")
    (dess,), (t1rho,) = located_knees(rows[2][1]), located_knees(rows[3][1])
    for bone, cartilage in CARTILAGE_OF.items():
        matrix, _ = registered(bone, (t1rho.distances[bone], t1rho.pose), (dess.distances[bone], dess.pose))
        for tissue in (bone, cartilage):
            mask = dess.labels.mask(tissue)
            moved = resample(mask.with_array(mask.array.view(np.uint8)), t1rho.labels.grid, matrix).array > 0.5
            own = t1rho.labels.array == tissue
            print(f"DESS against T1rho, {tissue.key}: {2 * (moved & own).sum() / (moved.sum() + own.sum()):.3f}")


def t1_crossvalidated():
    """Repeats the last stage of training twice, on half of the real scans each. Needs results/train."""
    import build_network as build

    work, cases = RESULTS / "train", pairs(DATA / "t1_bones")
    start, rows = build.from_simulation(work), []
    print("simulated scans alone:", mean_dice([dice(start.segment(scan), truth) for scan, truth in cases]))
    for fold in range(2):
        model = build.with_real_scans(start, build.REAL_SCANS[1 - fold :: 2], work, work / f"fold-{fold}")
        rows += [(scan, model.segment(scan), truth) for scan, truth in cases[fold::2]]
    print("two-fold:", mean_dice([dice(labels, truth) for _, labels, truth in rows]))
    overlays(rows, "network-t1")


def simulated():
    print(mean_dice([dice(MODEL.segment(scan), truth) for scan, truth in pairs(held_out_set())]))


def scanned(phantom, rng, sequence=SEQUENCES["dess"], brightened=()):
    placement, signals = random_placement(sequence, "sagittal", "right", rng), material_signals(sequence, 0.08, rng)
    for material, factor in brightened:
        signals[:, material] *= factor
    (scan,), labels = scan_phantom(phantom, sequence, signals, placement, rng)
    return scan, labels, placement.to_knee


def defects():
    for name in ("dess", "pd-fs", "t1"):
        left_open(name, simulated_defects(SEQUENCES[name]))


def left_open(name, shares):
    """A defect is left open if under a quarter of its middle half is called cartilage."""
    print(f"{name}: {(np.array(shares) < 0.25).sum()} of {len(shares)} defects of 8 mm are left open")


def simulated_defects(sequence):
    shares = []
    for number, path in enumerate(HELD_OUT_MASKS):
        rng, shape = np.random.default_rng([3, number]), flexed(knee(path), 0)
        spots = random_spots(shape, 6, (4, 4), (1.5, 9), rng)
        scan, _, to_knee = scanned(build_phantom(shape, Disease(defects=spots), rng), rng, sequence)
        labels = MODEL.segment(scan)
        for spot in spots:
            bone, points = shape.bones[spot.bone], spot.centre + rng.uniform(-3, 3, (4000, 3))
            height = sample(bone.distance, points) / np.maximum(sample(bone.thickness, points), 0.1)
            points = points[(np.linalg.norm(points - spot.centre, axis=1) < 2.8) & (height > 0.15) & (height < 0.6)]
            voxels = np.rint(labels.grid.indices(transform_points(np.linalg.inv(to_knee), points))).astype(int)
            shares.append((labels.array[tuple(voxels.T)] == CARTILAGE_OF[spot.bone]).mean())
    return shares


def painted_defects():
    """Real scans, in which balls of the model's own cartilage are given the brightness of their fluid."""
    for name in ("fatsat_knee/image-sag.nii.gz", "dess_dicom"):
        scan, shares = chondra.read_scan(DATA / name).upright(), []
        cartilage = np.isin(MODEL.segment(scan).array, list(CARTILAGE_OF.values()))
        voxels, fluid = np.argwhere(cartilage), np.quantile(scan.array[bounding_box(cartilage)], 0.998)
        for seed in range(5):
            centres = np.random.default_rng(seed).choice(voxels, 6)
            away = np.linalg.norm((voxels - centres[:, None]) * scan.spacing, axis=2)
            wet = np.zeros(cartilage.shape, np.float32)
            wet[tuple(voxels[away.min(axis=0) < 4].T)] = 1
            wet = ndimage.gaussian_filter(wet, 0.3 / scan.spacing)
            found = MODEL.segment(scan.with_array(scan.array * (1 - wet) + fluid * wet)).array[cartilage]
            shares += [np.isin(found[one < 2.8], list(CARTILAGE_OF.values())).mean() for one in away]
        left_open(name, shares)


def thickness():
    """Each knee is scanned twice, in another position and with other noise and contrast."""
    for name, factor, severity in (("healthy", 1, 0), ("thinned", 0.75, 0.7)):
        errors = []
        for number, path in enumerate(HELD_OUT_MASKS):
            rng = np.random.default_rng([4, number])
            phantom = random_phantom(rescaled_cartilage(knee(path), factor), severity, rng)
            for _ in range(2):
                scan, truth, _ = scanned(phantom, rng)
                found, true = (chondra.measure(labels)[THICKNESS].iloc[0] for labels in (MODEL.segment(scan), truth))
                errors.append(found - true)
        errors = pd.DataFrame(errors).to_numpy(float)
        bias, spread, repeat = np.nanmean(errors), 1.96 * np.nanstd(errors), np.nanstd(errors[::2] - errors[1::2])
        print(f"{name}: bias {bias:+.3f}, limits {bias - spread:+.2f} to {bias + spread:+.2f} mm;", end=" ")
        print(
            f"repeatability SD {repeat / 2**0.5:.3f}, detectable {1.96 * repeat:.2f} mm; NaN {np.isnan(errors).sum()}"
        )


def fine_tuning():
    """A contrast that no training scan has: dark fluid, and menisci as bright as cartilage."""
    from chondra.simulation.materials import Material

    sequence, odd = (
        replace(SEQUENCES["pd"], slice_mm=1.5, pixel_mm=0.5),
        ((Material.FLUID, 0.1), (Material.MENISCUS, 5)),
    )
    knees = []
    for number, path in enumerate([*TRAINING_MASKS[:5], *HELD_OUT_MASKS[:5]]):
        rng = np.random.default_rng([5, number])
        knees.append(scanned(random_phantom(knee(path), 0.4, rng), rng, sequence, odd)[:2])
    with tempfile.TemporaryDirectory() as folder:
        for number, (scan, labels) in enumerate(knees[:5]):
            chondra.write_volume(scan, Path(folder) / f"image-{number}.nii")
            chondra.write_volume(labels, Path(folder) / f"labels-{number}.nii")
        start = time.perf_counter()
        tuned = chondra.train(folder, method="network")
    print(f"fine-tuning took {time.perf_counter() - start:.0f} s")
    for name, model in (("built in", MODEL), ("fine-tuned", tuned)):
        print(name, mean_dice([dice(model.segment(scan), truth) for scan, truth in knees[5:]]))


if __name__ == "__main__":
    main(real, t1_crossvalidated, simulated, defects, painted_defects, thickness, fine_tuning)
