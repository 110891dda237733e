"""A verdict on a knee's result, with no reference to compare it with."""

from typing import Any, Literal

import numpy as np

from chondra.morphometry.knee import MeasuredKnee
from chondra.morphometry.regions import SUBREGIONS
from chondra.sampling.separable import regrid
from chondra.segmentation.survey import Sighting
from chondra.tissues import Tissue
from chondra.volume import LabelMap

Status = Literal["ok", "check", "failed"]

LEAST_CONFIDENCE = 0.94
LEAST_AGREEMENT = 0.88
_WORST_MISFIT_MM = 1.2
_COARSEST_PIXEL_MM, _THICKEST_SLICE_MM = 1.1, 5.6
_THICKEST_PLATE_MM = 4.2


def agreement(labels: LabelMap, sighting: Sighting) -> float:
    """The lowest Dice between a bone of the upright result and of the first, coarse look."""
    rough, scores = sighting.labels, [1.0]
    for bone in (Tissue.FEMUR, Tissue.TIBIA):
        drawn, seen = regrid(labels.mask(bone), rough.grid).array > 0.5, rough.array == bone
        if drawn.any():
            scores.append(2 * np.count_nonzero(drawn & seen) / (drawn.sum() + seen.sum()))
    return float(min(scores))


def model_doubts(labels: LabelMap, sighting: Sighting) -> list[str]:
    doubts = []
    if (confidence := sighting.confidence) < LEAST_CONFIDENCE:
        doubts.append(f"the model is unsure of the bones (confidence {confidence:.2f}): look for motion or noise")
    if (overlap := agreement(labels, sighting)) < LEAST_AGREEMENT:
        doubts.append(f"the first and second looks at the bones disagree (Dice {overlap:.2f})")
    return doubts


def verdict(knee: MeasuredKnee, row: dict[str, Any], doubts: list[str]) -> tuple[Status, list[str]]:
    """The status, and the reasons for it that the row's own ``reason`` does not give."""
    doubts, thickness = list(doubts), np.array([row[f"{plate}_ThCtAB_aMe"] for plate in SUBREGIONS])
    _, pixel_mm, slice_mm = np.sort(knee.labels.spacing)
    if knee.pose and knee.pose.misfit_mm > _WORST_MISFIT_MM:
        doubts.append(f"the bones have an unusual shape ({knee.pose.misfit_mm:.1f} mm from the mean knee's)")
    if pixel_mm > _COARSEST_PIXEL_MM or slice_mm > _THICKEST_SLICE_MM:
        doubts.append("the voxels are too coarse for cartilage")
    if (thickness > _THICKEST_PLATE_MM).any():
        doubts.append("a plate is thicker than cartilage usually is")
    if knee.pose is None:
        return "failed", doubts
    return "check" if doubts or knee.doubts or np.isnan(thickness).any() else "ok", doubts
