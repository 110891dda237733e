"""A trained two-click model, and its fits on one slice."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.io.archive import PACKAGE_DATA, Archive, read_archive, write_archive
from chondra.io.records import from_arrays, to_arrays
from chondra.segmentation.asm.appearance import Appearance
from chondra.segmentation.asm.learnt import LearntAppearance
from chondra.segmentation.asm.search import Fit, PaperSearch
from chondra.segmentation.asm.section import Section
from chondra.segmentation.asm.settings import Variant
from chondra.segmentation.asm.shape import ShapeModel
from chondra.segmentation.asm.tracing import Tracer
from chondra.segmentation.options import Preset

BUILT_IN_PATH = PACKAGE_DATA / "asm.zip"


@dataclass(frozen=True)
class Learnt:
    """The paper's search has an appearance for each kind of contrast, and takes the one that matches best."""

    shape: ShapeModel
    appearance: LearntAppearance
    paper_shape: ShapeModel
    paper_appearances: list[Appearance]


@dataclass(frozen=True)
class AsmModel:
    learnt: Learnt
    preset: Preset
    variant: Variant
    provenance: dict[str, Any]

    def save(self, path: str | Path) -> None:
        settings = {"preset": self.preset, "variant": asdict(self.variant)}
        write_archive(Archive("asm", settings, self.provenance, to_arrays(self.learnt)), Path(path))

    def tracer(self, section: Section) -> Tracer:
        return Tracer(section.image, self.learnt.shape, self.learnt.appearance)


@cache
def built_in_asm() -> AsmModel:
    return load_asm(BUILT_IN_PATH)


def load_asm(path: str | Path) -> AsmModel:
    archive = read_archive(Path(path))
    if archive.method != "asm":
        raise InputError(f"is a model for {archive.method}; give one from 'train --method asm'", path)
    with archive.decoding(Path(path)):
        learnt, settings = from_arrays(Learnt, archive.arrays), archive.settings
        return AsmModel(learnt, settings["preset"], Variant(**settings["variant"]), archive.provenance)


class SliceFitter:
    """Fits on one slice, quick enough to follow a dragged point. The knee may face either way."""

    def __init__(self, section: Section, model: AsmModel, preset: Preset) -> None:
        facings, learnt = (section, section.mirrored), model.learnt
        self._tracers = [(facing, model.tracer(facing)) for facing in facings]
        self._searches = [
            (facing, PaperSearch(facing.image, learnt.paper_shape, appearance, model.variant))
            for facing in facings
            for appearance in (learnt.paper_appearances if preset == "paper" else [])
        ]

    def __call__(self, clicks: Floats) -> tuple[Section, Fit]:
        """From (2, 3) patient coordinates in either order. The fit is in the returned section's pixels."""

        def ends(facing: Section) -> Array:
            return np.sort_complex(facing.to_pixels(clicks))

        if self._searches:
            return min(
                ((facing, search(ends(facing))) for facing, search in self._searches), key=lambda pair: pair[1].cost
            )
        rough = [(facing, tracer, *tracer.rough(ends(facing))) for facing, tracer in self._tracers]
        facing, tracer, curve, _ = min(rough, key=lambda trial: trial[3])
        return facing, tracer.finish(curve, ends(facing))
