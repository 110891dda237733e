import os
import shutil
import signal
import subprocess
import sys
import time

import nrrd
import numpy as np
import pandas as pd
import pydicom
import pytest
from dicoms import PATIENT_ID, PATIENT_NAME, save, slices_of

import chondra
from chondra.anatomy.align import rotation_about
from chondra.io.datasets import find_cases
from chondra.study import workers
from chondra.study.inputs import find_entries
from chondra.volume import affine_from

MARKUP = "=1+<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def study(scan_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "broken.nii").write_text("not a scan")
    rows = [f"first;{scan_file};R;s1;0", f"{MARKUP};{scan_file};;s1;12", "broken;broken.nii;;;"]
    (folder / "knees.csv").write_text("\n".join(["Case;Path;Side;Subject;Visit", *rows]), encoding="utf-8-sig")
    chondra.analyze(folder / "knees.csv", folder / "out")
    return folder


def test_a_bad_scan_costs_one_row_and_visits_are_compared(study):
    table = pd.read_csv(study / "out" / "measures.csv")
    assert table["case"].tolist() == ["first", f"'{MARKUP}", "broken"]
    assert table["status"].tolist() == ["ok", "ok", "failed"]
    change = pd.read_csv(study / "out" / "change.csv").iloc[0]
    assert change["baseline"] == "first"
    assert change["MT_ThCtAB_aMe"] == pytest.approx(0, abs=0.005)


def test_pages_work_in_a_browser(study):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        page, trouble = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda found: trouble.append(found))
        page.goto((study / "out" / "index.html").as_uri())
        assert page.locator("tbody .status").all_inner_texts() == ["failed", "ok", "ok"]
        page.get_by_role("button", name="status").click()
        assert page.locator("tbody .status").last.inner_text() == "failed"
        page.get_by_text(MARKUP).click()
        assert page.locator("h1").inner_text() == MARKUP
        shown = page.locator(".plane svg.shown").first
        before = shown.inner_html()
        page.locator(".plane input").first.press("ArrowRight")
        assert shown.inner_html() != before
        assert shown.locator("path.t2").is_visible()
        page.get_by_label("femoral cartilage").uncheck()
        assert not shown.locator("path.t2").is_visible()
        assert trouble == []


def test_reruns_skip_finished_work_and_keep_corrections(scan_file, tmp_path):
    labels, report = tmp_path / "knee" / "labels.nii.gz", tmp_path / "knee" / "report.html"
    first = chondra.analyze(scan_file, tmp_path).iloc[0]
    made = report.stat().st_mtime_ns
    chondra.analyze(scan_file, tmp_path)
    assert report.stat().st_mtime_ns == made
    edited = chondra.read_labels(labels)
    edited.array[:, :, ::2][edited.array[:, :, ::2] == 4] = 0
    chondra.write_volume(edited, labels)
    for extent in (75, 60):
        row = chondra.analyze(scan_file, tmp_path, femoral_extent=extent).iloc[0]
        assert row["T_VC"] < 0.6 * first["T_VC"]
        assert row["femoral_extent"] == extent
    (case,) = find_cases(tmp_path / "corrections")
    assert case.image.exists()
    assert np.array_equal(chondra.read_labels(case.labels).array, edited.array)


def test_labels_that_were_there_before_are_kept(knee, scan_file, tmp_path):
    chondra.write_volume(knee.labels, tmp_path / "knee" / "labels.nii.gz")
    chondra.analyze(scan_file, tmp_path)
    (kept,) = (tmp_path / "knee").glob("earlier-*")
    assert np.array_equal(chondra.read_labels(kept).array, knee.labels.array)


def test_inputs_with_one_name_do_not_collide(knee, scan_file, tmp_path):
    for name in "ab":
        chondra.write_volume(knee.scan.with_array(knee.scan.array + ord(name)), tmp_path / "in" / name / "knee.nii")
    assert [entry.name for entry in find_entries([tmp_path / "in"], tmp_path)] == ["a_knee", "b_knee"]
    names = [chondra.analyze(tmp_path / "in" / name / "knee.nii", tmp_path / "out")["case"][0] for name in "aba"]
    assert names == ["knee", "knee_2", "knee"]


