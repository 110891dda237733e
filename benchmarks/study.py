"""Quality checks and large cohorts: python benchmarks/study.py [PART...]"""

import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
from common import DATA, HELD_OUT_MASKS, RESULTS, dice, knee, main, pairs

import chondra
from chondra.report.index import write_index
from chondra.volume import QUARTER_TURNS


def shaken(scan, size_mm, rng):
    """The knee moves between the lines of k-space."""
    spectrum = np.fft.fft2(scan.array, axes=(0, 1))
    rows, columns = np.meshgrid(*map(np.fft.fftfreq, scan.array.shape[:2]), indexing="ij")
    moves = rng.normal(0, size_mm / scan.spacing[0], (2, len(rows), 1))
    phases = np.exp(2j * np.pi * (rows * moves[0] + columns * moves[1]))
    return scan.with_array(np.abs(np.fft.ifft2(spectrum * phases[:, :, None], axes=(0, 1))).astype(np.float32))


def spoiled(scan, truth, rng):
    yield "clean", scan, truth
    turn = QUARTER_TURNS[rng.integers(1, 24)]
    yield "turned", scan.moved(turn), truth.moved(turn)
    for size in (1, 2, 4):
        yield f"motion{size}", shaken(scan, size, rng), truth
    for level in (0.35, 0.6, 1.2):
        noise = rng.normal(0, level * np.percentile(scan.array, 90), (2, *scan.array.shape))
        yield f"noise{level}", scan.with_array(np.hypot(scan.array + noise[0], noise[1]).astype(np.float32)), truth
    axis = rng.integers(3)
    box = tuple(slice(0, size // 2 if n == axis else size) for n, size in enumerate(scan.array.shape))
    yield "cropped", scan.cropped(box), truth.cropped(box)
    top = tuple(slice(0, size // 4 if n == 1 else size) for n, size in enumerate(scan.array.shape))
    yield "thigh", scan.cropped(top), None


def quality(seed=8):
    folder, truths = RESULTS / "spoiled", {}
    shutil.rmtree(folder, ignore_errors=True)
    cases = [
        (f"real-{name}{n}", *pair) for name in ("t1_bones", "fatsat_knee") for n, pair in enumerate(pairs(DATA / name))
    ]
    for number, path in enumerate(HELD_OUT_MASKS):
        sequence = ("dess", "pd-fs", "t1")[number % 3]
        made = chondra.simulate_knee(
            sequence, seed=[seed, number], shape=knee(path), pixel_mm=0.6, slice_mm=1.5 + number % 3
        )
        cases += [
            (f"{kind}-{number}", *pair)
            for kind, *pair in spoiled(made.scan, made.labels, np.random.default_rng([seed, number]))
        ]
    for name, scan, truth in cases:
        chondra.write_volume(scan, folder / "in" / f"{name}.nii")
        truths[name] = truth
    table = chondra.analyze(
        [folder / "in", DATA / "dess_dicom", DATA / "multi_echo_dicom", DATA / "t1rho"], folder / "out"
    )

    def bone_dice(name):
        path = folder / "out" / name / "labels.nii.gz"
        if name not in truths:
            return 1.0  # no reference; their overlays look right
        if truths[name] is None or not path.exists():
            return 0.0
        scores = dice(chondra.read_labels(path), truths[name])
        return min(scores.get("femur", 1), scores.get("tibia", 1))

    table["dice"], table["kind"] = table["case"].map(bone_dice), table["case"].str.split("-").str[0]
    table["flagged"], table["good"] = table["status"] != "ok", table["dice"] >= 0.85
    table[["case", "dice", "status", "reason"]].to_csv(folder / "verdicts.csv")
    print(table.groupby(["good", "kind"])["flagged"].agg(["sum", "count"]))


def memory():
    folder = RESULTS / "cohort"
    shutil.rmtree(folder, ignore_errors=True)
    chondra.write_volume(chondra.simulate_knee("pd-fs", pixel_mm=0.7, slice_mm=4).scan, folder / "scan.nii")
    (folder / "knees.csv").write_text("case,path\n" + "".join(f"k{n},scan.nii\n" for n in range(200)))
    command = [sys.executable, "-m", "chondra", "analyze", folder / "knees.csv", "-o", folder / "out"]
    process, peaks, start = psutil.Popen(command), {}, time.perf_counter()
    while process.poll() is None:
        quarter = min(len(list(folder.glob("out/*/record.json"))) // 50, 3)
        try:
            used = sum(part.memory_info().rss for part in (process, *process.children(recursive=True)))
        except psutil.NoSuchProcess:
            continue
        peaks[quarter] = max(peaks.get(quarter, 0), used >> 20)
        time.sleep(0.5)
    print(f"200 cases in {time.perf_counter() - start:.0f} s; peak MiB in each quarter: {list(peaks.values())}")
    start = time.perf_counter()
    subprocess.run(command, check=True)
    print(f"rerun: {time.perf_counter() - start:.0f} s")


def large_index():
    from playwright.sync_api import sync_playwright

    table = pd.concat(
        [pd.read_csv(RESULTS / "cohort" / "out" / "measures.csv").fillna({"reason": "", "notes": ""})] * 50
    )
    path = RESULTS / "cohort" / "out" / "large.html"
    write_index(table, table["case"].tolist(), path)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name, action in (
            ("open", lambda: page.goto(path.as_uri())),
            ("sort", page.get_by_role("button", name="case").click),
        ):
            start = time.perf_counter()
            action()
            print(f"{len(table)} rows, {name}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main(quality, memory, large_index)
