"""Slices of an upright scan as pictures, with each tissue's outline."""

from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from PIL import Image

from chondra.arrays import Array, Floats
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import LabelMap, Volume, bounding_box

# Axis, distance between the slices shown in mm, and what lies at the left, right, top and bottom.
_PLANES = {"sagittal": (0, 2.0, "APSI"), "coronal": (1, 3.5, "RLSI"), "axial": (2, 3.5, "RLAP")}
_FINEST_PIXEL_MM = 0.3
_MARGIN_MM = 16.0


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
    joint = labels.mask(*CARTILAGE_OF.values()).array
    joint = joint if joint.any() else labels.array if labels.array.any() else ~joint
    box, shown = bounding_box(joint, _MARGIN_MM / scan.spacing), bounding_box(joint, 2 / scan.spacing)
    low, high = np.nanpercentile(scan.array[box][::3, ::3, ::3], (0.5, 99.5))
    found = []
    for plane, (axis, step_mm, letters) in _PLANES.items():
        spacing = np.delete(scan.spacing, axis)
        steps = np.maximum(_FINEST_PIXEL_MM // spacing, 1).astype(int)
        slices, amounts = [], []
        for index in range(shown[axis].start, shown[axis].stop, max(round(step_mm / scan.spacing[axis]), 1)):
            view: tuple[int | slice, ...] = (*box[:axis], index, *box[axis + 1 :])
            image, values = (
                v.array[view][:: steps[0], :: steps[1]].T[:: 1 if axis == 2 else -1] for v in (scan, labels)
            )
            grey = np.clip(np.nan_to_num((image - low) / max(high - low, 1e-12)), 0, 1) ** 0.8 * 255
            slices.append(Slice(Image.fromarray(grey.astype(np.uint8)), _outlines(values)))
            amounts.append(
                np.count_nonzero(values == (Tissue.PATELLAR_CARTILAGE if axis == 2 else Tissue.TIBIAL_CARTILAGE))
            )
        width, height = spacing * steps * slices[0].picture.size
        found.append(Stack(plane, letters, float(width / height), slices, int(np.argmax(amounts)) or len(slices) // 2))
    return found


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
