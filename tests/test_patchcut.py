import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, sparse
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial.distance import cdist

import chondra
from chondra import InputError, Tissue
from chondra.segmentation.locate import NoKneeError
from chondra.segmentation.patchcut.branch import BoneEnergy, branch_and_mincut
from chondra.segmentation.patchcut.features import Pyramid
from chondra.segmentation.patchcut.mincut import cut_cost, min_cut, voxel_graph
from chondra.segmentation.patchcut.potentials import boundary_probability, region_probability
from chondra.segmentation.patchcut.references import _best_matches, _unit_patches
from chondra.segmentation.patchcut.samples import Sampler


@given(st.integers(0, 10**6))
def test_min_cut_equals_scipys_maximum_flow(seed):
    rng = np.random.default_rng(seed)
    _, neighbours = voxel_graph(rng.random((5, 6, 7)) < 0.85)
    count = len(neighbours)
    links, gain = rng.integers(0, 9, (count, 3)).astype(np.float32), rng.integers(-20, 21, count).astype(np.float32)
    capacity = np.zeros((count + 2, count + 2), np.int32)
    for node, axis in np.argwhere(neighbours[:, ::2] >= 0):
        capacity[node, neighbours[node, 2 * axis]] = capacity[neighbours[node, 2 * axis], node] = links[node, axis]
    capacity[count, :count], capacity[:count, count + 1] = np.maximum(gain, 0), np.maximum(-gain, 0)
    inside = min_cut(neighbours, links, gain)
    cost = cut_cost(neighbours, links, inside) - gain[inside].sum() + gain[gain > 0].sum()
    assert cost == maximum_flow(sparse.csr_array(capacity), count, count + 1).flow_value


@given(st.integers(0, 10**6))
def test_branch_and_mincut_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    voxels, neighbours = voxel_graph(np.ones((8, 8, 8), bool))
    evidence = (3 - np.linalg.norm(voxels - rng.uniform(2, 5, 3), axis=1) + rng.normal(0, 2, 512)).astype(np.float32)
    energy = BoneEnergy(neighbours, rng.random((512, 3), np.float32), evidence, 0.7)
    centres = rng.uniform(1, 6, (20, 3))
    priors = (np.linalg.norm(voxels - centres[:, None], axis=2) - 3).astype(np.float32)
    energies = [energy.minimise(prior, prior)[0] for prior in priors]
    assert energies[branch_and_mincut(energy, priors.__getitem__, centres)[0]] == pytest.approx(min(energies), abs=1e-3)


@given(st.integers(0, 10**6))
def test_the_voxel_graph_joins_face_neighbours(seed):
    mask = np.random.default_rng(seed).random((4, 5, 3)) < 0.7
    voxels, neighbours = voxel_graph(mask)
    assert np.array_equal(voxels, np.argwhere(mask))
    node_at = {tuple(voxel): node for node, voxel in enumerate(voxels)}
    steps = [sign * axis for axis in np.eye(3, dtype=int) for sign in (1, -1)]
    assert neighbours.tolist() == [[node_at.get(tuple(voxel + step), -1) for step in steps] for voxel in voxels]


@given(st.integers(0, 10**6))
def test_reference_patches_are_those_of_highest_correlation_within_reach(seed):
    rng = np.random.default_rng(seed)
    image, radius = rng.random((9, 9, 9), np.float32), np.array([1, 2, 1])
    anchors, points = rng.integers(0, 9, (3, 3)), rng.integers(0, 9, (30, 3))
    windows = sliding_window_view(np.pad(image, radius[:, None], "edge"), 2 * radius + 1)
    own, others = (windows[tuple(centres.T)].reshape(len(centres), -1) for centres in (anchors, points))
    expected = np.where(cdist(anchors, points) <= 4, 1 - cdist(own, others, "correlation"), -1)
    patches = _unit_patches(image, anchors, radius), _unit_patches(image, points, radius)
    best, ncc = _best_matches(patches[0], anchors.astype(float), patches[1], points.astype(float), 4.0)
    assert ncc == pytest.approx(expected.max(axis=1), abs=1e-4)
    assert ncc == pytest.approx(expected[range(3), best], abs=1e-4)


def density(values, bins):
    counts = np.bincount(values, minlength=bins).astype(float)
    counts[1:-1] = np.convolve(counts, (0.25, 0.5, 0.25), "valid")
    return counts / max(counts.sum(), 1) + 1e-3