def test_a_tree_gives_a_case_for_each_exam_and_knee(knee, tmp_path):
    small = chondra.Volume(knee.scan.array[::8, ::8, ::4], knee.scan.affine @ np.diag([8, 8, 4, 1]))
    for folder, tags in (("p1/s1", {}), ("p1/s2", {}), ("p2/l", {"Laterality": "L"}), ("p2/r", {"Laterality": "R"})):
        save(slices_of(small, PatientID=folder[:2], **tags), tmp_path / folder)
    assert [entry.name for entry in find_entries([tmp_path], tmp_path / "out")] == ["p1", "p2_left", "p2_right"]


def test_exports_lie_on_an_oblique_source_and_only_the_seg_holds_identity(knee, tmp_path):
    scan = knee.scan.moved(rotation_about(np.zeros(3), np.array([4, -7, 10])))
    exam, folder = save(slices_of(scan), tmp_path / "exam"), tmp_path / "out" / "exam"
    chondra.analyze(exam, tmp_path / "out", exports=["slicer", "dicom-seg"])
    labels = chondra.read_labels(folder / "labels.nii.gz")
    array, header = nrrd.read(str(folder / "labels.seg.nrrd"))
    assert np.array_equal(array, labels.array)
    assert affine_from(header["space directions"].T, header["space origin"]) == pytest.approx(scan.affine, abs=1e-3)
    assert header["Segment1_Name"] == "femoral cartilage"
    seg = pydicom.dcmread(folder / "seg.dcm")
    rebuilt = np.zeros_like(labels.array)
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        place = scan.grid.indices(np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float))
        assert place[:2] == pytest.approx((0, 0), abs=0.01)
        rebuilt[:, :, round(place[2])][pixels.T > 0] = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    assert np.array_equal(rebuilt, labels.array)
    secrets = (PATIENT_ID.encode(), PATIENT_NAME[:7].encode())
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert [path.name for path in files if any(secret in path.read_bytes() for secret in secrets)] == ["seg.dcm"]


def test_spoiled_scans_are_flagged(knee, tmp_path):
    array, rng = knee.scan.array, np.random.default_rng(0)
    spoiled = {"cropped": array[:, :, : array.shape[2] // 2], "noisy": np.abs(array + rng.normal(0, 1500, array.shape))}
    for name, voxels in spoiled.items():
        chondra.write_volume(knee.scan.with_array(voxels), tmp_path / f"{name}.nii")
        assert chondra.analyze(tmp_path / f"{name}.nii", tmp_path / name)["status"][0] != "ok"


def square_or_die(number):
    if number == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


def check_one_death(results):
    results = dict(results)
    assert "died" in results.pop(2)
    assert results == {0: 0, 1: 1, 3: 9, 4: 16}


def test_a_killed_worker_costs_its_own_case():
    check_one_death(workers.mapped(square_or_die, range(5), 2, None))


def test_a_dask_cluster(scan_file, study, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        check_one_death(workers.mapped(square_or_die, range(5), None, cluster.scheduler_address))
        table = chondra.analyze(scan_file, tmp_path, scheduler=cluster.scheduler_address)
    assert table["MT_VC"][0] == pytest.approx(pd.read_csv(study / "out" / "measures.csv")["MT_VC"][0], rel=1e-3)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_loses_no_finished_knee(scan_file, tmp_path, how):
    (tmp_path / "knees.csv").write_text("case,path\n" + "".join(f"k{n},{scan_file}\n" for n in range(3)))
    command = [sys.executable, "-m", "chondra", "analyze", tmp_path / "knees.csv", "-o", tmp_path, "--workers", "1"]
    record = tmp_path / "k0" / "record.json"
    process = subprocess.Popen(command, start_new_session=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    while not record.exists() and process.poll() is None:
        time.sleep(0.05)
    os.killpg(process.pid, how)
    assert process.wait(60) != 0
    made = record.stat().st_mtime_ns
    assert chondra.analyze(tmp_path / "knees.csv", tmp_path)["status"].tolist() == ["ok"] * 3
    assert record.stat().st_mtime_ns == made


def test_demo(tmp_path, run):
    assert "simulated" in run("demo", "-o", tmp_path).out
    assert "a simulated knee" in (tmp_path / "simulated" / "report.html").read_text(encoding="utf-8")
