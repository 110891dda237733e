"""Accuracy of `measure`, `change` and `relax`: python benchmarks/measures.py [PART...]"""

import itertools

import numpy as np
import pandas as pd
from common import DATA, HELD_OUT_MASKS, RESULTS, main, masks
from phantoms import hole_area, mirrored, resampled, spherical_cap

import chondra
from chondra.anatomy.align import size_of
from chondra.anatomy.atlas import atlas_landmarks
from chondra.anatomy.pose import bone_distances, find_any_pose
from chondra.anatomy.register import matched
from chondra.findings import Severity
from chondra.morphometry.comparison import compare_visits
from chondra.morphometry.locate import located_knees
from chondra.morphometry.mesh import nearest
from chondra.morphometry.plates import measured_knees
from chondra.morphometry.regions import within
from chondra.morphometry.statistics import knee_measures
from chondra.work import in_threads

PLATES = ("MT", "LT", "cMF", "cLF")
THICKNESS = [f"{plate}_ThCtAB_aMe" for plate in PLATES]


def phantoms():
    for thickness in (1, 2, 3):
        rows = pd.concat(chondra.measure(spherical_cap(thickness, seed)) for seed in range(8))
        errors = rows["F_ThCcAB_aMe"] - thickness
        print(f"{thickness} mm cap: error from {errors.min():+.3f} to {errors.max():+.3f} mm")
    for hole in (2.5, 4, 8):
        rows = pd.concat(chondra.measure(spherical_cap(2, seed, hole)) for seed in range(8))
        errors = 100 * (rows["F_dABp"] * rows["F_tAB"] / hole_area(hole) - 1)
        print(f"hole of radius {hole} mm: area error from {errors.min():+.1f} to {errors.max():+.1f}%")


def invariance():
    moves = {
        "mirror": mirrored,
        "shift": lambda labels: resampled(labels, (0, 0, 0), (2.1, -3.3, 1.7)),
        "15 degrees about x": lambda labels: resampled(labels, (15, 0, 0)),
        "15 degrees about z": lambda labels: resampled(labels, (0, 0, 15)),
        "15 degrees, oblique": lambda labels: resampled(labels, np.full(3, 15 / 3**0.5)),
    }
    changes = {name: [] for name in moves}
    for path in HELD_OUT_MASKS:
        labels = chondra.read_labels(path)
        first = chondra.measure(labels)[THICKNESS].to_numpy()
        for name, move in moves.items():
            changes[name].append(chondra.measure(move(labels))[THICKNESS].to_numpy() - first)
    for name, found in changes.items():
        print(
            f"{name}: largest change {np.nanmax(np.abs(found)):.3f} mm; NaN {np.isnan(found).sum()} of {np.size(found)}"
        )


def thick_slices():
    """Every sixth slice of a DESS mask, 4.2 mm apart, against all of them."""
    columns, errors = [*THICKNESS, *(f"{plate}_dABp" for plate in PLATES)], []
    for labels in (chondra.read_labels(path).upright() for path in HELD_OUT_MASKS):
        thick = chondra.LabelMap(labels.array[1::6], labels.affine @ np.diag([6, 1, 1, 1]))
        errors.append(chondra.measure(thick)[columns] - chondra.measure(labels)[columns])
    print(pd.concat(errors).agg(["mean", "std"]).round(2).T)


