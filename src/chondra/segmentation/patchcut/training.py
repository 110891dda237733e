"""Learning a patchcut model. Knees are read one at a time, and only what the model needs is kept."""

from dataclasses import dataclass

import numpy as np

from chondra.anatomy.align import rotation_about, size_of
from chondra.anatomy.pose import bone_distances, find_pose
from chondra.anatomy.shape_model import built_in_landmarks
from chondra.anatomy.surfaces import signed_distance, surface_points, voxel_distance
from chondra.arrays import Floats, Integers
from chondra.errors import InputError
from chondra.sampling.separable import regrid
from chondra.sampling.trilinear import gradient_directions, resample, sample
from chondra.segmentation.classifier import Classifier, Samples, fit_classifier, joined
from chondra.segmentation.intensity import normalised
from chondra.segmentation.network.model import built_in_model
from chondra.segmentation.patchcut.band import NORMAL_STEP_MM
from chondra.segmentation.patchcut.bone import STORED_STEP_MM, BoneModel, TrainingMask
from chondra.segmentation.patchcut.cartilage import CartilageModel
from chondra.segmentation.patchcut.features import Pyramid, profile_features, region_features
from chondra.segmentation.patchcut.interface import (
    SURFACE_SPACING_MM,
    SurfaceSample,
    fit_interface,
    surface_patches,
)
from chondra.segmentation.patchcut.model import Learnt, PatchcutModel
from chondra.segmentation.patchcut.outline import outline_features
from chondra.segmentation.patchcut.references import (
    DISTANCE_STEP_MM,
    IMAGE_STEP,
    TrainingPlate,
    at_resolution,
)
from chondra.segmentation.patchcut.settings import Settings
from chondra.tissues import BONES, CARTILAGE_OF, Tissue
from chondra.volume import Grid, LabelMap, Volume, bounding_box, transform_points
from chondra.work import in_threads

_FRAMES = {
    Tissue.FEMUR: Grid.spanning((-56, -62, -14), (58, 40, 115), 1.5),
    Tissue.TIBIA: Grid.spanning((-54, -48, -110), (52, 40, 22), 1.5),
    Tissue.PATELLA: Grid.spanning((-42, -78, -4), (32, -26, 70), 1.5),
}
_FRAYED_END_MM = 6.0
_VARIANTS = 8  # of each knee's contrast and pose
_REGION_SAMPLES = 2400
_PROFILE_SAMPLES = 1800
_SURFACE_SAMPLES = 3000
_POINT_SPACING_MM = 5.0


@dataclass(frozen=True)
class TrainingKnee:
    """What one labelled knee contributes, by bone."""

    regions: Samples
    profiles: dict[Tissue, Samples]
    masks: dict[Tissue, TrainingMask]
    sizes: dict[Tissue, float]
    surfaces: dict[Tissue, SurfaceSample]
    plates: dict[Tissue, TrainingPlate]
    outlines: dict[Tissue, Samples]


def study_knee(scan: Volume, labels: LabelMap, settings: Settings, seed: int = 0) -> TrainingKnee:
    rng = np.random.default_rng(seed)
    pyramid, labels = Pyramid.of(normalised(scan.upright())), labels.upright()
    distances = bone_distances(labels, 1.0)
    if not distances:
        raise InputError("labels no bone, and patchcut finds cartilage from its bone; label the femur (1) or tibia (3)")
    matrices = find_pose(distances, built_in_landmarks()).matrices
    surfaces = {bone: surface_points(distance, SURFACE_SPACING_MM) for bone, distance in distances.items()}
    variants = [_recontrasted(pyramid, rng) for _ in range(_VARIANTS)]
    knee = TrainingKnee(
        joined([_region_samples(variant, labels, surfaces, rng) for variant in variants]),
        {},
        {},
        {},
        {},
        {},
        {},
    )
    for bone, distance in distances.items():
        matrix, points = matrices[bone], surfaces[bone]
        knee.profiles[bone] = joined(
            [_profile_samples(variant, labels, bone, distance, points, matrix, rng) for variant in variants]
        )
        knee.masks[bone] = _training_mask(bone, distance, matrix, settings.extend_shafts)
        knee.sizes[bone] = size_of(matrix)
        cartilage = labels.mask(CARTILAGE_OF[bone])
        cartilage = cartilage.cropped(labels.grid.box_around(points, 8))
        covered = sample(cartilage, points + 0.6 * gradient_directions(distance, points)) > 0.3
        if covered.sum() >= 10 and not covered.all():
            some = rng.permutation(len(points))[:_SURFACE_SAMPLES]
            patches = surface_patches(pyramid.sharp, points[some], matrix).astype(np.float16)
            knee.surfaces[bone] = SurfaceSample(
                transform_points(np.linalg.inv(matrix), points[some]), patches, covered[some]
            )
            knee.plates[bone] = _training_plate(pyramid.image, labels, bone, points[covered], matrix, settings)
            knee.outlines[bone] = joined(
                [
                    _outline_samples(variant, labels, bone, distances, points[covered], matrix, rng)
                    for variant in variants
                ]
            )
    return knee


