"""Cartilage loss painted into a real scan. The real knees are healthy, and must not teach that real means intact."""

import numpy as np
from scipy import ndimage

from chondra.tissues import BONES, CARTILAGE_OF

CLEAR_CONTRAST = 1.5  # a filling must differ from the scan's cartilage by this factor, or nobody could see it
PIT_RADII_MM, PLATE_RADII_MM = (3, 6), (10, 26)
THICKEST_SCLEROSIS_MM = 1.0


def with_loss(image, labels, fluid, spacing, rng):
    """The image and labels of sagittal slices with a few pits, and often most of a plate, filled with fluid or bone."""
    image, labels = image.copy(), labels.copy()
    cartilage = np.median(image[np.isin(labels, list(CARTILAGE_OF.values()))])
    marrow = np.median(image[np.isin(labels, BONES)])
    bone = np.isin(labels, BONES)
    heights = np.stack([ndimage.distance_transform_edt(~plane, spacing[1:]) for plane in bone])
    radii = [*rng.uniform(*PIT_RADII_MM, rng.integers(7)), *rng.uniform(*PLATE_RADII_MM, rng.integers(3))]
    for radius in radii:
        tissue = BONES[rng.choice(3, p=(0.4, 0.5, 0.1))]
        ossified = radius > PIT_RADII_MM[1] and rng.random() < 0.5
        voxels = np.argwhere(labels == CARTILAGE_OF[tissue])
        if not len(voxels) or (cartilage / marrow if ossified else fluid / cartilage) < CLEAR_CONTRAST:
            continue
        voxels = voxels[np.linalg.norm((voxels - rng.choice(voxels)) * spacing, axis=1) < radius]
        # Bare bone hardens, and then looks like the dark deep cartilage that lay there.
        filled = voxels[heights[tuple(voxels.T)] > rng.uniform(0, THICKEST_SCLEROSIS_MM)]
        labels[tuple(voxels.T)] = tissue
        labels[tuple(filled.T)] = tissue if ossified else 0
        image[tuple(voxels.T)] *= np.float32(rng.uniform(0.2, 0.7) if ossified else rng.uniform(0.5, 1))
        share = np.zeros_like(image)
        share[tuple(filled.T)] = 1
        if rng.random() < 0.5:  # a film of it on the surface too
            share = np.maximum(share, ndimage.maximum_filter(share, (1, 3, 3)) * np.isin(labels, (0, 7)))
        share = ndimage.gaussian_filter(share, (0, *[rng.uniform(0.2, 1)] * 2))
        image += share * ((marrow if ossified else fluid) * np.float32(rng.uniform(0.9, 1.2)) - image)
    return image, labels
