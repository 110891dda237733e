import numpy as np
import pandas as pd
import pytest
import trimesh
from phantoms import coarse_knee, drawn_knee, erased, hole_area, mirrored, reordered, spherical_cap
from scipy import ndimage

import chondra
from chondra import LabelMap
from chondra.anatomy import shape_model, warp
from chondra.anatomy.atlas import ATLAS_PATH, ATLAS_VERSION, atlas_bones, atlas_landmarks, joint_surface
from chondra.study.records import file_digest
from chondra.volume import QUARTER_TURNS, Grid, Volume

THICKNESS = [f"{plate}_ThCtAB_aMe" for plate in ("MT", "LT", "cMF", "cLF")]


def measured(labels, **options):
    return chondra.measure(labels, **options).iloc[0]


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
    assert "not upright" in other["notes"]


def test_a_given_side_wins_and_a_conflict_is_reported(knee):
    found = measured(knee.labels, side="left")
    assert found["side"] == "left"
    assert "anatomy is that of a right knee" in found["reason"]


def denuded_cm2(found, plate):
    return found[f"{plate}_tAB"] - found[f"{plate}_cAB"]


def tibial_shadow_cm2(labels):
    """The area of the tibial cartilage as seen from above, which needs neither a mesh nor the atlas."""
    upright = labels.upright()
    return (upright.array == 4).any(axis=2).sum() * upright.spacing[:2].prod() / 100


DEFECTS = {
    "hole": lambda x, y, z: np.hypot(x - 20, y + 6) < 6,
    "to the rim": lambda x, y, z: x > 23,
    "nearly all": lambda x, y, z: x > 9,
}


@pytest.mark.parametrize("defect", DEFECTS)
@pytest.mark.parametrize("shape", [{"person": 1}, {"person": 2, "rim_mm": 1}])
def test_lost_cartilage_is_denuded_bone_in_knees_that_are_not_the_atlas(shape, defect):
    sound = coarse_knee(**shape)
    diseased = erased(sound, 4, DEFECTS[defect])
    before, after = measured(sound), measured(diseased)
    assert before["MT_dABp"] < 2
    assert after["MT_tAB"] == pytest.approx(before["MT_tAB"], rel=0.15)
    assert denuded_cm2(after, "MT") == pytest.approx(tibial_shadow_cm2(sound) - tibial_shadow_cm2(diseased), rel=0.3)
    assert after["LT_ThCtAB_aMe"] == pytest.approx(before["LT_ThCtAB_aMe"], abs=0.01)


def test_lost_cartilage_is_denuded_bone_in_a_real_knee_that_the_atlas_never_saw(data):
    sound = chondra.read_labels(data / "oai_dess_masks" / "9003430_00m.nii.gz").upright()
    edge = np.quantile(np.argwhere(sound.array == 4)[:, 0], 0.85)
    array = sound.array.copy()
    array[int(edge) :][array[int(edge) :] == 4] = 0
    before, after = measured(sound), measured(sound.with_array(array))
    assert after["MT_tAB"] == pytest.approx(before["MT_tAB"], rel=0.15)
    lost = tibial_shadow_cm2(sound) - tibial_shadow_cm2(sound.with_array(array))
    assert denuded_cm2(after, "MT") - denuded_cm2(before, "MT") == pytest.approx(lost, rel=0.3)


def test_a_released_atlas_never_changes():
    assert {ATLAS_VERSION: file_digest(ATLAS_PATH)[:16]} == {1: "66a9571444961ce2"}


def test_measures_do_not_need_the_simulators_shapes(monkeypatch, tmp_path):
    monkeypatch.setattr(shape_model, "SHAPE_MODEL_PATH", tmp_path / "absent.zip")
    for loader in (shape_model.built_in_shapes, atlas_bones, atlas_landmarks, joint_surface):
        loader.cache_clear()
    assert measured(coarse_knee())["status"] == "ok"


def test_the_compiled_warp_agrees_with_scipy():
    rng = np.random.default_rng(0)
    grid = Grid.spanning((0, 0, 0), (20, 15, 25), 1.0)
    field = Volume(rng.random(grid.shape, np.float32), grid.affine)
    source = rng.uniform(0, 20, (12, 3))
    shift = np.array([0.3, -1.6, 2.25])
    (warped,) = warp.warp_volumes([field], source, source + shift, grid)
    assert warped.array == pytest.approx(ndimage.shift(field.array, shift, order=1, mode="nearest"), abs=1e-3)


def test_a_wrong_option_is_an_error_and_a_scheme_applies_in_memory():
    labels = coarse_knee()
    with pytest.raises(TypeError):
        chondra.measure(labels, femoral_extend=60)
    renumbered = Volume(labels.array * 10, labels.affine)
    scheme = {10 * tissue.value: tissue.key for tissue in chondra.Tissue}
    assert measured(renumbered, label_scheme=scheme)[THICKNESS].tolist() == measured(labels)[THICKNESS].tolist()


def test_thick_slices_do_not_read_as_bare_bone():
    thin = drawn_knee()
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
        assert found["status"] != "ok"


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


def test_a_real_mask_has_the_experts_columns_and_usual_values(data):
    found = measured(data / "oai_dess_masks" / "9002817_00m.nii.gz")
    assert set(pd.read_csv(data / "oai_expert_readings.csv").columns) - set(found.index) == {"mask"}
    assert all(1.2 < value < 2.6 for value in found[THICKNESS])
    assert 9 < found["MT_tAB"] < 15