def fit_patchcut(knees: list[TrainingKnee], settings: Settings, seed: int = 0) -> PatchcutModel:
    bones = [bone for bone in BONES if any(bone in knee.masks for knee in knees)]
    complete = [knee for knee in knees if len(knee.masks) == len(bones)]
    if not complete:
        raise InputError("no knee has all the bones that the data set labels; label them all in at least one")
    tasks = [[(knee.regions[0], np.searchsorted([0, *bones], knee.regions[1])) for knee in complete]]
    tasks += [[knee.profiles[bone] for knee in knees if bone in knee.profiles] for bone in bones]
    covered = [bone for bone in bones if any(bone in knee.plates for knee in knees)]
    tasks += [[knee.outlines[bone] for knee in knees if bone in knee.outlines] for bone in covered]
    regions, *others = in_threads(lambda parts: fit_classifier(*joined(parts), seed), tasks, "Training")
    boundaries, outlines = others[: len(bones)], others[len(bones) :]
    cartilage = {
        bone: CartilageModel(
            fit_interface([knee.surfaces[bone] for knee in knees if bone in knee.surfaces], settings.neighbours, seed),
            [knee.plates[bone] for knee in knees if bone in knee.plates],
            outline,
        )
        for bone, outline in zip(covered, outlines, strict=True)
    }
    models = {bone: _bone_model(bone, knees, boundary) for bone, boundary in zip(bones, boundaries, strict=True)}
    frame = {bone: built_in_landmarks()[bone] for bone in bones}
    provenance = {"knees": len(knees), "seed": seed, "holds_pieces_of_training_scans": bool(cartilage)}
    locator = built_in_model().graphs["coarse"].onnx
    return PatchcutModel(Learnt(frame, regions, models, cartilage), settings, provenance, locator)


def _bone_model(bone: Tissue, knees: list[TrainingKnee], boundary: Classifier) -> BoneModel:
    masks = [knee.masks[bone] for knee in knees if bone in knee.masks]
    share = sum(np.clip(0.5 - mask.distance.array * np.float32(STORED_STEP_MM / 1.5), 0, 1) for mask in masks) / len(
        masks
    )
    mean = signed_distance(Volume(np.asarray(share), _FRAMES[bone].affine), _FRAMES[bone])
    size = float(np.mean([knee.sizes[bone] for knee in knees if bone in knee.sizes]))
    return BoneModel(mean, surface_points(mean, _POINT_SPACING_MM), size, masks, boundary)


def _training_mask(bone: Tissue, distance: Volume, matrix: Floats, extend_shaft: bool) -> TrainingMask:
    points = transform_points(np.linalg.inv(matrix), surface_points(distance, _POINT_SPACING_MM))
    if not extend_shaft:
        padded = np.pad(distance.array, ((0, 0), (0, 0), (1, 1)), constant_values=20)
        distance = Volume(padded, distance.grid.cropped((slice(0, 1), slice(0, 1), slice(-1, 0))).affine)
    elif bone is not Tissue.PATELLA:
        # Cut the frayed end off; beyond a map's edge its last section is repeated, which draws the shaft out.
        width, depth, height = distance.array.shape
        extent, trim = bounding_box(distance.array < 0)[2], round(_FRAYED_END_MM / distance.spacing[2])
        kept = (
            slice(0, max(extent.stop - trim, 1))
            if bone is Tissue.FEMUR
            else slice(min(extent.start + trim, height - 1), height)
        )
        distance = distance.cropped((slice(0, width), slice(0, depth), kept))
    in_frame = resample(distance, _FRAMES[bone], matrix)
    return TrainingMask(in_frame.with_array(_stored(in_frame.array, STORED_STEP_MM)), points)


