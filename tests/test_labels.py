"""Other people's label maps."""

import json

import nrrd
import numpy as np
import pytest

import chondra
from chondra import InputError, LabelMap, Volume
from chondra.findings import Severity, collected_findings
from chondra.io.datasets import find_cases
from chondra.io.labels import partial_labels
from chondra.io.options import ReadOptions
from chondra.io.schemes import value_named


def row_of(*values):
    return np.array(values, np.uint8).reshape(-1, 1, 1).repeat(3, axis=1).repeat(3, axis=2)


def slicer_file(path, *layers):
    """Each layer is a row of values, and their names."""
    header = {"space": "left-posterior-superior", "kinds": ["list", "domain", "domain", "domain"]}
    header["space directions"] = np.vstack([np.full(3, np.nan), np.eye(3)])
    segments = [(layer, *item) for layer, (_, names) in enumerate(layers) for item in names.items()]
    for number, (layer, value, name) in enumerate(segments):
        header |= {f"Segment{number}_Name": name, f"Segment{number}_LabelValue": value, f"Segment{number}_Layer": layer}
    nrrd.write(str(path), np.stack([row_of(*values) for values, _ in layers]), header)
    return path


@pytest.mark.parametrize(
    ("value", "names"),
    [
        (1, ["femur", "Femur_R", "femur_left", "Left Femur", "femoral bone", "distal femur 2", "FemurBone"]),
        (2, ["femoral_cartilage", "Cartilage (femur)", "FemCart", "femoralcartilage", "fem. cart. L"]),
        (4, ["medial tibial cartilage", "tibia_cart_lat"]),
        (7, ["Meniscus", "lateral_meniscus_R", "menisci"]),
        (0, ["background", "patellar tendon", "ACL", "infrapatellar fat pad", "fibula", "meniscofemoral ligament"]),
        (None, ["femoral cartilage defect", "cartilage defect", "femur BML", "meniscus tear", "tibial osteophyte"]),
        (None, ["cartilage", "patellofemoral cartilage", "tibia and fibula", "no femur", "femoral cartilage fat sat"]),
    ],
)
def test_names(value, names):
    assert {name: value_named(name) for name in names} == dict.fromkeys(names, value)


def test_overlapping_layers_give_one_result_in_either_order_and_a_doubt(tmp_path):
    bone, cartilage = ((1, 1, 1, 0), {1: "Tibia_R"}), ((0, 0, 1, 1), {1: "Tibial cartilage"})
    for layers in ((bone, cartilage), (cartilage, bone)):
        with collected_findings() as findings:
            labels = chondra.read_labels(slicer_file(tmp_path / "drawn.seg.nrrd", *layers))
        assert labels.array[:, 0, 0].tolist() == [3, 3, 4, 4]
        assert [(finding.code, finding.severity) for finding in findings] == [("layers-overlap", Severity.DOUBT)]


def test_a_defect_is_not_cartilage(tmp_path):
    names = {1: "femoral cartilage", 2: "femoral cartilage defect"}
    with pytest.raises(InputError, match="'femoral cartilage defect' is no known tissue"):
        chondra.read_labels(slicer_file(tmp_path / "a.seg.nrrd", ((1, 2, 1), names)))
    assert chondra.read_labels(slicer_file(tmp_path / "b.seg.nrrd", ((1, 0, 1), names))).tissues() == [2]


def test_a_scheme_applies_to_files_and_objects_alike(tmp_path):
    theirs = Volume(row_of(*range(11)), np.eye(4))
    chondra.write_volume(theirs, tmp_path / "a.nii")
    for source in (theirs, tmp_path / "a.nii"):
        labels = chondra.read_labels(source, label_scheme="pymskt", spacing=(2, 1, 1))
        assert labels.array[:, 0, 0].tolist() == [0, 2, 4, 4, 6, 1, 3, 5, 0, 7, 7]
        assert labels.spacing.tolist() == [2, 1, 1]
        with pytest.raises(InputError, match="--label-scheme"):
            chondra.read_labels(source)
    assert chondra.read_labels(LabelMap(row_of(5), np.eye(4)), label_scheme="oaizib-cm").tissues() == [4]


def test_nnunet_regions_ignore_label_and_channels(tmp_path):
    for name in ("imagesTr/k_0000.nii", "imagesTr/k_0001.nii", "labelsTr/k.nii"):
        chondra.write_volume(Volume(row_of(0, 1, 2, 3, 4), np.eye(4)), tmp_path / name)
    labels = {"background": 0, "tibia": [1, 2, 3], "tibial cartilage": [2, 3], "ignore": 4}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, "channel_names": {"0": "CT", "1": "DESS"}}))
    with collected_findings() as findings:
        (case,) = find_cases(tmp_path)
    assert case.image.name == "k_0001.nii"
    assert [finding.code for finding in findings] == ["one-channel"]
    found = partial_labels(case.labels, ReadOptions(label_scheme=case.scheme))
    assert found.labels.array[:, 0, 0].tolist() == [0, 3, 4, 4, 0]
    assert found.ignored[:, 0, 0].tolist() == [False, False, False, False, True]


def test_a_result_is_read_in_the_scheme_that_fits_it(tmp_path):
    """OAIZIB-CM's 5 is lateral tibial cartilage, and chondra's is the patella."""
    chondra.write_volume(Volume(row_of(3, 4, 5, 0), np.eye(4)), tmp_path / "theirs.nii")

    def dice(result, **options):
        scores = chondra.evaluate(result, tmp_path / "theirs.nii", label_scheme="oaizib-cm", **options)
        return scores.set_index("tissue")["dice"]["tibial_cartilage"]

    assert dice(tmp_path / "theirs.nii") == 1
    assert dice(LabelMap(row_of(3, 4, 4, 5), np.eye(4))) == 1
    assert dice(tmp_path / "theirs.nii", result_scheme="chondra") == pytest.approx(2 / 3)


def test_ignored_voxels_are_not_scored():
    result, reference = LabelMap(row_of(1, 1, 1, 0), np.eye(4)), Volume(row_of(1, 9, 9, 0), np.eye(4))
    assert chondra.compare(result, reference, label_scheme="1=femur,9=ignore")["dice"].tolist() == [1]
