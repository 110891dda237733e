"""A trained patchcut model, and segmentation with it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chondra.anatomy.align import translation
from chondra.anatomy.pose import bone_distances, find_pose
from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.findings import note
from chondra.io.archive import Archive, write_archive
from chondra.io.records import from_arrays, to_arrays
from chondra.io.sources import AnyPath
from chondra.segmentation.classifier import Classifier
from chondra.segmentation.intensity import with_signal
from chondra.segmentation.locate import CoarseKnee, Layout, NoKneeError, find_knees
from chondra.segmentation.network.earlier_models import first_locator
from chondra.segmentation.network.runtime import Network
from chondra.segmentation.patchcut.bone import BoneModel, find_bone, polish_bone, refine_bone, region_evidence
from chondra.segmentation.patchcut.cartilage import CartilageModel, cartilage_votes
from chondra.segmentation.patchcut.features import Pyramid
from chondra.segmentation.patchcut.locate import Placed
from chondra.segmentation.patchcut.outline import final_cut
from chondra.segmentation.patchcut.settings import Settings
from chondra.segmentation.segmenter import Model
from chondra.segmentation.tidy import tidied
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import LabelMap, Volume
from chondra.work import core_count, in_threads


@dataclass(frozen=True)
class Learnt:
    """Everything is keyed by bone. ``frame`` holds the landmarks that define each bone's frame."""

    frame: dict[Tissue, Floats]
    regions: Classifier
    bones: dict[Tissue, BoneModel]
    cartilage: dict[Tissue, CartilageModel]


@dataclass(frozen=True)
class PatchcutModel(Model):
    learnt: Learnt
    settings: Settings
    provenance: dict[str, Any]
    locator: bytes  # a copy of the built-in coarse network, so that a later one cannot change this model's results

    def locate(self, scan: Volume, *, reorient: bool) -> Layout:
        if min(scan.array.shape) == 1:
            raise InputError("is a single slice, which patchcut cannot label; use the built-in model, or 'contour'")
        try:
            return find_knees(scan, Network(self.locator, core_count()), reorient=reorient)
        except NoKneeError:
            note("own-search", "The network sees no knee in this contrast, so the model searched for the bones itself.")
            return Layout.as_stated(scan)

    def draw(self, image: Volume, coarse: CoarseKnee | None) -> Array:
        pyramid = Pyramid.of(image.upright())
        rough = coarse.labels.moved(translation(-image.affine[:3, 3])) if coarse else None
        return self.with_cartilage(pyramid, self.bones(pyramid, rough)).array

    def bones(self, pyramid: Pyramid, rough: LabelMap | None) -> LabelMap:
        """``rough`` are the coarse network's labels, if it saw the knee."""
        if rough and self.settings.bones == "network":
            found = self._network_bones(pyramid, rough)
        else:
            found = self._mincut_bones(pyramid)
        labels = LabelMap(np.zeros(pyramid.image.array.shape, np.uint8), pyramid.image.affine)
        for bone, placed in found.items():
            part = labels.array[labels.grid.box_of(placed.mask.grid)]
            part[placed.mask.array & (part == 0)] = bone
        return labels.with_array(labels.array * with_signal(pyramid.smooth, labels.grid))

    def with_cartilage(self, pyramid: Pyramid, bones: LabelMap) -> LabelMap:
        """Each voxel outside bone goes to the cartilage with most votes, if that has over half."""
        models = self.learnt.cartilage
        if not models:
            return bones
        distances = bone_distances(bones, 1.0)
        pose = find_pose(distances, self.learnt.frame)
        wanted = [bone for bone in distances if bone in models]

        def share(bone: Tissue) -> Volume | None:
            matrix, weight = pose.matrices[bone], self.settings.vote_weight
            votes = cartilage_votes(pyramid, distances[bone], matrix, models[bone], self.settings)
            if votes is None or weight is None:
                return votes
            return final_cut(pyramid, votes, bone, distances, np.linalg.inv(matrix), models[bone].outline, weight)

        shares = in_threads(share, wanted)
        labels, best = bones.array.copy(), np.where(bones.array > 0, np.float16(2), np.float16(0.5))
        for bone, votes in zip(wanted, shares, strict=True):
            if votes is not None:
                box = bones.grid.box_of(votes.grid)
                wins = votes.array > best[box]
                labels[box][wins], best[box][wins] = CARTILAGE_OF[bone], votes.array[wins]
        return tidied(bones.with_array(labels))

    def _mincut_bones(self, pyramid: Pyramid) -> dict[Tissue, Placed]:
        models, settings = self.learnt.bones, self.settings
        evidence = region_evidence(pyramid, self.learnt.regions, list(models))
        found: dict[Tissue, Placed] = {}
        # The patella is small and faint, so it waits for the femur to say where to look.
        for group in ((Tissue.FEMUR, Tissue.TIBIA), (Tissue.PATELLA,)):
            bones = [bone for bone in group if bone in models]
            for bone in bones:
                found[bone] = find_bone(pyramid, evidence[bone], bone, models[bone], found.get(Tissue.FEMUR), settings)
            refined = in_threads(lambda bone: refine_bone(pyramid, found[bone], models[bone], settings), bones)
            found.update(zip(bones, refined, strict=True))
        return found

    def _network_bones(self, pyramid: Pyramid, rough: LabelMap) -> dict[Tissue, Placed]:
        """The built-in network finds the bones; this model's own boundary classifiers draw them."""
        models = self.learnt.bones
        distances = {bone: distance for bone, distance in bone_distances(rough, 1.5).items() if bone in models}
        matrices = find_pose(distances, self.learnt.frame).matrices
        starts = {bone: Placed(d.with_array(d.array < 0), matrices[bone]) for bone, d in distances.items()}
        return dict(
            zip(
                starts,
                in_threads(lambda bone: polish_bone(pyramid, starts[bone], models[bone]), starts),
                strict=True,
            )
        )

    def save(self, path: AnyPath) -> None:
        """The file holds pieces of the training scans: share it only as you would share them."""
        arrays, files = to_arrays(self.learnt), {"coarse.onnx": self.locator}
        write_archive(Archive("patchcut", asdict(self.settings), self.provenance, arrays, files), Path(path))

    @classmethod
    def from_archive(cls, archive: Archive) -> PatchcutModel:
        settings: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in archive.settings.items()
        }
        locator = archive.files.get("coarse.onnx") or first_locator()
        return cls(from_arrays(Learnt, archive.arrays), Settings(**settings), archive.provenance, locator)
