"""Time and peak memory of every command and its function: python benchmarks/speed.py [PART...]

"command" is a new process, start-up included; "function" is a second call within one process.
For the peers, set PEERS_PYTHON to the Python of an environment that has them (see peers.py).
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from asm import true_ends
from common import DATA, HELD_OUT_MASKS, RESULTS, TRAINING_MASKS, knee, main, simulated_set, training_set
from dicoms import save, slices_of
from patchcut import trained

import chondra
from chondra.sampling.separable import regrid

INPUTS, OUT = RESULTS / "speed", RESULTS / "speed-output"
TIMES = {}
# Run from a small process of its own, as a child's peak memory is never under its parent's.
_WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def inputs(size):
    scan, labels = INPUTS / f"image-{size}.nii.gz", INPUTS / f"labels-{size}.nii.gz"
    if not labels.exists():
        made = chondra.simulate_knee("pd-fs" if size == "clinical" else "dess", seed=31, shape=knee(HELD_OUT_MASKS[3]))
        image, truth = made.scan, made.labels
        if size == "tenfold":
            grid = image.grid.respaced(image.spacing / (2, 2, 2.5))
            image = chondra.Volume(regrid(image, grid).array.astype(np.uint16), grid.affine)
            nearest = [np.arange(new) * old // new for old, new in zip(truth.array.shape, grid.shape, strict=True)]
            truth = chondra.LabelMap(truth.array[np.ix_(*nearest)], grid.affine)
        chondra.write_volume(image, scan)
        chondra.write_volume(truth, labels)
        if size == "dess":
            save(slices_of(image), INPUTS / "dicom")
    return scan, labels


def process(*command, **environment):
    """Seconds, and the words that it printed, of which the last is its peak memory in KiB."""
    start, wrapped = time.perf_counter(), [sys.executable, "-c", _WITH_PEAK, *map(str, command)]
    printed = subprocess.run(wrapped, check=True, capture_output=True, text=True, env=os.environ | environment)
    return time.perf_counter() - start, printed.stdout.split()


def timed(name, arguments, function=None, warm_up=True):
    """Long jobs are not warmed up: their start-up is a small part."""
    warm = np.nan
    for _ in range(1 + warm_up if function else 0):
        shutil.rmtree(OUT, ignore_errors=True)
        start = time.perf_counter()
        function()
        warm = time.perf_counter() - start
    shutil.rmtree(OUT, ignore_errors=True)
    seconds, printed = process(sys.executable, "-m", "chondra", *arguments)
    TIMES[name] = seconds, warm
    print(f"{name:34} command {seconds:6.2f} s  function {warm:6.2f} s  {int(printed[-1]) / 2**20:.2f} GiB", flush=True)


def at_size(size):
    (scan, labels), output, model = inputs(size), OUT / "labels.nii.gz", RESULTS / "patchcut-20.zip"
    trained("20", training_set(20))
    found, table = INPUTS / f"found-{size}.nii.gz", OUT / "table.csv"
    chondra.segment(scan, found)
    source = INPUTS / "dicom" if size == "dess" else scan
    timed(f"segment, {size}", ["segment", scan, "-o", output], lambda: chondra.segment(scan, output))
    timed(
        f"segment, patchcut, {size}",
        ["segment", scan, "--model", model, "-o", output],
        lambda: chondra.segment(scan, output, model=model),
    )
    timed(f"measure, {size}", ["measure", labels, "-o", table], lambda: chondra.measure(labels, table))
    timed(
        f"evaluate, {size}",
        ["evaluate", found, labels, "-o", table],
        lambda: chondra.evaluate(found, labels, output=table),
    )
    timed(f"analyze, {size}", ["analyze", source, "-o", OUT], lambda: chondra.analyze(source, OUT))


def clinical():
    at_size("clinical")


def dess():
    at_size("dess")


def tenfold():
    at_size("tenfold")


def others():
    (scan, labels), found, echoes = inputs("dess"), INPUTS / "found-dess.nii.gz", DATA / "multi_echo_dicom"
    truth, output, masks = chondra.read_labels(labels), OUT / "labels.seg.nrrd", INPUTS / "multi-echo.nii.gz"
    upright = truth.reordered_like(np.eye(4))
    ends = truth.grid.indices(chondra.volume.transform_points(upright.affine, list(true_ends(truth.upright()))[10][1]))
    clicks = [",".join(f"{index:.0f}" for index in end) for end in ends]
    chondra.segment(echoes, masks)
    timed("--help", ["--help"])
    timed("info", ["info", INPUTS / "dicom"], lambda: chondra.info(INPUTS / "dicom"))
    timed("export", ["export", labels, "-o", output], lambda: chondra.export(labels, output))
    timed(
        "contour",
        ["contour", scan, "--ends", *clicks, "-o", output],
        lambda: chondra.contour(scan, ends.round(), output),
    )
    timed("change", ["change", labels, found, "-o", OUT], lambda: chondra.change(labels, found, OUT))
    timed(
        "relax, real 8 echoes",
        ["relax", echoes, "--labels", masks, "-o", OUT],
        lambda: chondra.relax(echoes, masks, OUT),
    )
    timed("simulate", ["simulate", "-o", OUT], lambda: chondra.simulate(OUT))
    timed("demo", ["demo", "-o", OUT], lambda: chondra.demo(OUT))
    for arguments in (["analyze", scan], ["demo"]):
        with tempfile.TemporaryDirectory() as empty:
            seconds, _ = process(
                sys.executable, "-m", "chondra", *arguments, "-o", Path(empty) / "out", NUMBA_CACHE_DIR=empty
            )
        print(f"first ever {arguments[0]}: {seconds:.1f} s")


def training():
    model, few = OUT / "model.zip", training_set(6)
    for method, count in product(("patchcut", "asm"), (6, 60)):
        dataset = training_set(count)
        function = partial(chondra.train, dataset, model, method=method) if count == 6 else None
        timed(f"train, {method}, {count} knees", ["train", dataset, "--method", method, "-o", model], function, False)
    timed("train, network, 6 knees", ["train", few, "--method", "network", "-o", model])
    timed(
        "crossval, patchcut, 6 knees",
        ["crossval", few, "--method", "patchcut", "--folds", 2, "-o", OUT],
        partial(chondra.crossval, few, OUT, method="patchcut", folds=2),
        False,
    )


def peers():
    """Beside the part ``dess``, if that has run. kneeseg's process includes its training, so only its work counts."""
    if "PEERS_PYTHON" not in os.environ:
        return
    scan, labels = inputs("dess")
    other = sorted(simulated_set("peer-training", "dess", TRAINING_MASKS[:1], 2, slice_mm=1.5).iterdir())
    for name, files, rivals in (
        ("surface-distance", (INPUTS / "found-dess.nii.gz", labels), ["evaluate, dess"]),
        ("mskt", (labels,), ["measure, dess"]),
        ("kneeseg", (scan, *other), ["segment, dess", "segment, patchcut, dess"]),
    ):
        whole, printed = process(os.environ["PEERS_PYTHON"], Path(__file__).with_name("peers.py"), name, *files)
        work, peak = float(printed[-2]), int(printed[-1]) / 2**20
        whole = work if name == "kneeseg" else whole
        print(f"{name:34} process {whole:6.2f} s  function {work:6.2f} s  {peak:.2f} GiB", flush=True)
        for rival in filter(TIMES.get, rivals):
            print("  {}: {:.1f} times as fast; {:.1f} warm".format(rival, *np.divide((whole, work), TIMES[rival])))


if __name__ == "__main__":
    main(clinical, dess, peers, tenfold, others, training)
