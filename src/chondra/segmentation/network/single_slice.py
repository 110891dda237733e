"""Finding the knee in one sagittal slice."""

import numpy as np

from chondra.errors import InputError
from chondra.segmentation.intensity import normalised
from chondra.segmentation.locate import WIDEST_FIELD_MM, CoarseKnee, CoarseNetwork, KneeImage, Layout, NoKneeError
from chondra.segmentation.network.inputs import raw_probabilities
from chondra.tissues import BONES
from chondra.volume import QUARTER_TURNS, Volume, bounding_box

_LEAST_BONE_MM2 = 300.0  # about the femur and tibia of the outermost slice that still has cartilage
_LEAST_CONFIDENCE = 0.85


def find_knee_in_slice(scan: Volume, network: CoarseNetwork) -> Layout:
    """The slice may face either way, but the femur must be at the top."""
    upright = scan.upright()
    if len(upright.array) > 1:
        raise InputError("is a single slice that is not sagittal; give the whole scan, or a sagittal slice")
    if (upright.spacing * upright.array.shape).max() > WIDEST_FIELD_MM:
        raise InputError(f"spans over {WIDEST_FIELD_MM:.0f} mm; crop it to the knee, or give the true --pixel-mm")
    image = normalised(_without_padding(upright))
    coarse = CoarseKnee(raw_probabilities(image, network))
    bone_mm2 = np.isin(coarse.labels.array, BONES).sum() * coarse.labels.spacing[1:].prod()
    if bone_mm2 < _LEAST_BONE_MM2 or coarse.confidence < _LEAST_CONFIDENCE:
        raise NoKneeError("no knee was found in the slice; give a sagittal one, femur up, with its true pixel size")
    return Layout(QUARTER_TURNS[0], [KneeImage(image, coarse)])


def _without_padding(scan: Volume) -> Volume:
    """Outer rows and columns of one grey level, be it black or white, would spoil the intensity scale."""
    values = np.nan_to_num(scan.array)
    varied = (np.ptp(values, axis=2, keepdims=True) > 0) & (np.ptp(values, axis=1, keepdims=True) > 0)
    return scan.cropped(bounding_box(varied)) if varied.any() else scan
