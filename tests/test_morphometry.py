import numpy as np
import pandas as pd
import pytest
import trimesh
from phantoms import hole_area, mirrored, reordered, spherical_cap

import chondra
from chondra import LabelMap
from chondra.anatomy.shape_model import built_in_shapes
from chondra.morphometry.knee import measured_knees
from chondra.morphometry.regions import within
from chondra.sampling.trilinear import resample
from chondra.volume import QUARTER_TURNS, Grid

THICKNESS = [f"{plate}_ThCtAB_aMe" for plate in ("MT", "LT", "cMF", "cLF")]


def measured(labels, **options):
    return chondra.measure(labels, **options).iloc[0]


def mean_knee(thinning_mm=0.0, degrees=0.0):
    """The mean right knee, drawn from its fields, so that no resampling of labels is involved."""
    from chondra.anatomy.align import rotation_about

    grid, mean = Grid.spanning((-55, -72, -45), (55, 40, 75), (0.7, 0.5, 0.5)), built_in_shapes().mean
    array, turn = np.zeros(grid.shape, np.uint8), rotation_about(np.zeros(3), np.full(3, degrees))
    for value, bone in mean.bones.items():
        distance, thickness = (resample(field, grid, turn).array for field in (bone.distance, bone.thickness))
        array[(distance < 0.8 * thickness - thinning_mm) & (thickness > 0.6)] = value + 1
        array[distance < 0] = value
    return LabelMap(array, grid.affine)


@pytest.fixture(scope="module")
def row(knee):
    return measured(knee.labels)


@pytest.mark.parametrize("thickness", [1, 2, 3])
def test_analytic_thickness(thickness):
    assert measured(spherical_cap(thickness, seed=thickness))["F_ThCcAB_aMe"] == pytest.approx(thickness, abs=0.04)


def test_a_punched_defects_area():
    found = measured(spherical_cap(2, seed=0, hole_mm=4))
    assert found["F_dABp"] * found["F_tAB"] == pytest.approx(hole_area(4), rel=0.1)
    assert np.isnan(found["cMF_ThCtAB_aMe"])


def test_storage_mirror_and_rotation_change_little(knee, row):
    for labels, side, tolerance in (
        (reordered(knee.labels, (2, 0, 1), (1, -1, -1)), "right", 1e-6),
        (mirrored(knee.labels), "left", 0.02),
        (knee.labels.moved(QUARTER_TURNS[1]), "right", 0.03),
        (knee.labels.moved(QUARTER_TURNS[3]), "right", 0.03),
    ):
        other = measured(labels)
        assert other["side"] == side
        assert other[THICKNESS].tolist() == pytest.approx(row[THICKNESS].tolist(), abs=tolerance)
    assert "not upright" in other["reason"]


def test_a_given_side_wins_and_a_conflict_is_reported(knee):
    found = measured(knee.labels, side="left")
    assert found["side"] == "left"
    assert "anatomy is that of a right knee" in found["reason"]


@pytest.mark.parametrize("part", ["cMT", "eMT", "MT"])
def test_lost_cartilage_is_denuded_bone_not_less_bone(part):
    (knee,) = measured_knees(mean_knee())
    surface, array = knee.surfaces[3], knee.labels.array.copy()
    centres, vertices = surface.voxels
    array[tuple(np.rint(knee.labels.grid.indices(centres[within(surface.regions[vertices], part)])).astype(int).T)] = 0
    before, after = measured(knee.labels), measured(knee.labels.with_array(array))
    assert before["MT_dABp"] < 2
    assert after["MT_tAB"] == pytest.approx(before["MT_tAB"], rel=0.08)
    assert after[f"{part}_dABp"] > 80
    assert after["LT_ThCtAB_aMe"] == pytest.approx(before["LT_ThCtAB_aMe"], abs=0.01)


def test_thick_slices_do_not_read_as_bare_bone():
    thin = mean_knee()
    thick = LabelMap(thin.array[1::6], thin.affine @ np.diag([6, 1, 1, 1]))
    found, true = measured(thick), measured(thin)
    for plate in ("cMF", "cLF"):
        assert found[f"{plate}_dABp"] < true[f"{plate}_dABp"] + 4
        assert found[f"{plate}_ThCtAB_aMe"] == pytest.approx(true[f"{plate}_ThCtAB_aMe"], abs=0.1)


def test_what_cannot_be_measured_is_nan_with_a_reason(knee, row):
    upright = knee.labels.upright()
    array = upright.array
    cut = measured(upright.with_array(array[: int(0.72 * len(array))]))
    assert np.isnan(cut["MT_ThCtAB_aMe"])
    assert "cut off" in cut["reason"]
    assert cut["LT_ThCtAB_aMe"] == pytest.approx(row["LT_ThCtAB_aMe"], abs=0.05)
    for values, words in (
        ((0, 1, 2, 3, 0, 5, 6, 7), "no tibial cartilage"),
        ((0, 0, 2, 0, 4, 0, 6, 0), "no tibia"),
        ((0, 5, 1, 6, 2, 7, 4, 0), "--label-scheme"),
        ((0,) * 8, "nothing is labelled"),
    ):
        found = measured(upright.with_array(np.array(values, np.uint8)[array]))
        assert np.isnan(found["MT_ThCtAB_aMe"])
        assert words in found["reason"]


def test_the_command_writes_table_dictionary_and_maps(knee, row, tmp_path, run):
    chondra.write_volume(knee.labels, tmp_path / "=k.nii")
    run("measure", tmp_path / "=k.nii", "-o", tmp_path / "m.csv", "--maps", tmp_path, "--femoral-extent", 60)
    table = pd.read_csv(tmp_path / "m.csv")
    assert table["case"][0] == "'=k"
    assert table["cMF_tAB"][0] < 0.9 * row["cMF_tAB"]
    assert pd.read_csv(tmp_path / "m.dictionary.csv")["column"].tolist() == list(table.columns)
    mesh = trimesh.load(tmp_path / "=k" / "tibia.ply", process=False)
    assert {"thickness", "region"} <= set(mesh.metadata["_ply_raw"]["vertex"]["data"].dtype.names)
    assert mesh.area / 100 == pytest.approx(row["T_tAB"], rel=0.1)
    thickness = chondra.read_scan(tmp_path / "=k" / "thickness.nii.gz").array
    assert np.nanmean(thickness[knee.labels.array == 4]) == pytest.approx(row["T_ThCcAB_aMe"], rel=0.25)


def test_a_known_thinning_is_recovered_with_the_knee_moved(tmp_path):
    found = chondra.change(mean_knee(), mean_knee(0.1, degrees=5), tmp_path).iloc[0]
    assert found[THICKNESS].tolist() == pytest.approx([-0.1] * 4, abs=0.03)
    assert np.nanmean(chondra.read_scan(tmp_path / "change.nii.gz").array) == pytest.approx(-0.1, abs=0.04)


def test_change_refuses_the_other_knee(knee):
    with pytest.raises(chondra.InputError, match="one knee"):
        chondra.change(knee.labels, mirrored(knee.labels))


def test_a_real_mask_has_the_experts_columns_and_usual_values(data):
    found = measured(data / "oai_dess_masks" / "9002817_00m.nii.gz")
    assert set(pd.read_csv(data / "oai_expert_readings.csv").columns) - set(found.index) == {"mask"}
    assert all(1.2 < value < 2.6 for value in found[THICKNESS])
    assert 9 < found["MT_tAB"] < 15