def _training_plate(
    image: Volume, labels: LabelMap, bone: Tissue, interface: Floats, matrix: Floats, settings: Settings
) -> TrainingPlate:
    box = image.grid.box_around(interface, settings.patch_lift_mm + max(settings.patch_mm) / 2 + 1)
    native, to_frame = image.cropped(box), np.linalg.inv(matrix)
    full, halved = (regrid(native, at_resolution(native.grid, coarsening)) for coarsening in (1, 2))
    inside = labels.cropped(box).mask(CARTILAGE_OF[bone]).array
    # Measured from both sides, so that the zero level lies midway between unlike voxels.
    distance = np.where(inside, -voxel_distance(~inside, image.spacing), voxel_distance(inside, image.spacing))
    distance = regrid(native.with_array(distance), full.grid).array
    full, halved = (Volume(np.rint(v.array / IMAGE_STEP).astype(np.uint8), to_frame @ v.affine) for v in (full, halved))
    points = transform_points(to_frame, interface).astype(np.float32)
    return TrainingPlate(full, halved, full.with_array(_stored(distance, DISTANCE_STEP_MM)), points)


def _stored(distance: Floats, step_mm: float) -> Integers:
    return np.asarray(np.clip(np.rint(distance / step_mm), -127, 127), np.int8)


def _recontrasted(pyramid: Pyramid, rng: np.random.Generator) -> Pyramid:
    """With another gain and gamma, so that a few knees teach more than their own brightness."""
    gain, gamma = np.exp(rng.normal(0, (0.1, 0.2))).astype(np.float32)
    return Pyramid.of(pyramid.sharp.with_array(gain * pyramid.sharp.array**gamma))


def _labels_at(labels: LabelMap, points: Floats) -> Integers:
    voxels = np.clip(np.rint(labels.grid.indices(points)).astype(int), 0, np.subtract(labels.array.shape, 1))
    return np.asarray(labels.array[tuple(voxels.T)])


def _region_samples(
    pyramid: Pyramid, labels: LabelMap, surfaces: dict[Tissue, Floats], rng: np.random.Generator
) -> Samples:
    """Half from anywhere, and half from round the bones, where the mistakes are."""
    anywhere = rng.uniform(labels.grid.corners[0], labels.grid.corners[-1], (_REGION_SAMPLES // 2, 3))
    count = _REGION_SAMPLES // 2 // len(surfaces)
    points = np.vstack(
        [
            anywhere,
            *(rng.choice(surface, count) + rng.normal(0, 6, (count, 3)) for surface in surfaces.values()),
        ]
    )
    points = points[labels.grid.contains(points)]
    pose = rotation_about(np.zeros(3), rng.normal(0, (8, 4, 5)))[:3, :3] * np.exp(rng.normal(0, 0.07))
    values = _labels_at(labels, points)
    return region_features(pyramid, points, pose), values * np.isin(values, list(surfaces))


def _profile_samples(
    pyramid: Pyramid,
    labels: LabelMap,
    bone: Tissue,
    distance: Volume,
    surface: Floats,
    matrix: Floats,
    rng: np.random.Generator,
) -> Samples:
    """Voxel centres near the surface, with normals and a frame about as wrong as they will be in use."""
    points = rng.choice(surface, _PROFILE_SAMPLES)
    points += rng.normal(0, 1, points.shape) * rng.choice((0.8, 2.0, 5.0), (_PROFILE_SAMPLES, 1))
    points = transform_points(labels.affine, np.rint(labels.grid.indices(points[labels.grid.contains(points)])))
    normals = gradient_directions(distance, points + rng.normal(0, 1.5, points.shape), NORMAL_STEP_MM)
    features = profile_features(pyramid, points, normals, np.linalg.inv(matrix))
    features[:, :3] += rng.normal(0, 2.5, points.shape)
    return features, (_labels_at(labels, points) == bone).astype(np.uint8)


def _outline_samples(
    pyramid: Pyramid,
    labels: LabelMap,
    bone: Tissue,
    distances: dict[Tissue, Volume],
    interface: Floats,
    matrix: Floats,
    rng: np.random.Generator,
) -> Samples:
    """Voxel centres in, above and beside the cartilage."""
    points = rng.choice(interface, _PROFILE_SAMPLES)
    points += gradient_directions(distances[bone], points) * rng.gamma(2, 1.1, (len(points), 1)) + rng.normal(
        0, 1.2, points.shape
    )
    points = transform_points(labels.affine, np.rint(labels.grid.indices(points[labels.grid.contains(points)])))
    features = outline_features(pyramid, points, bone, distances, np.linalg.inv(matrix))
    features[:, :3] += rng.normal(0, 2, points.shape)
    return features, (_labels_at(labels, points) == CARTILAGE_OF[bone]).astype(np.uint8)