@given(st.integers(0, 10**6))
def test_the_potentials_follow_lees_equations(seed):
    rng = np.random.default_rng(seed)
    distance = np.linspace(-3, 3.5, 120, dtype=np.float32)
    inside = distance < 0
    patch, reference = (inside + rng.normal(0, 0.4, (2, 120))).astype(np.float32)

    level = ((patch - patch.min()) * 23.99 / np.ptp(patch)).astype(int)
    cartilage, other = density(level[inside], 24), density(level[~inside], 24)
    by_intensity = (cartilage / (cartilage + other))[level]
    confidence = 1 - np.average(np.abs(inside - by_intensity), weights=np.exp(-np.square(distance / 1.5)))
    by_shape = 1 - np.exp(-np.square(distance / np.interp(confidence, (0.6, 1), (0.4, 2))))
    region = region_probability(patch, distance)
    assert region == pytest.approx((1 - by_shape) * by_intensity + by_shape * inside, abs=1e-3)

    def contrasts(image):
        return np.minimum((np.abs(np.diff(image)) * 6 / image.std()).astype(int), 11)

    inside_of_pair = inside[1:].astype(int) + inside[:-1]
    outer, across, inner = (density(contrasts(reference)[inside_of_pair == n], 12)[contrasts(patch)] for n in range(3))
    mean_region = (region[1:] + region[:-1]) / 2
    expected = mean_region * across / (across + inner) + (1 - mean_region) * across / (across + outer)
    in_a_row = voxel_graph(np.ones((120, 1, 1), bool))[1]
    assert boundary_probability(patch, reference, distance, region, in_a_row)[:-1, 0] == pytest.approx(
        expected, abs=1e-3
    )


BONES, CARTILAGE = ["femur", "tibia"], ["femoral_cartilage", "tibial_cartilage"]
PIXEL_MM = 0.7
LEES_FEMUR_ERROR_MM = 1.37  # the average surface distance that the paper reports
PAPERS_VOXEL_MM = 0.8  # it works at half of SKI10's resolution


def errors_mm(labels, truth):
    return chondra.compare(labels, truth).set_index("tissue")["average_mm"]


@pytest.fixture(scope="module")
def unseen():
    return chondra.simulate_knee("spgr", seed=99, pixel_mm=PIXEL_MM, slice_mm=2.0, severity=0.1)


@pytest.fixture(scope="module")
def model_file(dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("patchcut") / "model.zip"
    chondra.train(dataset, path, method="patchcut")
    return path


def test_an_unseen_knees_cartilage_is_found_to_within_a_pixel(model_file, unseen, tmp_path, run):
    chondra.write_volume(unseen.scan, tmp_path / "scan.nii")
    run("segment", tmp_path / "scan.nii", "--model", model_file, "-o", tmp_path / "labels.nii")
    errors = errors_mm(tmp_path / "labels.nii", unseen.labels)
    assert (errors[BONES] < LEES_FEMUR_ERROR_MM).all(), errors
    assert (errors[CARTILAGE] < PIXEL_MM).all(), errors


def test_the_papers_method_gives_back_a_knee_that_it_learnt(dataset, tmp_path, run):
    """It moves training masks without scaling them, so it needs dozens of knees to fit an unseen one."""
    scan, truth = chondra.read_scan(dataset / "image-002.nii.gz"), dataset / "labels-002.nii.gz"
    printed = run("train", dataset, "--method", "patchcut", "--preset", "paper", "-o", tmp_path / "model.zip")
    assert "pieces of its training scans" in printed.out
    errors = errors_mm(chondra.segment(scan, model=tmp_path / "model.zip"), truth)
    assert (errors[BONES] < LEES_FEMUR_ERROR_MM).all(), errors
    assert (errors[CARTILAGE] < PAPERS_VOXEL_MM).all(), errors


def test_ignored_voxels_teach_nothing(unseen):
    """Every other slice is ignored, and wrongly labelled as femur."""
    ignored = np.zeros(unseen.labels.array.shape, bool)
    ignored[:, :, ::2] = True
    labels = unseen.labels.with_array(ignored).upright()
    sampler = Sampler(labels, unseen.scan.with_array(ignored).upright(), np.random.default_rng(0))
    pyramid = Pyramid.of(unseen.scan.upright())
    _, classes = sampler.regions(pyramid, {Tissue.FEMUR: labels.grid.corners.mean(axis=0, keepdims=True)})
    assert len(classes) > 500
    assert not classes.any()


def test_a_model_searches_by_itself_where_the_network_sees_no_knee(model_file, unseen, monkeypatch):
    def blind(*_, **__):
        raise NoKneeError("no knee was found")

    monkeypatch.setattr("chondra.segmentation.patchcut.model.find_knees", blind)
    model = chondra.load_model(model_file)
    errors = errors_mm(model.segment(unseen.scan), unseen.labels)
    assert (errors[CARTILAGE] < PIXEL_MM).all(), errors
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).random(unseen.scan.array.shape, np.float32), (6, 6, 2))
    with pytest.raises(InputError, match="found"):
        model.segment(unseen.scan.with_array(blobs))
