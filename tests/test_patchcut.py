import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import dice
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

import chondra
from chondra.segmentation.patchcut.branch import BoneEnergy, branch_and_mincut
from chondra.segmentation.patchcut.mincut import cut_cost, min_cut, voxel_graph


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


@pytest.fixture(scope="module")
def unseen():
    return chondra.simulate_knee("spgr", seed=99, pixel_mm=0.7, slice_mm=2.0, severity=0.1)


@pytest.mark.parametrize(
    ("options", "bone", "cartilage"),
    [((), 0.95, 0.7), (("--bones", "mincut"), 0.93, 0.65), (("--preset", "paper"), 0.8, 0.35)],
)
def test_train_segment_and_evaluate(dataset, unseen, tmp_path, run, options, bone, cartilage):
    chondra.write_volume(unseen.scan, tmp_path / "scan.nii")
    assert (
        "pieces of its training scans"
        in run("train", dataset, "--method", "patchcut", *options, "-o", tmp_path / "m.zip").out
    )
    run("segment", tmp_path / "scan.nii", "--model", tmp_path / "m.zip", "-o", tmp_path / "labels.nii")
    labels = chondra.read_labels(tmp_path / "labels.nii")
    assert min(dice(labels, unseen.labels, value) for value in (1, 3)) > bone
    assert dice(labels, unseen.labels, 2) > cartilage