def rim():
    """Strip the external subregion of a plate, so that the loss reaches the rim."""
    for part in ("eMT", "ecMF", "eLT"):
        plate, bone, found = part[1:], chondra.Tissue(3 if part.endswith("T") else 1), []
        for path in HELD_OUT_MASKS:
            (knee,) = measured_knees(chondra.read_labels(path))
            surface, before, array = knee.surfaces[bone], knee_measures(knee).values, knee.labels.array.copy()
            centres, vertices = surface.voxels
            gone = centres[within(surface.regions[vertices], part)]
            array[tuple(np.rint(knee.labels.grid.indices(gone)).astype(int).T)] = 0
            after = chondra.measure(knee.labels.with_array(array)).iloc[0]
            lost = before[f"{plate}_cAB"] - after[f"{plate}_cAB"]
            gained = after[f"{plate}_tAB"] - after[f"{plate}_cAB"] - before[f"{plate}_tAB"] + before[f"{plate}_cAB"]
            found.append((gained / lost, after[f"{plate}_tAB"] / before[f"{plate}_tAB"]))
        low, middle, high = 100 * np.quantile(found, (0, 0.5, 1), axis=0)
        print(f"{part} stripped: {middle[0]:.0f}% ({low[0]:.0f}-{high[0]:.0f}) is counted as denuded;", end=" ")
        print(f"tAB is {middle[1]:.0f}% ({low[1]:.0f}-{high[1]:.0f}) of before")


def all_masks():
    three_view = sorted((DATA / "oai_three_view_masks").glob("*.nii.gz"))
    saved = RESULTS / "all-masks.csv"
    if not saved.exists():
        chondra.measure([*sorted((DATA / "oai_dess_masks").glob("*.nii.gz")), *three_view], saved)
    table = pd.read_csv(saved, index_col="case")
    print(len(table), "masks; with a NaN plate:", table[THICKNESS].isna().any(axis=1).groupby(lambda c: c[-3:]).sum())
    used = {masks.subject(path) for path in masks.dess_masks(held_out=False)}
    unseen = [path for path in three_view if masks.subject(path) not in used]
    as_stored = table.loc[[path.name.split(".")[0] for path in unseen], "side"] == "left"

    def mirror_is_right(path):
        distances = bone_distances(mirrored(chondra.read_labels(path)).upright(), 1.5)
        return find_any_pose(distances, atlas_landmarks()).side == "right"

    print(f"side: {as_stored.sum()} and, mirrored, {sum(in_threads(mirror_is_right, unseen))} of {len(unseen)} right")
    expert = pd.read_csv(DATA / "oai_expert_readings.csv")
    ours = table.loc[expert["mask"].str.extract(r"/(\w+)\.")[0]].set_axis(expert.index)
    for column in (f"{plate}_{name}" for plate in ("MT", "LT") for name in ("VC", "tAB", "ThCtAB_aMe")):
        print(
            f"{column}: r {ours[column].corr(expert[column]):.2f}, ratio {(ours[column] / expert[column]).mean():.2f}"
        )
    views = {view: table.filter(like=view, axis=0).rename(index=lambda c: int(c[:7])) for view in ("sag", "cor", "axi")}
    grades = pd.read_csv(DATA / "oai_three_view_masks" / "subjects.csv", index_col="subject")
    medial, central = views["cor"]["MFTC_ThCtAB_aMe"], views["cor"]["cMFTC_ThCtAB_aMe"]
    by_grade = pd.DataFrame({"MFTC": medial, "cMFTC": central}).groupby(grades["medial_narrowing"])
    print(by_grade.agg(["mean", "count"]).round(2))
    for view in ("sag", "axi"):
        difference = views[view][THICKNESS] - views["cor"][THICKNESS]
        r = views[view][THICKNESS].corrwith(views["cor"][THICKNESS])
        print(view, "against cor:", pd.DataFrame({"bias": difference.mean(), "sd": difference.std(), "r": r}).round(2))


def two_visits():
    paths = sorted((DATA / "oai_dess_masks").glob("*.nii.gz"))
    return [(a, b) for a, b in itertools.pairwise(paths) if masks.subject(a) == masks.subject(b)]


def visits():
    denuded = [f"{plate}_dABp" for plate in PLATES]
    changes, departures = [], []
    for pair in two_visits():
        (baseline,), (followup,) = (measured_knees(chondra.read_labels(path)) for path in pair)
        before, _, difference = compare_visits(baseline, followup).rows()
        alone = knee_measures(baseline).values
        changes.append(difference)
        departures += [abs(before[column] - alone[column]) for column in denuded]
    table = pd.DataFrame(changes)
    print(table[[*THICKNESS, *denuded]].agg(["mean", "std", "count"]).round(2).T)
    print(f"the baseline's dABp differs from measure's by at most {max(departures):.2f} points")
    print("plates whose dABp falls by over 1.5 points:", (table[denuded] < -1.5).sum().sum(), "of", 4 * len(table))
    print(table["status"].value_counts())


