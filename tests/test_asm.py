import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage.feature import local_binary_pattern as reference_pattern

import chondra
from chondra import InputError, Volume
from chondra.segmentation.asm.landmarks import outline_of
from chondra.segmentation.asm.lbp import local_binary_pattern


@pytest.fixture(scope="module")
def clicked():
    """A knee, the slice with most femoral cartilage, and the two true ends there."""
    knee = chondra.simulate_knee("pd-fs", seed=2, severity=0, pixel_mm=0.4, slice_mm=4)
    cartilage = knee.labels.array == 2
    index = int(cartilage.sum(axis=(0, 1)).argmax())
    inner = outline_of(cartilage[:, ::-1, index].astype(np.float32)).inner
    return knee, index, np.array([(end.real, cartilage.shape[1] - 1 - end.imag, index) for end in inner[[0, -1]]])


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_lbp_agrees_with_scikit_image(radius):
    image = np.random.default_rng(0).integers(1, 60000, (40, 50))
    assert (
        local_binary_pattern(image.astype(np.float32), 8, radius) == reference_pattern(image, 8, radius)
    ).mean() > 0.999


def test_two_clicks_in_either_order_or_facing(clicked):
    knee, index, ends = clicked
    found = chondra.Contourer(knee.scan)(ends)
    drawn, true = found.labels.array[:, :, index] == 2, knee.labels.array[:, :, index] == 2
    assert found.converged
    assert 2 * (drawn & true).sum() / (drawn.sum() + true.sum()) > 0.75
    assert np.array_equal(chondra.Contourer(knee.scan)(ends[::-1]).labels.array, found.labels.array)
    turned = ends * (-1, 1, 1) + (len(drawn) - 1, 0, 0)
    other = chondra.Contourer(Volume(knee.scan.array[::-1], knee.scan.affine))(turned).labels.array[::-1]
    assert (other != found.labels.array).sum() < 0.01 * drawn.sum()


def test_propagation_stays_in_slices_with_cartilage(clicked):
    knee, _, ends = clicked
    slices = chondra.Contourer(knee.scan)(ends, propagate=True).labels.array.any(axis=(0, 1))
    assert slices.sum() > 1
    assert (knee.labels.array == 2).any(axis=(0, 1))[slices].all()


@pytest.mark.parametrize(
    ("second", "words"), [((9999, 5, 5), "outside"), ((200, 100, 6), "slice"), ((101, 100, 5), "apart|close")]
)
def test_bad_clicks(clicked, second, words):
    with pytest.raises(InputError, match=words):
        chondra.Contourer(clicked[0].scan)([(100, 100, 5), second])


def test_a_coronal_scan_is_refused(clicked):
    scan = clicked[0].scan
    with pytest.raises(InputError, match="sagittal"):
        chondra.Contourer(Volume(scan.array, scan.affine[[1, 0, 2, 3]]))(clicked[2])


def test_training_from_pictures_and_landmarks(clicked, tmp_path, run):
    knee, index, ends = clicked
    clicks = ["--ends", *(f"{i},{j},0" for i, j, _ in ends), "--pixel-mm", 0.4]
    for name in "abc":
        Image.fromarray(knee.scan.array[:, :, index].T).save(tmp_path / f"image-{name}.png")
    for name in "ab":
        Image.fromarray(np.uint8(255) * (knee.labels.array[:, :, index].T == 2)).save(tmp_path / f"labels-{name}.png")
    picture, output = tmp_path / "image-a.png", tmp_path / "out" / "contour.nii"
    run("contour", picture, *clicks, "-o", output, "--landmarks", tmp_path / "landmarks-c.csv")
    assert len(pd.read_csv(tmp_path / "landmarks-c.csv")) == 42
    run("train", tmp_path, "--method", "asm", "--pixel-mm", 0.4, "-o", tmp_path / "asm.zip")
    run("contour", picture, *clicks, "--model", tmp_path / "asm.zip", "-o", output)
    assert (knee.labels.array[:, :, index][chondra.read_labels(output).array[:, :, 0] == 2] == 2).mean() > 0.8


def test_the_experiment_covers_all_variants(dataset, tmp_path):
    scores = chondra.crossval(dataset, tmp_path, method="asm", starts=3)
    assert scores["variant"].nunique() == 12
    assert scores.groupby("variant")["dice"].mean().max() > 0.65
    assert pd.read_csv(tmp_path / "comparisons.csv")["anova_p"].min() < 0.05
