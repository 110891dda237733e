"""Other people's masks, and masks of both knees."""

import numpy as np
import pytest
from phantoms import coarse_knee, erased

import chondra
from chondra.morphometry.columns import NUMERIC

KEY_MEASURES = ["MT_ThCtAB_aMe", "cLF_ThCtAB_aMe", "T_VC", "F_VC", "MM_volume", "LM_volume"]


def measured(array):
    return chondra.measure(coarse_knee().with_array(array))


@pytest.fixture(scope="module")
def sound():
    return chondra.measure(coarse_knee()).iloc[0]


def test_a_sound_mask_has_no_findings(sound):
    assert sound[["status", "reason", "notes"]].tolist() == ["ok", "", ""]


@pytest.mark.parametrize(
    ("cartilage", "value", "plate", "keep_patella"),
    [(4, 5, "LT", False), (4, 6, "LT", False), (2, 5, "cLF", False), (4, 5, "LT", True)],
)
def test_a_plate_under_a_patellar_value_is_not_bare_bone(cartilage, value, plate, keep_patella):
    labels = coarse_knee()
    lateral = erased(labels, cartilage, lambda x, y, z: (x < 0) & (y > -14)).array != labels.array
    others = labels.array if keep_patella else labels.array * ~np.isin(labels.array, (5, 6))
    row = measured(np.where(lateral, value, others)).iloc[0]
    assert row["status"] == "check"
    assert np.isnan(row[f"{plate}_ThCtAB_aMe"])
    assert "--label-scheme" in row["reason"]


@pytest.mark.parametrize("value", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("place", [np.s_[2:8, 2:12, 2:12], np.s_[30:36, -12:-2, -14:-4]])
def test_islands_are_left_out(sound, value, place):
    array = coarse_knee().array.copy()
    array[place] = np.where(array[place], array[place], value)
    (row,) = measured(array).to_dict("records")
    assert [row[name] for name in KEY_MEASURES] == pytest.approx(sound[KEY_MEASURES].tolist(), rel=0.005)
    assert "left out" in row["reason"] + row["notes"]


@pytest.mark.parametrize(
    ("axis", "step", "values"), [(0, 2, (2, 4, 6)), (0, 3, (4,)), (1, 2, (2, 4)), (0, 2, range(1, 8)), (2, 4, (3, 4))]
)
def test_labels_on_some_slices_only_are_not_measured(axis, step, values):
    array = coarse_knee().array
    skipped = np.indices(array.shape)[axis] % step > 0
    row = measured(array * ~(skipped & np.isin(array, values))).iloc[0]
    assert np.isnan(row["LT_ThCtAB_aMe"])
    assert "skip" in row["reason"]
    assert row["status"] != "ok"


def test_one_forgotten_slice_is_a_doubt():
    array = coarse_knee().array.copy()
    array[50][np.isin(array[50], (2, 4))] = 0
    row = measured(array).iloc[0]
    assert row["status"] == "check"
    assert "missing on one sagittal slice" in row["reason"]


@pytest.mark.parametrize(("slices", "rows"), [(None, 2), (34, None), (16, 1)])
def test_a_second_knee_whole_or_in_part_leaves_the_first_alone(sound, slices, rows):
    array = coarse_knee().array
    table = measured(np.concatenate([array, array[::-1][:slices]]))
    assert rows in (None, len(table))
    assert table["side"][0] == "right"
    assert table.loc[0, KEY_MEASURES].tolist() == pytest.approx(sound[KEY_MEASURES].tolist(), rel=0.01)
    assert table["status"][0] == "ok"


def test_a_second_knee_that_cannot_be_measured_costs_only_itself(sound):
    array = coarse_knee().array
    block = np.zeros_like(array)
    block[15:60, 30:110, 70:140], block[15:60, 30:110, 5:60], block[15:60, 30:110, 62:68] = 1, 3, 7
    (row,) = measured(np.concatenate([array, block])).to_dict("records")
    assert [row[name] for name in NUMERIC] == pytest.approx(sound[NUMERIC].tolist(), rel=0.02, abs=0.2, nan_ok=True)
    assert "second knee" in row["notes"]
