"""Rebuild src/chondra/data/shapes.zip from the public masks: python tools/build_shapes.py"""

import numpy as np
from masks import CREDITS, dess_masks, first_visits, meniscus_masks
from scipy import ndimage

from chondra.anatomy.align import translation
from chondra.anatomy.from_labels import knee_from_labels
from chondra.anatomy.shape import KNEE_GRID, Bone, Knee
from chondra.anatomy.shape_model import SHAPE_MODEL_PATH, ShapeModel, deformed
from chondra.anatomy.surfaces import signed_distance, surface_points
from chondra.io.labels import read_labels
from chondra.sampling.trilinear import resample
from chondra.tissues import BONES, Tissue
from chondra.volume import Volume, bounding_box, transform_points
from chondra.work import in_threads

MODE_COUNT = 12  # well under the number of subjects, so that no subject can be rebuilt
LANDMARK_SPACING_MM = {Tissue.FEMUR: 6.0, Tissue.TIBIA: 6.0, Tissue.PATELLA: 5.0}
LANDMARK_HEIGHTS_MM = (-42, 68)  # the part of the shafts that nearly every scan covers
SHAFT_TAPER_MM = {Tissue.FEMUR: 2.0, Tissue.TIBIA: 6.0, Tissue.PATELLA: 0.0}
MENISCUS_MASKS = 20


def field(array):
    return Volume(array.astype(np.float32), KNEE_GRID.affine)


def seed_model(path):
    """One right knee, centred on its joint, with its shafts drawn out to the ends of the grid."""
    labels = read_labels(path).upright()
    box = bounding_box(labels.array)
    labels = labels.cropped(
        (*(slice(0, n) for n in labels.array.shape[:2]), slice(box[2].start + 14, box[2].stop - 14))
    )
    joint = transform_points(labels.affine, np.argwhere(labels.array == Tissue.TIBIAL_CARTILAGE)).mean(axis=0)
    low, high = labels.grid.corners[[0, -1], 2] - joint[2]
    heights = KNEE_GRID.points()[0, 0, :, 2]
    taper = 1 - np.exp(-np.maximum(np.maximum(low - heights, heights - high), 0) / 25)
    bones = {}
    for bone in BONES:
        distance = signed_distance(labels.mask(bone), labels.grid.respaced(1.0))
        distance = field(resample(distance, KNEE_GRID, translation(joint)).array + SHAFT_TAPER_MM[bone] * taper)
        points = surface_points(distance, LANDMARK_SPACING_MM[bone])
        points = points[(points[:, 2] > LANDMARK_HEIGHTS_MM[0]) & (points[:, 2] < LANDMARK_HEIGHTS_MM[1])]
        bones[bone] = Bone(distance, field(np.zeros(KNEE_GRID.shape)), points)
    return ShapeModel(Knee(bones, field(np.full(KNEE_GRID.shape, 10))), np.zeros(0))


def averaged(paths, model):
    knees = in_threads(lambda path: knee_from_labels(read_labels(path), model)[0], paths)
    mean = {bone: np.mean([knee.bones[bone].landmarks for knee in knees], axis=0) for bone in BONES}
    shapes = np.array([np.vstack([knee.bones[bone].landmarks for bone in BONES]) for knee in knees])
    _, spread, modes = np.linalg.svd((shapes - shapes.mean(axis=0)).reshape(len(knees), -1), full_matrices=False)
    modes = (modes * spread[:, None] / np.sqrt(len(knees) - 1))[:MODE_COUNT].reshape(-1, *shapes.shape[1:])
    knees = in_threads(lambda knee: deformed(knee, mean), knees)
    bones = {
        bone: Bone(
            field(np.mean([knee.bones[bone].distance.array for knee in knees], axis=0)),
            # The median keeps a rim, and is not thinned by the few knees with bare bone.
            field(
                ndimage.gaussian_filter(np.median([knee.bones[bone].thickness.array for knee in knees], axis=0), 0.7)
            ),
            mean[bone],
        )
        for bone in BONES
    }
    return ShapeModel(Knee(bones, model.mean.meniscus), modes)


def mean_meniscus(paths, model):
    def in_mean_knee(path):
        return deformed(knee_from_labels(read_labels(path), model)[0], model.landmarks).meniscus.array

    distances = np.array(in_threads(in_mean_knee, paths))
    mean = np.minimum(distances, 10).mean(axis=0)
    # Averaging thins a wedge: move the surface out until the mean volume is back.
    return field(mean - np.quantile(mean, (distances < 0).mean()))


def main():
    paths = first_visits(dess_masks(held_out=False))
    model = averaged(paths, averaged(paths[:8], seed_model(paths[0])))
    meniscus = mean_meniscus(meniscus_masks(MENISCUS_MASKS), model)
    provenance = {"subjects": len(paths), "meniscus_subjects": MENISCUS_MASKS, "sources": CREDITS}
    ShapeModel(Knee(model.mean.bones, meniscus), model.modes).save(SHAPE_MODEL_PATH, provenance)


if __name__ == "__main__":
    main()
