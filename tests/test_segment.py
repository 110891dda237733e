import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import dice, reordered, same_voxels
from scipy import ndimage

import chondra
from chondra import Tissue, Volume
from chondra.io.archive import read_archive
from chondra.segmentation.network.model import BUILT_IN_PATH


@settings(max_examples=3)
@given(st.permutations(range(3)), st.tuples(*[st.sampled_from((1, -1))] * 3))
def test_storage_order_never_changes_the_labels(knee, segmented, order, flips):
    assert same_voxels(segmented, chondra.load_model().segment(reordered(knee.scan, order, flips)))


def test_intensity_scale_and_nan_voxels_change_little(knee, segmented):
    array = knee.scan.array * 1e-4
    array[:3, :3] = np.nan
    assert dice(chondra.load_model().segment(knee.scan.with_array(array)), segmented, 2) > 0.98


def test_a_header_that_lies_is_seen_through(knee, segmented, tmp_path, run):
    chondra.write_volume(Volume(knee.scan.array, np.diag([*knee.scan.spacing, 1])), tmp_path / "image.mhd")
    assert "anatomy shows PIR" in run("segment", tmp_path / "image.mhd", "-o", tmp_path / "found.mhd").err
    run("segment", tmp_path / "image.mhd", "--orientation", "PIR", "-o", tmp_path / "told.mhd")
    for name in ("found.mhd", "told.mhd"):
        labels = chondra.read_labels(tmp_path / name)
        assert np.array_equal(labels.array, segmented.array)
        assert labels.grid.matches(chondra.read_scan(tmp_path / "image.mhd").grid)


def test_two_knees_are_reported_as_left_and_right(knee, tmp_path):
    right = knee.scan.upright()
    chondra.write_volume(right.with_array(np.concatenate([right.array, right.array[::-1]])), tmp_path / "both.nii")
    table = chondra.analyze(tmp_path / "both.nii", tmp_path / "out")
    assert table["side"].tolist() == ["right", "left"]
    assert np.ptp(table["MT_ThCtAB_aMe"]) < 0.1


@pytest.mark.parametrize("other", ["half", "sliver", "void"])
def test_part_of_a_second_knee_does_not_touch_the_first(knee, segmented, other):
    scan, alone = knee.scan.upright(), segmented.upright()
    second = scan.array[::-1][: {"half": len(scan.array) // 2, "sliver": 16, "void": None}[other]].copy()
    if other == "void":
        second[:, 40:-40, 50:-50] = 0
    first = chondra.segment(scan.with_array(np.concatenate([scan.array, second]))).array[: len(scan.array)]
    for tissue in Tissue:
        assert np.count_nonzero(first == tissue) == pytest.approx(np.count_nonzero(alone.array == tissue), rel=0.02)


def test_a_stored_network_names_its_tissues_and_architecture(tmp_path):
    chondra.load_model().save(tmp_path / "model.zip")
    settings = read_archive(tmp_path / "model.zip").settings
    assert settings["tissues"] == [tissue.key for tissue in Tissue]
    assert {role: shape["dimensions"] for role, shape in settings["architectures"].items()} == {
        "coarse": 3,
        "fine": 2,
        "slice": 2,
    }
    assert chondra.load_model(tmp_path / "model.zip") == chondra.load_model()


@pytest.mark.parametrize("kind", ["blank", "noise", "blobs", "tube", "ct", "labels"])
def test_what_is_no_knee_mri_is_refused(knee, tmp_path, refused, kind):
    noise = np.random.default_rng(0).random((64, 64, 64))
    away = np.hypot(*np.mgrid[-1:1:64j, -1:1:64j])[:, :, None]
    arrays = {
        "blank": noise * 0,
        "noise": noise,
        "blobs": ndimage.gaussian_filter(noise, 3),
        "tube": (away < 0.8) - 0.9 * (away < 0.25) + 0.1 * noise,
        "ct": np.where(away < 0.8, 40, -1000) + 20 * noise,
        "labels": knee.labels.array,
    }
    chondra.write_volume(Volume(arrays[kind], np.diag([2.0, 2, 2, 1])), tmp_path / "scan.nii")
    assert "scan.nii" in refused("segment", tmp_path / "scan.nii", "-o", tmp_path / "labels.nii")
    assert [path.name for path in tmp_path.iterdir()] == ["scan.nii"]


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_truncated_files_are_refused(knee, tmp_path, refused, suffix, share):
    path = tmp_path / f"scan{suffix}"
    chondra.write_volume(knee.scan, path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert path.name in refused("segment", path, "-o", tmp_path / "labels.nii")


def test_bad_models_and_outputs_are_refused(scan_file, tmp_path, refused):
    (tmp_path / "cut.zip").write_bytes(BUILT_IN_PATH.read_bytes()[:5000])
    with zipfile.ZipFile(tmp_path / "newer.zip", "w") as newer:
        newer.writestr("model.json", json.dumps({"format_version": 99}))
    output = tmp_path / "labels.nii"
    assert "damaged" in refused("segment", scan_file, "--model", tmp_path / "cut.zip", "-o", output)
    assert "newer" in refused("segment", scan_file, "--model", tmp_path / "newer.zip", "-o", output)
    assert "cannot be written" in refused("segment", scan_file, "-o", tmp_path / "cut.zip" / "labels.nii")
    assert "also an input" in refused("segment", scan_file, "-o", scan_file)


def test_no_connection_is_opened_even_by_native_code(scan_file, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    trace = ["strace", "-f", "-e", "trace=connect,sendto,sendmsg,execve", "-o", tmp_path / "calls"]
    subprocess.run([*trace, sys.executable, "-m", "chondra", "analyze", scan_file, "-o", tmp_path / "out"], check=True)
    calls = (tmp_path / "calls").read_text()
    assert "execve" in calls
    assert "AF_INET" not in calls


def test_help_loads_no_numerical_library():
    code = "import sys, chondra.cli; print({'numpy', 'pandas', 'numba'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
