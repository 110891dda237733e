"""Files that release 0.1.0 wrote, from one simulated knee. The network's weights are random, to keep it small."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from phantoms import dice

import chondra
from chondra.io.archive import read_archive

STORED = Path(__file__).parent / "stored" / "format-1"


@pytest.mark.parametrize("method", ["patchcut", "asm", "network"])
def test_stored_models_open_whole(method, tmp_path):
    path = STORED / f"{method}.zip"
    (chondra.load_asm if method == "asm" else chondra.load_model)(path).save(tmp_path / "again.zip")
    np.testing.assert_equal(asdict(read_archive(tmp_path / "again.zip")), asdict(read_archive(path)))


def test_a_stored_patchcut_model_still_segments(knee):
    labels = chondra.load_model(STORED / "patchcut.zip").segment(knee.scan)
    assert dice(labels, knee.labels, 1) > 0.93
    assert dice(labels, knee.labels, 2) > 0.6
