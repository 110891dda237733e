"""The simulator's statistical knee: mean fields, and principal components of the bones' landmarks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chondra.anatomy.shape import KNEE_GRID, Bone, Knee, packed_bones, packed_field, unpacked_bone, unpacked_field
from chondra.anatomy.warp import warp_volumes
from chondra.arrays import Floats
from chondra.io.archive import PACKAGE_DATA, Archive, read_archive, write_archive
from chondra.tissues import BONES, Tissue

SHAPE_MODEL_PATH = PACKAGE_DATA / "shapes.zip"
_MODE_LIMIT_SD = 2.5


@dataclass(frozen=True)
class ShapeModel:
    """``modes`` is (modes, landmarks of all bones, 3), each scaled to one standard deviation."""

    mean: Knee
    modes: Floats

    @cached_property
    def landmarks(self) -> dict[Tissue, Floats]:
        return {tissue: bone.landmarks for tissue, bone in self.mean.bones.items()}

    def varied(self, knee: Knee, spread: float, rng: np.random.Generator) -> Knee:
        """``knee`` moved along the modes; from the mean, a ``spread`` of one draws from the population."""
        weights = spread * np.clip(rng.standard_normal(len(self.modes)), -_MODE_LIMIT_SD, _MODE_LIMIT_SD)
        ends = np.cumsum([len(points) for points in self.landmarks.values()])[:-1]
        moves = zip(BONES, np.split(np.tensordot(weights, self.modes, 1), ends), strict=True)
        return deformed(knee, {bone: knee.bones[bone].landmarks + move for bone, move in moves})

    def save(self, path: Path, provenance: dict[str, Any]) -> None:
        arrays = packed_bones(self.mean.bones)
        arrays["meniscus"] = packed_field(self.mean.meniscus)
        arrays["modes"] = self.modes.astype(np.float16)
        write_archive(Archive("shapes", {}, provenance, arrays), path)


def deformed(knee: Knee, landmarks: dict[Tissue, Floats]) -> Knee:
    """``knee`` with each bone warped to new landmarks; the menisci move with the tibia."""
    bones, meniscus = {}, knee.meniscus
    for tissue, bone in knee.bones.items():
        fields = [bone.distance, bone.thickness, *([meniscus] if tissue is Tissue.TIBIA else [])]
        distance, thickness, *carried = warp_volumes(fields, bone.landmarks, landmarks[tissue], KNEE_GRID)
        bones[tissue] = Bone(distance, thickness, landmarks[tissue])
        meniscus = carried[0] if carried else meniscus
    return Knee(bones, meniscus)


@cache
def built_in_shapes() -> ShapeModel:
    """The model that ships with the package."""
    arrays = read_archive(SHAPE_MODEL_PATH).arrays
    mean = Knee({bone: unpacked_bone(arrays, bone) for bone in BONES}, unpacked_field(arrays["meniscus"]))
    return ShapeModel(mean, arrays["modes"].astype(np.float32))
