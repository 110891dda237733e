"""The bone stage: find each bone with the mean shape, then refine it with the training masks."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from chondra.anatomy.align import MIRROR, Freedom, fit_to_surface, misfit, rotation_about, translation
from chondra.anatomy.surfaces import signed_distance
from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.sampling.separable import regrid
from chondra.sampling.trilinear import resample, sample
from chondra.segmentation.classifier import Classifier
from chondra.segmentation.patchcut.band import Band
from chondra.segmentation.patchcut.branch import branch_and_mincut
from chondra.segmentation.patchcut.features import Pyramid, region_features
from chondra.segmentation.patchcut.locate import EVIDENCE_LIMIT, SEARCH_VOXEL_MM, Placed, locate
from chondra.segmentation.patchcut.settings import Settings
from chondra.tissues import Tissue
from chondra.volume import Volume, affine_from, transform_points

STORED_STEP_MM = 0.15
_KEPT_MASKS = 4
_DRIFT_MM = 18.0  # how far a bone may lie from where the femur suggests


@dataclass(frozen=True)
class TrainingMask:
    """In the bone's frame: signed distance in steps of ``STORED_STEP_MM``, and points on the surface."""

    distance: Volume
    points: Floats

    def distance_at(self, points: Floats, matrix: Floats) -> Floats:
        return sample(Volume(self.distance.array, matrix @ self.distance.affine), points) * STORED_STEP_MM


@dataclass(frozen=True)
class BoneModel:
    mean: Volume
    mean_points: Floats
    size: float  # of the training bones, relative to the frame
    masks: list[TrainingMask]
    boundary: Classifier


def region_evidence(pyramid: Pyramid, classifier: Classifier, bones: list[Tissue]) -> dict[Tissue, Volume]:
    """For each bone, the log-odds that a search voxel is in it."""
    grid = pyramid.image.grid.respaced(SEARCH_VOXEL_MM)
    logits = classifier.logits_at(grid.points().reshape(-1, 3), lambda some: region_features(pyramid, some, np.eye(3)))
    odds = logits if len(bones) == 1 else special.logit(special.softmax(logits, axis=1)[:, 1:])
    odds = np.clip(odds, -EVIDENCE_LIMIT / 2, EVIDENCE_LIMIT)
    return {bone: Volume(odds[:, n].reshape(grid.shape), grid.affine) for n, bone in enumerate(bones)}


def find_bone(
    pyramid: Pyramid,
    evidence: Volume,
    bone: Tissue,
    model: BoneModel,
    femur: Placed | None,
    settings: Settings,
) -> Placed:
    pivot = model.mean_points.mean(axis=0) if bone is Tissue.PATELLA else np.zeros(3)
    expected = evidence.grid.corners if femur is None else transform_points(femur.matrix, pivot[None])
    size = femur.size if femur is not None and bone is Tissue.PATELLA else model.size
    poses = [
        rotation_about(np.zeros(3), np.array([angle, 0, 0])) @ affine_from(size * mirror[:3, :3]) @ translation(-pivot)
        for mirror in (np.eye(4), MIRROR)
        for angle in settings.flexions_deg
    ]
    within = evidence.grid.box_around(expected, _DRIFT_MM)
    return locate(pyramid.smooth, evidence, model.mean, poses, within, settings.kept_translations)


def refine_bone(pyramid: Pyramid, placed: Placed, model: BoneModel, settings: Settings) -> Placed:
    """The best training mask and the best cut under it. The result lies on the image's own grid."""
    image = pyramid.image.grid
    mask, matrix = placed.mask, placed.matrix

    def posed(shape: Volume) -> Volume:
        around = image.cropped(image.box_around(transform_points(matrix, model.mean.grid.corners), 0))
        return resample(shape, around.respaced(2.0), np.linalg.inv(matrix))

    if settings.adapt_bones:
        for width_mm in (9, 7):
            matrix = _fitted(model.mean_points, _surface(mask, 2.0), _both_sides(matrix, model))
            mask = Band.round(posed(model.mean), 2.0, width_mm, pyramid, model.boundary, matrix).cut()

    surface = _surface(mask, 1.5)
    freedom: Freedom = "affine" if settings.adapt_bones else "translation"
    starts = [fit_to_surface(model.mean_points, surface, start, freedom) for start in _both_sides(matrix, model)]
    trials = [(training, start) for training in model.masks for start in starts]
    trials.sort(key=lambda trial: misfit(transform_points(trial[1], trial[0].points), surface))
    fits = [
        (training, fit_to_surface(training.points, surface, start, freedom)) for training, start in trials[:_KEPT_MASKS]
    ]
    choice = Band.round(surface, 1.4 if settings.adapt_bones else 0.8, 6, pyramid, model.boundary, matrix)
    priors = [training.distance_at(choice.points, fit) for training, fit in fits]
    best, inside = branch_and_mincut(choice.energy, priors.__getitem__, np.arange(len(fits))[:, None])
    mask, matrix = choice.mask(inside), fits[best][1]

    if settings.adapt_bones:
        return polish_bone(pyramid, Placed(mask, matrix), model)
    surface = _surface(mask, 1.0)
    upsampled = regrid(surface, image.cropped(image.box_around(surface.grid.corners, 0)))
    return Placed(upsampled.with_array(upsampled.array < 0), matrix)


def polish_bone(pyramid: Pyramid, placed: Placed, model: BoneModel) -> Placed:
    """Cuts in narrowing bands round the mask itself, the last on the image's own grid."""
    mask = Band.round(_surface(placed.mask, 1.5), 1.0, 3.5, pyramid, model.boundary, placed.matrix).cut()
    return Placed(Band.round(_surface(mask, 1.0), 0, 1.3, pyramid, model.boundary, placed.matrix).cut(), placed.matrix)


def _surface(mask: Volume, spacing_mm: float) -> Volume:
    if not mask.array.any():
        raise InputError("a bone was not found; use a model trained on this kind of scan, and check its orientation")
    return signed_distance(mask, mask.grid.respaced(spacing_mm))


def _both_sides(matrix: Floats, model: BoneModel) -> list[Floats]:
    middle = model.mean_points[:, 0].mean()
    return [matrix, matrix @ affine_from(MIRROR[:3, :3], (2 * middle, 0, 0))]


def _fitted(points: Floats, surface: Volume, starts: list[Floats]) -> Floats:
    fits = [fit_to_surface(points, surface, start, "affine") for start in starts]
    return min(fits, key=lambda fit: misfit(transform_points(fit, points), surface))
