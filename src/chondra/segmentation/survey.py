"""A quick look before any method runs: is there a knee, which way up does it lie, and are there two?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from chondra.anatomy.pose import bone_distances, find_pose
from chondra.anatomy.shape_model import built_in_landmarks
from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.segmentation.intensity import normalised
from chondra.segmentation.network.inputs import COARSE_VOXEL_MM, coarse_input, coarse_probabilities
from chondra.tissues import BONES, CARTILAGE_OF, CLASS_COUNT, Tissue
from chondra.volume import QUARTER_TURNS, Box, LabelMap, Volume

_SURE_MISFIT_MM = 1.08  # a scan that lies the wrong way never fits this well
_WORST_MISFIT_MM, _WORST_TURNED_MM = 1.35, 1.15
_FITTED_TURNS = 8
_LEAST_CONFIDENCE = 0.87
_CLEARLY_BETTER_MM = 0.15
_LEAST_CARTILAGE_MM3 = 600.0
_LEAST_BONE_MM3 = 25_000.0
_TWO_KNEES_MM = 200.0
_WIDEST_FIELD_MM = 600.0

Coarse = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Sighting:
    """One knee: the upright, normalised ``image`` of it, and a coarse probability map for each :class:`Tissue`."""

    image: Volume
    probabilities: list[Volume]

    @property
    def confidence(self) -> float:
        """The Dice that the network expects of its own bones."""
        bones = np.stack([self.probabilities[bone - 1].array for bone in BONES])
        found = bones[bones > 0.5]
        return float(2 * found.sum() / max(found.size + bones.sum(), 1))

    @cached_property
    def misfit_mm(self) -> float:
        """How far the bones are from an upright knee's. The network is as confident of any tube as of a femur."""
        volumes = np.bincount(self.labels.array.ravel(), minlength=CLASS_COUNT) * COARSE_VOXEL_MM**3
        bone, joint = volumes[list(BONES)].sum(), volumes[[*CARTILAGE_OF.values(), Tissue.MENISCUS]].sum()
        distances = bone_distances(self.labels, 3.0) if bone > _LEAST_BONE_MM3 and joint > _LEAST_CARTILAGE_MM3 else {}
        if not distances or self.confidence < _LEAST_CONFIDENCE:
            return np.inf
        pose = find_pose(distances, {bone: points[::2] for bone, points in built_in_landmarks().items()})
        return pose.misfit_mm if pose.is_knee and pose.turn is QUARTER_TURNS[0] else np.inf

    @cached_property
    def labels(self) -> LabelMap:
        pairs = zip(Tissue, self.probabilities, strict=True)
        array = sum((volume.array > 0.5) * np.uint8(tissue) for tissue, volume in pairs)
        return LabelMap(np.asarray(array, np.uint8), self.probabilities[0].affine)


def sight(image: Volume, network: Coarse) -> Sighting:
    return Sighting(image, coarse_probabilities(image, network))


def survey(scan: Volume, network: Coarse, *, may_turn: bool) -> tuple[Floats, list[Sighting]]:
    """The quarter turn that stands the scan upright, and its knees, placed on the turned scan's upright grid."""
    if (scan.spacing * scan.array.shape).max() > _WIDEST_FIELD_MM:
        raise InputError(f"spans over {_WIDEST_FIELD_MM:.0f} mm; crop it to the knees, or give the true --spacing")
    image = normalised(scan.upright())
    turn, knees = QUARTER_TURNS[0], _knees(image, network)
    if may_turn and (stated := _misfit(knees)) > _SURE_MISFIT_MM:
        small = coarse_input(image)
        trials = [(trial, _knees(small.moved(trial).upright(), network)) for trial in QUARTER_TURNS[1:]]
        likeliest = sorted(trials, key=lambda trial: -trial[1][0].confidence)[:_FITTED_TURNS]
        best, seen = min(likeliest, key=lambda trial: _misfit(trial[1]))
        if _misfit(seen) < min(stated - _CLEARLY_BETTER_MM, _WORST_TURNED_MM):
            turn = best
            knees = _knees(normalised(scan.moved(turn).upright()), network)
    if _misfit(knees) > _WORST_MISFIT_MM:
        raise InputError("no knee was found in the image; give a knee MRI, with its true --orientation and --spacing")
    return turn, knees


def _misfit(knees: list[Sighting]) -> float:
    return max(knee.misfit_mm for knee in knees)


def _knees(image: Volume, network: Coarse) -> list[Sighting]:
    if image.array.shape[0] * image.spacing[0] > _TWO_KNEES_MM:
        halves = [sight(image.cropped(box), network) for box in _halves(image)]
        if _misfit(halves) <= _WORST_MISFIT_MM and all(map(_whole_width, halves)):
            return halves
    return [sight(image, network)]


def _halves(image: Volume) -> list[Box]:
    """Split where the middle third of the image is darkest, which is between two legs."""
    width, depth, height = image.array.shape
    profile = ndimage.gaussian_filter1d(image.array[:, ::4, ::4].mean(axis=(1, 2)), 4 / image.spacing[0])
    split = width // 3 + int(profile[width // 3 : 2 * width // 3].argmin())
    return [(part, slice(0, depth), slice(0, height)) for part in (slice(0, split), slice(split, width))]


def _whole_width(knee: Sighting) -> bool:
    """False for one half of a knee that the split went through."""
    faces = np.isin(knee.labels.array[[0, -1]], BONES).sum(axis=(1, 2))
    return bool(faces.max() * COARSE_VOXEL_MM**2 < 800)
