"""Finding the knees in a scan with a coarse network: how many there are, and which way up they lie."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chondra.anatomy.atlas import atlas_landmarks
from chondra.anatomy.orientation import best_orientation
from chondra.anatomy.pairs import knee_boxes
from chondra.anatomy.pose import bone_distances, find_pose
from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.findings import note
from chondra.segmentation.intensity import normalised
from chondra.segmentation.network.inputs import COARSE_VOXEL_MM, coarse_input, one_knee, raw_probabilities
from chondra.tissues import BONES, CARTILAGE_OF, CLASS_COUNT, Tissue
from chondra.volume import QUARTER_TURNS, Box, LabelMap, Volume

# Mean distances between the bones that were found and the mean knee's, after fitting.
_SURE_RESIDUAL_MM = 1.08  # a scan that lies the wrong way never fits this well
_WORST_RESIDUAL_MM = 1.35
_WORST_REORIENTED_MM = 1.15  # a header is overruled only for a good fit,
_CLEARLY_BETTER = 0.88  # and one whose residual is under this share of the header's
_FITTED_ORIENTATIONS = 8  # of the 23 others: those in which the network is most confident
_LEAST_CONFIDENCE = 0.87
_LEAST_JOINT_MM3 = 600.0  # of cartilage and menisci
_LEAST_BONE_MM3 = 25_000.0
WIDEST_FIELD_MM = 600.0
_POSE_VOXEL_MM = 3.0

CoarseNetwork = Callable[[Floats], Floats]


class NoKneeError(InputError):
    """The coarse network sees no knee. Another method still may."""


@dataclass(frozen=True)
class CoarseKnee:
    """What the coarse network makes of one knee: a probability map for each :class:`Tissue`."""

    probabilities: list[Volume]

    @cached_property
    def labels(self) -> LabelMap:
        pairs = zip(Tissue, self.probabilities, strict=True)
        array = sum((volume.array > 0.5) * np.uint8(tissue) for tissue, volume in pairs)
        return LabelMap(np.asarray(array, np.uint8), self.probabilities[0].affine)

    @cached_property
    def volumes_mm3(self) -> Floats:
        """By label value."""
        return np.bincount(self.labels.array.ravel(), minlength=CLASS_COUNT) * COARSE_VOXEL_MM**3

    @property
    def confidence(self) -> float:
        """The Dice that the network expects of its own bones."""
        bones = np.stack([self.probabilities[bone - 1].array for bone in BONES])
        found = bones[bones > 0.5]
        return float(2 * found.sum() / max(found.size + bones.sum(), 1))

    @cached_property
    def residual_mm(self) -> float:
        """How far the bones are from an upright knee's. The network is as confident of any tube as of a femur."""
        bone_mm3 = self.volumes_mm3[list(BONES)].sum()
        joint_mm3 = self.volumes_mm3[[*CARTILAGE_OF.values(), Tissue.MENISCUS]].sum()
        if bone_mm3 < _LEAST_BONE_MM3 or joint_mm3 < _LEAST_JOINT_MM3 or self.confidence < _LEAST_CONFIDENCE:
            return np.inf
        distances = bone_distances(self.labels, _POSE_VOXEL_MM)
        if not distances:
            return np.inf
        pose = find_pose(distances, {bone: points[::2] for bone, points in atlas_landmarks().items()})
        return pose.residual_mm if pose.is_knee and pose.is_upright else np.inf


@dataclass(frozen=True)
class KneeImage:
    """The upright, normalised part of a scan that shows one knee. ``coarse`` is None if no network saw it."""

    image: Volume
    coarse: CoarseKnee | None = None

    @property
    def residual_mm(self) -> float:
        return self.coarse.residual_mm if self.coarse else np.inf


@dataclass(frozen=True)
class Layout:
    """The rotation that stands a scan upright, and its knees from right to left, on that upright grid."""

    reorientation: Floats
    knees: list[KneeImage]

    @classmethod
    def as_stated(cls, scan: Volume) -> "Layout":
        """One knee that fills the scan, and lies as the header says."""
        return cls(QUARTER_TURNS[0], [KneeImage(normalised(scan.upright()))])

    @property
    def residual_mm(self) -> float:
        """Of the best knee: a second one may be damaged, or only partly in view."""
        return min(knee.residual_mm for knee in self.knees)


def find_knees(scan: Volume, network: CoarseNetwork, *, reorient: bool) -> Layout:
    """With ``reorient``, a header's orientation is overruled if the anatomy clearly lies another way."""
    if (scan.spacing * scan.array.shape).max() > WIDEST_FIELD_MM:
        raise InputError(f"spans over {WIDEST_FIELD_MM:.0f} mm; crop it to the knees, or give the true --spacing")
    stated = layout = _laid_out(scan, QUARTER_TURNS[0], network)
    if reorient:
        layout = best_orientation(
            stated,
            lambda: _other_orientations(scan, network),
            lambda trial: trial.residual_mm,
            sure_mm=_SURE_RESIDUAL_MM,
            clear_share=_CLEARLY_BETTER,
            worst_mm=_WORST_REORIENTED_MM,
        )
    if layout is not stated:
        layout = _laid_out(scan, layout.reorientation, network)  # the trials were of a small copy

    knees = [knee for knee in layout.knees if knee.residual_mm <= _WORST_RESIDUAL_MM]
    if not knees:
        raise NoKneeError("no knee was found in the image; give a knee MRI, with its true --orientation and --spacing")
    for other in layout.knees:
        if other not in knees and other.coarse and other.coarse.volumes_mm3[list(BONES)].sum() > _LEAST_BONE_MM3:
            note("second-knee-left-out", "A second knee is cut off or damaged in this scan, so it is not labelled.")
    return Layout(layout.reorientation, knees)


def _other_orientations(scan: Volume, network: CoarseNetwork) -> list[Layout]:
    small = coarse_input(scan.upright())
    trials = [_laid_out(small, rotation, network) for rotation in QUARTER_TURNS[1:]]
    trials.sort(key=lambda trial: -max(knee.coarse.confidence for knee in trial.knees if knee.coarse))
    return trials[:_FITTED_ORIENTATIONS]


def _laid_out(scan: Volume, rotation: Floats, network: CoarseNetwork) -> Layout:
    upright = scan.moved(rotation).upright()
    image = normalised(upright)
    probabilities = raw_probabilities(image, network)
    boxes = knee_boxes(CoarseKnee(probabilities).labels)
    if len(boxes) == 1:
        return Layout(rotation, [KneeImage(image, CoarseKnee(one_knee(probabilities)))])

    # Each leg is scaled and looked at again on its own, so that the other cannot touch its result.
    gap = probabilities[0].grid.cropped(boxes[1]).affine[:3, 3]
    knees = []
    for box in _split_at(upright, round(upright.grid.indices(gap)[0])):
        image = normalised(upright.cropped(box))
        knees.append(KneeImage(image, CoarseKnee(one_knee(raw_probabilities(image, network)))))
    return Layout(rotation, knees)


def _split_at(volume: Volume, index: int) -> list[Box]:
    width, depth, height = volume.array.shape
    return [(part, slice(0, depth), slice(0, height)) for part in (slice(0, index), slice(index, width))]
