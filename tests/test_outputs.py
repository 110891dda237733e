"""No output replaces a scan."""

import os
import stat

import numpy as np
import pandas as pd
import pytest
from dicoms import packed, save, slices_of, small_scan
from PIL import Image

import chondra
from chondra import InputError, LabelMap
from chondra.io.output import atomic, check_output
from chondra.io.tables import write_table

SCAN = small_scan()
LABELS = LabelMap(SCAN.array % 8, SCAN.affine)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for name in ("a.nii.gz", "b.nrrd", "c.mhd", "map.nii.gz"):
        chondra.write_volume(SCAN.with_array(SCAN.array.astype(np.float32)), folder / name)
    chondra.write_volume(SCAN.with_array((SCAN.array // 16).astype(np.uint8)), folder / "bytes.nii")
    (folder / "cut.nii").write_bytes((folder / "bytes.nii").read_bytes()[:-10])
    save(slices_of(SCAN), folder / "exam")
    packed(slices_of(SCAN), folder / "exam.zip")
    Image.fromarray(SCAN.array[:, :, 0]).save(folder / "slice.png")
    return folder


@pytest.mark.parametrize(
    "name",
    [
        "a.nii.gz",
        "b.nrrd",
        "c.mhd",
        "c.zraw",
        "map.nii.gz",
        "bytes.nii",
        "cut.nii",
        "exam/IM0",
        "exam.zip",
        "slice.png",
    ],
)
def test_no_writer_replaces_a_scan_of_any_kind(scans, name):
    before = contents(scans)
    with pytest.raises(InputError, match="scan"):
        check_output(scans / name)
    with pytest.raises(InputError, match="scan"):
        write_table(pd.DataFrame({"a": [1]}), scans / name)
    assert contents(scans) == before


def test_commands_refuse_a_scan_that_is_not_among_their_inputs(scans, tmp_path, refused):
    labels, before = tmp_path / "labels.nii", contents(scans)
    chondra.write_volume(LABELS, labels)
    for command in (
        ("export", labels),
        ("measure", labels),
        ("segment", scans / "b.nrrd"),
        ("evaluate", labels, labels),
    ):
        assert "would replace" in refused(*command, "-o", scans / "a.nii.gz")
    with pytest.raises(InputError, match="would replace"):
        chondra.write_volume(LABELS, scans / "a.nii.gz")
    assert contents(scans) == before


def test_a_new_header_does_not_replace_another_scans_voxels(tmp_path):
    chondra.write_volume(SCAN, tmp_path / "knee.mhd")
    (tmp_path / "knee.mhd").rename(tmp_path / "scan.mhd")
    with pytest.raises(InputError, match="would replace"):
        chondra.write_volume(LABELS, tmp_path / "knee.mhd")
    assert np.array_equal(chondra.read_scan(tmp_path / "scan.mhd").array, SCAN.array)


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.mhd", "labels.nhdr", "labels.seg.nrrd"])
def test_earlier_labels_are_replaced(tmp_path, name):
    chondra.write_volume(LABELS, tmp_path / name)
    chondra.write_volume(LABELS.with_array(LABELS.array // 2), tmp_path / name)
    assert np.array_equal(chondra.read_labels(tmp_path / name).array, LABELS.array // 2)


@pytest.mark.parametrize("outside", [0, np.nan])
def test_earlier_maps_are_replaced(tmp_path, outside):
    values = np.where(LABELS.array == 2, SCAN.array / 1000, outside).astype(np.float32)
    chondra.write_volume(SCAN.with_array(values), tmp_path / "thickness.nii.gz")
    with atomic(tmp_path / "thickness.nii.gz") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "thickness.nii.gz").read_text() == "new"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "table.csv") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_files_are_not_written_in_a_private_folder(tmp_path):
    """On Windows they would keep its owner-only permissions, and colleagues could not open them."""
    previous = os.umask(0o022)
    try:
        with atomic(tmp_path / "table.csv") as scratch:
            scratch.write_text("")
            assert scratch.parent.stat().st_mode & stat.S_IROTH
    finally:
        os.umask(previous)
