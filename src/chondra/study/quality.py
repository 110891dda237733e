"""A verdict on a knee's result, with no reference to compare it with."""

from typing import Any, Literal

import numpy as np

from chondra.morphometry.knee import MeasuredKnee
from chondra.morphometry.regions import SUBREGIONS

Status = Literal["ok", "check", "failed"]

_WORST_MISFIT_MM = 1.2
_COARSEST_PIXEL_MM, _THICKEST_SLICE_MM = 1.1, 5.6
_THICKEST_PLATE_MM = 4.2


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