def rim_change():
    """Take a strip from the outer edge of the medial tibial plate, and compare the knee with its former self."""
    for width_mm in (2, 4, 6):
        found = []
        for labels in (chondra.read_labels(path) for path in HELD_OUT_MASKS):
            (baseline,) = measured_knees(labels)
            surface, array = baseline.surfaces[chondra.Tissue.TIBIA], baseline.labels.array.copy()
            centres, vertices = surface.voxels
            bare = surface.layer.mesh.points[~surface.layer.covered]
            at_rim = nearest(bare, surface.layer.mesh.points[vertices], width_mm)[1] >= 0
            gone = centres[at_rim & within(surface.regions[vertices], "eMT")]
            array[tuple(np.rint(baseline.labels.grid.indices(gone)).astype(int).T)] = 0
            (followup,) = measured_knees(baseline.labels.with_array(array))
            lost = knee_measures(baseline).values["MT_cAB"] - knee_measures(followup).values["MT_cAB"]
            before, _, difference = compare_visits(baseline, followup).rows()
            found.append(difference["MT_dABp"] * before["MT_tAB"] / lost)
        print(f"{width_mm} mm strip: {np.median(found):.0f}% ({min(found):.0f}-{max(found):.0f}) counts as denuded")


def same_knee():
    """Both error rates, on three-view subjects who played no part in setting the limits."""
    paths = sorted((DATA / "oai_three_view_masks").glob("*.nii.gz"))
    subjects = sorted({masks.subject(path) for path in paths})
    used = {*subjects[5::12], *(masks.subject(path) for path, _ in two_visits())}
    chosen = [subject for subject in subjects if subject not in used][::5]
    knees = {path: located_knees(chondra.read_labels(path))[0] for path in paths if masks.subject(path) in chosen}
    flagged = [[f.code for f in knee.findings if f.severity is not Severity.NOTE] for knee in knees.values()]
    print(
        f"{len(knees)} masks; the checks against anatomy doubt {sum(map(bool, flagged))}:", list(filter(None, flagged))
    )
    bones = {path: knee.bones for path, knee in knees.items() if knee.bones}

    def size_difference(pair):
        sizes = [[size_of(bones[path].pose.matrices[bone]) for bone in (1, 3)] for path in pair]
        return np.abs(np.subtract(*sizes)).sum()

    pairs = list(itertools.combinations(bones, 2))
    others = [pair for pair in pairs if masks.subject(pair[0]) != masks.subject(pair[1])]
    groups = {
        "one knee in two views": sorted(set(pairs) - set(others)),
        "two people": [others[n] for n in np.random.default_rng(0).choice(len(others), 300, replace=False)],
        "two people of one size": sorted(others, key=size_difference)[:300],
    }
    for name, group in groups.items():
        matches = [matched(bones[first], bones[second]) for first, second in group]
        same, other = sum(match.is_sure for match in matches), sum(match.is_other_knee for match in matches)
        print(f"{name}: {same} same, {len(group) - same - other} in doubt, {other} another knee")


def relaxation():
    for scan, labelled in (("dess_dicom",) * 2, ("multi_echo_dicom",) * 2, ("t1rho", "dess_dicom")):
        chondra.segment(DATA / labelled, RESULTS / f"{labelled}.nii.gz")
        table = chondra.relax(DATA / scan, RESULTS / f"{labelled}.nii.gz")
        print(scan, table[table["region"].isin(["F", "T"])].pivot_table("mean_ms", "region", "layer").round(1))


if __name__ == "__main__":
    main(phantoms, invariance, thick_slices, rim, all_masks, visits, rim_change, same_knee, relaxation)
