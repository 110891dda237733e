"""What the models that chondra 0.1 and 0.2 stored leave unsaid."""

import numpy as np

from chondra.io.archive import PACKAGE_DATA, read_archive
from chondra.sampling.trilinear import sample
from chondra.segmentation.network.architecture import Architecture
from chondra.tissues import BONES, CARTILAGE_OF
from chondra.volume import THICK_SLICE_MM, LabelMap, Volume, transform_points

_FINE = Architecture(2, 3, (24, 48, 64, 96), priors=7)
ARCHITECTURES = {
    "coarse": Architecture(3, 1, (16, 32, 64, 96)),
    "fine": _FINE,
    "bright_fat": _FINE,
    "thin_slices": _FINE,
}


def first_locator() -> bytes:
    """The coarse network that their patchcut models used, and did not store."""
    return read_archive(PACKAGE_DATA / "locator-1.zip").files["coarse.onnx"]


def kind_of_scan(image: Volume, coarse: LabelMap) -> str:
    """A saved copy of those releases' built-in model has a fine network for each kind of scan."""
    bone, cartilage = (
        sample(image, transform_points(coarse.affine, np.argwhere(np.isin(coarse.array, tissues))))
        for tissues in (BONES, list(CARTILAGE_OF.values()))
    )
    if cartilage.size and bone.mean() > cartilage.mean():
        return "bright_fat"
    return "thin_slices" if image.spacing.max() <= THICK_SLICE_MM else "fine"
