"""Labelled sagittal slices, from data sets of pictures or of volumes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chondra.arrays import Floats
from chondra.errors import InputError, concerning
from chondra.io.datasets import Case
from chondra.io.formats import is_picture
from chondra.io.pictures import read_landmarks, read_picture, read_picture_mask
from chondra.sampling.separable import regrid
from chondra.segmentation.asm.curves import arc_lengths, filled
from chondra.segmentation.asm.landmarks import DENSE_COUNT, EDGE_COUNT, Outline, outline_of
from chondra.segmentation.asm.model import built_in_asm
from chondra.segmentation.asm.section import Section, one_slice, sagittal
from chondra.segmentation.asm.shape import procrustes_distance
from chondra.segmentation.cases import read_labelled
from chondra.tissues import Tissue
from chondra.volume import LabelMap, Volume, transform_points

_SLICE_STEP_MM = 2.8  # closer slices are nearly copies of one another


@dataclass(frozen=True)
class LabelledSlice:
    """``mask`` is the share of cartilage in each pixel. Just past a band's end, ``outline`` is borrowed."""

    image: Floats
    mask: Floats
    outline: Outline
    borrowed: bool = False

    @property
    def length(self) -> float:
        return float(arc_lengths(self.outline.inner)[-1])

    def mirrored(self) -> "LabelledSlice":
        inner, outer = (len(self.image) - 1 - edge[::-1].conj() for edge in (self.outline.inner, self.outline.outer))
        return replace(self, image=self.image[::-1].copy(), mask=self.mask[::-1].copy(), outline=Outline(inner, outer))


def slices_of_volume(scan: Volume, labels: LabelMap, ignored: Volume | None = None) -> list[LabelledSlice]:
    """The slices that show one band of femoral cartilage, and those next to them, if they are labelled in full."""
    scan, cartilage = sagittal(scan), sagittal(labels.mask(Tissue.FEMORAL_CARTILAGE))
    step = max(round(_SLICE_STEP_MM / scan.spacing[0]), 1)
    labelled = np.flatnonzero(cartilage.array.any(axis=(1, 2)))
    if not labelled.size:
        return []
    first = labelled[0] - step if labelled[0] >= step else labelled[0]
    numbers: Sequence[int] = range(first, min(labelled[-1] + step + 1, len(scan.array)), step)
    if ignored is not None:
        # Sparse labels are often every few slices, so none of the finished ones may be stepped over.
        unfinished = np.flatnonzero(sagittal(ignored).array.any(axis=(1, 2)))
        numbers = np.setdiff1d(labelled, unfinished).tolist()
    sections = [Section.of(scan, number) for number in numbers]
    masks = [
        regrid(one_slice(cartilage, number), section.grid).array[0]
        for number, section in zip(numbers, sections, strict=True)
    ]
    outlines = [outline_of(mask) for mask in masks]
    found = []
    for n, (section, mask, own) in enumerate(zip(sections, masks, outlines, strict=True)):
        neighbours = filter(None, outlines[max(n - 1, 0) : n + 2])
        if outline := own or next(neighbours, None):
            found.append(LabelledSlice(section.image, mask, outline, borrowed=own is None))
    return found


def slices_of_case(case: Case, pixel_mm: float | None) -> list[LabelledSlice]:
    if not is_picture(case.image):
        knee = read_labelled(case)
        with concerning(case.image):
            found = slices_of_volume(knee.scan, knee.labels, knee.ignored)
    elif is_picture(case.labels):
        scan = read_picture(case.image, pixel_mm)
        labels = read_picture_mask(case.labels, scan)
        with concerning(case.image):
            found = [_facing_forwards(one) for one in slices_of_volume(scan, labels)]
    else:
        found = [_facing_forwards(_from_landmarks(case, read_picture(case.image, pixel_mm)))]
    if not found:
        raise InputError("no sagittal slice shows one band of femoral cartilage; check it, or remove it", case.labels)
    return found


def _from_landmarks(case: Case, picture: Volume) -> LabelledSlice:
    indices = read_landmarks(case.labels, picture)
    if len(indices) != 2 * EDGE_COUNT:
        raise InputError(
            f"has {len(indices)} landmarks; give 21 along the bone, then 21 back along the surface", case.labels
        )
    with concerning(case.image):
        section = Section.of(sagittal(picture), 0)
    outline = Outline.from_polygon(section.to_pixels(transform_points(picture.affine, indices)))
    if outline.inner[0].real > outline.inner[-1].real:
        outline = Outline(outline.inner[::-1], outline.outer[::-1])
    if arc_lengths(outline.outer)[-1] < arc_lengths(outline.inner)[-1]:
        outline = Outline(outline.outer, outline.inner)
    mask = filled(outline.polygon, section.image.shape).astype(np.float32)
    return LabelledSlice(section.image, mask, outline.resampled(DENSE_COUNT))


def _facing_forwards(one: LabelledSlice) -> LabelledSlice:
    """A picture does not say which way its knee faces; the band's shape does."""
    mean = built_in_asm().parameters.shape.mean
    return min(one, one.mirrored(), key=lambda trial: procrustes_distance(trial.outline.landmarks, mean))
