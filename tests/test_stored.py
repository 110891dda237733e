"""Models that earlier releases wrote, each from one simulated knee.

To keep them small, the networks are narrow and have random weights, and each patchcut model knows one bone.
"""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import chondra
from chondra.io.archive import PACKAGE_DATA, read_archive

STORED = Path(__file__).parent / "stored"
RELEASES = {"0.1.0": STORED / "format-1", "0.2.0": STORED / "release-0.2.0"}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("method", ["patchcut", "asm", "network"])
def test_stored_models_open_whole(release, method, tmp_path):
    """Saved again, they hold all that they held, beside what this release states in addition."""
    path = RELEASES[release] / f"{method}.zip"
    (chondra.load_asm if method == "asm" else chondra.load_model)(path).save(tmp_path / "again.zip")
    stored, again = asdict(read_archive(path)), asdict(read_archive(tmp_path / "again.zip"))
    assert stored["provenance"]["chondra_version"] == release
    for part in ("settings", "provenance", "arrays", "files"):
        np.testing.assert_equal({key: again[part][key] for key in stored[part]}, stored[part])


@pytest.mark.parametrize("release", RELEASES)
def test_stored_patchcut_models_keep_the_network_that_they_were_made_with(release):
    frozen = read_archive(PACKAGE_DATA / "locator-1.zip").files["coarse.onnx"]
    assert chondra.load_model(RELEASES[release] / "patchcut.zip").locator == frozen


def test_a_stored_patchcut_model_still_segments_without_the_built_in_network(knee, monkeypatch):
    monkeypatch.setattr("chondra.segmentation.network.model.NetworkModel.locate", None)
    labels = chondra.load_model(RELEASES["0.1.0"] / "patchcut.zip").segment(knee.scan)
    errors = chondra.compare(labels, knee.labels).set_index("tissue")["average_mm"]
    assert (errors[["femur", "femoral_cartilage"]] < knee.scan.spacing.min()).all(), errors  # within a pixel
