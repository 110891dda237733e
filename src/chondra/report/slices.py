"""Slices of an upright scan as pictures, with each tissue's outline."""

from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from PIL import Image

from chondra.arrays import Array, Floats
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import Box, LabelMap, Volume, bounding_box

# Axis, distance between the slices shown in mm, and what lies at the left, right, top and bottom.
_PLANES = {"sagittal": (0, 2.0, "APSI"), "coronal": (1, 3.5, "RLSI"), "axial": (2, 3.5, "RLAP")}
_FINEST_PIXEL_MM = 0.3
_MARGIN_MM = 16.0
_EXTRA_SLICES_MM = 2.0
_WINDOW_PERCENTILES = (0.5, 99.5)
_LEAST_WINDOW = 1e-12
_GAMMA = 0.8  # brightens the dark deep layer of cartilage


@dataclass(frozen=True)
class Slice:
    picture: Image.Image
    outlines: dict[Tissue, list[Floats]]  # (n, 2) lines, in the picture's pixels


@dataclass(frozen=True)
class Stack:
    plane: str
    letters: str
    aspect: float
    slices: list[Slice]
    start: int  # the slice shown first


def stacks(scan: Volume, labels: LabelMap) -> list[Stack]:
    """Slices through the joint in each plane, on one grey scale."""
    joint = labels.mask(*CARTILAGE_OF.values()).array
    if not joint.any():
        joint = labels.array if labels.array.any() else np.ones_like(joint)
    field = bounding_box(joint, _MARGIN_MM / scan.spacing)
    shown = bounding_box(joint, _EXTRA_SLICES_MM / scan.spacing)
    black, white = np.nanpercentile(scan.array[field][::3, ::3, ::3], _WINDOW_PERCENTILES)
    return [_stack(plane, scan, labels, field, shown, (black, white)) for plane in _PLANES]


def _stack(plane: str, scan: Volume, labels: LabelMap, field: Box, shown: Box, window: tuple[float, float]) -> Stack:
    axis, step_mm, letters = _PLANES[plane]
    is_axial = plane == "axial"
    pixel_mm = np.delete(scan.spacing, axis)
    strides = np.maximum(_FINEST_PIXEL_MM // pixel_mm, 1).astype(int)
    black, white = window

    def as_shown(array: Array, index: int) -> Array:
        view: tuple[int | slice, ...] = (*field[:axis], index, *field[axis + 1 :])
        rows = array[view][:: strides[0], :: strides[1]].T
        return rows if is_axial else rows[::-1]

    # The slice that is shown first has the most of this tissue.
    featured = Tissue.PATELLAR_CARTILAGE if is_axial else Tissue.TIBIAL_CARTILAGE
    slices, amounts = [], []
    for index in range(shown[axis].start, shown[axis].stop, max(round(step_mm / scan.spacing[axis]), 1)):
        brightness = np.nan_to_num((as_shown(scan.array, index) - black) / max(white - black, _LEAST_WINDOW))
        grey = 255 * np.clip(brightness, 0, 1) ** _GAMMA
        values = as_shown(labels.array, index)
        slices.append(Slice(Image.fromarray(grey.astype(np.uint8)), _outlines(values)))
        amounts.append(np.count_nonzero(values == featured))
    width, height = pixel_mm * strides * slices[0].picture.size
    return Stack(plane, letters, float(width / height), slices, int(np.argmax(amounts)) or len(slices) // 2)


def _outlines(values: Array) -> dict[Tissue, list[Floats]]:
    outlines = {}
    for tissue in Tissue:
        mask = values == tissue.value
        if mask.any():
            _, rows, columns = bounding_box(mask[None])
            lines = contour_generator(z=np.pad(mask[rows, columns], 1).astype(float)).lines(0.5)
            # The middle of every other edge: half the points, and no staircase.
            lines = [(line[:-1:2] + line[1::2]) / 2 for line in map(np.asarray, lines)]
            outlines[tissue] = [line + np.array([columns.start, rows.start]) - 0.5 for line in lines]
    return outlines


def svg_path(lines: list[Floats]) -> str:
    """In quarters of a pixel, as steps, which is short."""
    steps = [np.diff(np.rint(4 * line).astype(int), axis=0, prepend=0).ravel().tolist() for line in lines]
    return "".join(f"M{line[0]} {line[1]}l{' '.join(map(str, line[2:] or [0, 0]))}z" for line in steps)
