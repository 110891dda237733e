"""A compact statistical knee: mean fields, and principal components of the bones' landmarks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chondra.anatomy.knee import KNEE_GRID, Bone, Knee
from chondra.anatomy.warp import warp_volumes
from chondra.arrays import Floats
from chondra.io.archive import PACKAGE_DATA, Archive, read_archive, write_archive
from chondra.tissues import BONES, Tissue
from chondra.volume import Volume

SHAPE_MODEL_PATH = PACKAGE_DATA / "shapes.zip"
_STORED_STEP_MM = 0.04
_STORED_RANGE_MM = 10.0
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
        fields = {"meniscus": self.mean.meniscus}
        arrays = {"modes": self.modes.astype(np.float16)}
        for tissue, bone in self.mean.bones.items():
            fields |= {f"{tissue.key}/distance": bone.distance, f"{tissue.key}/thickness": bone.thickness}
            arrays[f"{tissue.key}/landmarks"] = bone.landmarks.astype(np.float32)
        for name, field in fields.items():
            steps = np.rint(np.clip(field.array, -_STORED_RANGE_MM, _STORED_RANGE_MM) / _STORED_STEP_MM)
            arrays[name] = np.diff(steps, prepend=0).astype(np.int16)  # differences compress far better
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
def built_in_landmarks() -> dict[Tissue, Floats]:
    """Those of the mean knee, which load in a moment; its fields do not."""
    arrays = read_archive(SHAPE_MODEL_PATH, "landmarks.npy").arrays
    return {bone: arrays[f"{bone.key}/landmarks"] for bone in BONES}


@cache
def built_in_shapes() -> ShapeModel:
    """The model that ships with the package."""
    arrays = read_archive(SHAPE_MODEL_PATH).arrays

    def field(name: str) -> Volume:
        steps = np.cumsum(arrays[name], axis=-1, out=arrays[name])
        return Volume(steps * np.float32(_STORED_STEP_MM), KNEE_GRID.affine)

    bones = {
        bone: Bone(field(f"{bone.key}/distance"), field(f"{bone.key}/thickness"), arrays[f"{bone.key}/landmarks"])
        for bone in BONES
    }
    return ShapeModel(Knee(bones, field("meniscus")), arrays["modes"].astype(np.float32))
