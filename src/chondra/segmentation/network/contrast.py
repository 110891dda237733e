"""A few grey levels that tell the fine network what kind of scan it is looking at.

It sees about 5 cm at a time. How dark this scan's deep cartilage is, or how bright its fluid, shows only in the
whole knee, and decides whether a bright line is cartilage or the fluid in a defect.
"""

import numpy as np

from chondra.arrays import Floats
from chondra.sampling.trilinear import sample
from chondra.tissues import BONES, CARTILAGE_OF, Tissue
from chondra.volume import Volume, transform_points

# Groups of tissues, and the quantiles of each. The brightest voxels of roughly drawn cartilage are fluid.
GROUPS = (tuple(CARTILAGE_OF.values()), BONES, (Tissue.MENISCUS,))
_QUANTILES = ((0.2, 0.5, 0.8, 0.98), (0.5,), (0.4,))
LEVEL_COUNT = sum(map(len, _QUANTILES))
_USUAL_LEVEL = 0.6  # of a normalised image


def grey_levels(samples: list[Floats]) -> Floats:
    """From the normalised values of some voxels of each of ``GROUPS``. A group with none has levels of zero."""
    levels = [
        np.sort(values)[(np.multiply(quantiles, len(values))).astype(int)] if len(values) else np.zeros(len(quantiles))
        for values, quantiles in zip(samples, _QUANTILES, strict=True)
    ]
    return np.concatenate(levels, dtype=np.float32)


def grey_levels_of(image: Volume, probabilities: list[Volume]) -> Floats:
    """Of a normalised image, under the coarse network's result."""
    found = [np.argwhere(np.sum([probabilities[t - 1].array for t in group], axis=0) > 0.5) for group in GROUPS]
    return grey_levels([sample(image, transform_points(probabilities[0].affine, voxels)) for voxels in found])


def with_grey_levels(priors: Floats, levels: Floats) -> Floats:
    """(tissues, rows, columns) priors, with a constant plane for each level after them."""
    planes = np.broadcast_to((levels - np.float32(_USUAL_LEVEL))[:, None, None], (len(levels), *priors.shape[1:]))
    return np.concatenate([priors, planes], dtype=np.float32)
