from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import dice
from PIL import Image
from scipy.spatial.distance import directed_hausdorff
from skimage.draw import polygon2mask
from skimage.feature import local_binary_pattern as reference_pattern

import chondra
from chondra import InputError, Volume
from chondra.evaluation.asm_experiment import hausdorff
from chondra.io.geometry import orientation_code
from chondra.segmentation.asm.appearance import (
    chi_square,
    describe_landmarks,
    fit_appearance,
    mahalanobis,
    profile,
    square_bins,
)
from chondra.segmentation.asm.curves import filled
from chondra.segmentation.asm.landmarks import outline_of, values_at
from chondra.segmentation.asm.lbp import local_binary_pattern
from chondra.segmentation.asm.search import PaperSearch
from chondra.segmentation.asm.settings import Variant
from chondra.segmentation.asm.shape import fit_shape_model
from chondra.segmentation.asm.slices import slices_of_volume
from chondra.segmentation.asm.tracing import best_path
from chondra.segmentation.asm.training import longest_band

PAPERS_WEAKEST_DICE = 0.70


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


def test_the_tracer_and_the_papers_search_each_find_the_band(dataset, tmp_path):
    """The paper reports Dice 0.81 for median LBP and 0.70 for grey profiles, its weakest method.

    With two knees to learn from, its best variant must reach the weaker figure, and the tracer must do so alone.
    """
    scores = chondra.crossval(dataset, tmp_path, method="asm", starts=5, jitter_mm=1)
    means = scores.groupby("variant")["dice"].mean()
    assert len(means) == 12
    assert means["default"] > PAPERS_WEAKEST_DICE
    assert means["median-lbp-r1"] > PAPERS_WEAKEST_DICE
    assert len(pd.read_csv(tmp_path / "comparisons.csv")) == 2 * 66


@pytest.mark.parametrize(
    "variant", [Variant("profile"), Variant("lbp"), Variant("median-lbp", 2)], ids=lambda v: v.name
)
def test_the_papers_search_moves_onto_the_band_that_it_learnt(clicked, variant, monkeypatch):
    """It starts a little too small, within its reach of the band, so a search that stayed put would fail."""
    monkeypatch.setattr("chondra.segmentation.asm.search.START_FACTOR", 0.97)
    truth = longest_band(slices_of_volume(clicked[0].scan, clicked[0].labels))
    landmarks, ends = truth.outline.landmarks, truth.outline.inner[[0, -1]]
    shape = fit_shape_model(np.array([landmarks, landmarks + 0.01j * np.arange(42)]))
    noisy = [truth.image + np.random.default_rng(n).normal(0, 0.01, truth.image.shape).astype("f4") for n in range(12)]
    appearance = fit_appearance(np.array([describe_landmarks(image, landmarks, variant) for image in noisy]), variant)
    fit = PaperSearch(truth.image, shape, appearance, variant)(ends)
    assert np.abs(shape.start(ends, 0.97) - landmarks).mean() > 2
    assert np.abs(fit.outline.polygon - landmarks).mean() < 1


@given(st.integers(0, 10**6))
def test_median_lbp_agrees_with_its_definition(seed):
    image = np.random.default_rng(seed).integers(0, 6, (7, 8)).astype(np.float32)
    padded = np.pad(image, 1)
    samples = np.stack([padded[1:-1, 2:], padded[:-2, 1:-1], padded[1:-1, :-2], padded[2:, 1:-1]])
    passed = samples >= np.median([*samples, image], axis=0)
    assert np.array_equal(local_binary_pattern(image, 4, median=True), np.tensordot([1, 2, 4, 8], passed, 1))
    assert np.array_equal(local_binary_pattern(image, 4, median=True, weighted=False), passed.sum(axis=0))


@given(st.integers(0, 10**6))
def test_polygon_filling_and_hausdorff_distance_agree_with_the_libraries(seed):
    first, second = np.random.default_rng(seed).uniform(-5, 35, (2, 9, 2))
    assert np.array_equal(filled(first @ (1, 1j), (30, 25)), polygon2mask((30, 25), first))
    expected = max(directed_hausdorff(first, second)[0], directed_hausdorff(second, first)[0])
    assert hausdorff(first @ (1, 1j), second @ (1, 1j)) == pytest.approx(expected)


@given(st.integers(0, 10**6))
def test_the_best_path_equals_exhaustive_search(seed):
    gains, offsets = np.random.default_rng(seed).normal(size=(5, 3)), np.array([-2, 0, 2])

    def gain(path):
        return gains[range(5), path].sum() - 0.2 * np.square(np.diff(offsets[list(path)])).sum()

    path, total = best_path(gains, offsets, 0.2)
    assert total == pytest.approx(gain(path)) == max(map(gain, product(range(3), repeat=5)))


@given(st.integers(0, 10**6))
def test_appearance_distances_agree_with_their_equations(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 9, (20, 20)).astype(np.float32)
    squares = [
        image[rows, columns] for rows in (slice(6, 11), slice(10, 15)) for columns in (slice(4, 9), slice(8, 13))
    ]
    histograms = np.concatenate([np.bincount(square.astype(int).ravel(), minlength=256) for square in squares])
    mean = np.bincount(square_bins(image, 5, 12), minlength=1024).astype(float)
    filled_bins = histograms + mean > 0
    expected = (np.square(histograms - mean)[filled_bins] / (histograms + mean)[filled_bins]).sum()
    assert chi_square(square_bins(image, 10, 8), mean) == pytest.approx(expected)

    normal = np.exp(1j * rng.uniform(0, 6))
    steps = np.diff(values_at(image.astype(float), 9.3 + 10.6j + np.arange(-3, 4) * normal))
    found = profile(image, 9.3 + 10.6j, normal)
    assert found == pytest.approx(steps / np.abs(steps).sum(), abs=1e-5)
    precision = np.diag(rng.uniform(1, 2, 6)) + 0.1
    assert mahalanobis(found, np.zeros(6), precision) == pytest.approx(found @ precision @ found)


def test_a_contour_is_written_under_the_files_own_header(clicked, tmp_path):
    knee, _, ends = clicked
    chondra.write_volume(knee.scan.with_affine(np.diag([*knee.scan.spacing, 1])), tmp_path / "scan.nii")
    labels = chondra.contour(tmp_path / "scan.nii", ends, orientation=orientation_code(knee.scan.affine)).labels
    assert labels.grid.matches(chondra.read_scan(tmp_path / "scan.nii").grid)
    assert dice(labels, chondra.contour(knee.scan, ends).labels, 2) > 0.99
