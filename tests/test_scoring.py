import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import chondra
from chondra import LabelMap, Tissue
from chondra.evaluation.metrics import surface, surface_distances
from chondra.evaluation.ski10 import structure_score, without_holes


def cube(start, value=1):
    array = np.zeros((20, 20, 20), np.uint8)
    array[start : start + 10, 5:15, 5:15] = value
    return LabelMap(array, np.diag([2.0, 1, 1, 1]))


def test_lees_table_1(papers):
    text = (papers / "lee-2010-local-shape-appearance.txt").read_text(encoding="utf-8")
    rows = np.array([line.split("\t") for line in re.findall(r"^\d+(?:\t[-\d.]+){13}$", text, re.MULTILINE)], float)
    tissues = (Tissue.FEMUR, Tissue.TIBIA, Tissue.FEMORAL_CARTILAGE, Tissue.TIBIAL_CARTILAGE)
    gaps = [
        structure_score(tissue, (first, second), "lee") - published
        for row in rows
        for tissue, (first, second, published) in zip(tissues, row[1:13].reshape(4, 3), strict=True)
    ]
    assert len(gaps) == 160
    assert np.abs(gaps).max() <= 1


def test_a_shifted_cube():
    row = chondra.compare(cube(3), cube(5)).iloc[0]
    assert row[["dice", "voe_percent", "vd_percent", "hausdorff_mm"]].tolist() == pytest.approx([0.8, 100 / 3, 0, 4])


@given(st.integers(0, 10**6))
def test_surface_distances_agree_with_distance_transforms(seed):
    masks = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 14, 15, 16)), (0, 2, 2, 2)) > 0
    spacing, (first, second) = np.array([0.7, 0.4, 2]), map(surface, masks)
    away = [ndimage.distance_transform_edt(~a, spacing)[b] for a, b in ((first, second), (second, first))]
    found = surface_distances(*masks, spacing)
    assert found.average_mm == pytest.approx(np.concatenate(away).mean(), rel=1e-4)
    assert found.hausdorff_mm == pytest.approx(np.concatenate(away).max(), rel=1e-4)


@given(st.integers(0, 10**6))
def test_surfaces_and_hole_filling_agree_with_scipy(seed):
    mask = np.random.default_rng(seed).random((9, 8, 7)) < 0.85
    eroded = ndimage.binary_erosion(mask, ndimage.generate_binary_structure(3, 2), border_value=1)
    assert np.array_equal(surface(mask), mask & ~eroded)
    assert np.array_equal(without_holes(mask), ndimage.binary_fill_holes(mask))


def test_an_empty_mask_gives_nan_with_a_reason():
    table = chondra.compare(cube(3, 1), cube(3, 3)).set_index("tissue")
    assert table["hausdorff_mm"].isna().all()
    assert table["reason"].tolist() == ["the reference is empty", "the result is empty"]


def test_mismatched_grids_are_an_error(tmp_path, refused):
    chondra.write_volume(cube(3), tmp_path / "a.nii")
    chondra.write_volume(LabelMap(cube(3).array, np.eye(4)), tmp_path / "b.nii")
    assert "grid" in refused("evaluate", tmp_path / "a.nii", tmp_path / "b.nii", "-o", tmp_path / "scores.csv")
