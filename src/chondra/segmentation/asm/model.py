"""A trained two-click model, and its fits on one slice."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.io.archive import PACKAGE_DATA, Archive, read_archive, write_archive
from chondra.io.records import from_arrays, to_arrays
from chondra.io.sources import AnyPath
from chondra.segmentation.asm.appearance import Appearance
from chondra.segmentation.asm.curves import Points
from chondra.segmentation.asm.edge_classifiers import EdgeClassifiers
from chondra.segmentation.asm.search import Fit, PaperSearch
from chondra.segmentation.asm.section import Section
from chondra.segmentation.asm.settings import Variant
from chondra.segmentation.asm.shape import ShapeModel
from chondra.segmentation.asm.tracing import Tracer
from chondra.segmentation.options import Preset

BUILT_IN_PATH = PACKAGE_DATA / "asm.zip"


@dataclass(frozen=True)
class AsmParameters:
    """What training estimates, for the tracer and for the paper's search. The fields' names are in model files.

    The paper's search has an appearance for each kind of contrast, and takes the one that matches best.
    """

    shape: ShapeModel
    appearance: EdgeClassifiers
    paper_shape: ShapeModel
    paper_appearances: list[Appearance]


@dataclass(frozen=True)
class AsmModel:
    """A model for :func:`chondra.contour`, from :func:`chondra.train` or :func:`chondra.load_asm`."""

    parameters: AsmParameters
    preset: Preset
    variant: Variant
    provenance: dict[str, Any]

    def save(self, path: AnyPath) -> None:
        """Write the model as one zip file."""
        settings = {"preset": self.preset, "variant": asdict(self.variant)}
        write_archive(Archive("asm", settings, self.provenance, to_arrays(self.parameters)), Path(path))

    def tracer(self, section: Section) -> Tracer:
        return Tracer(section.image, self.parameters.shape, self.parameters.appearance)


@cache
def built_in_asm() -> AsmModel:
    return load_asm(BUILT_IN_PATH)


def load_asm(path: AnyPath | None = None) -> AsmModel:
    """Open a model for two-click contours.

    Parameters
    ----------
    path : str or path, optional
        A file from ``train(..., method="asm")``. The default is the built-in model.

    Returns
    -------
    AsmModel
        The model, for :func:`contour` and :class:`Contourer`. Its ``save(path)`` writes it.

    Raises
    ------
    InputError
        If the file is missing, damaged or a model of another method.

    Examples
    --------
    >>> load_asm().save("copy.zip")
    >>> load_asm("copy.zip").preset
    'default'
    """
    if path is None:
        return built_in_asm()
    archive = read_archive(Path(path))
    if archive.method != "asm":
        raise InputError(f"is a model for {archive.method}; give one from 'train --method asm'", path)
    with archive.decoding(Path(path)):
        parameters = from_arrays(AsmParameters, archive.arrays)
        variant = Variant(**archive.settings["variant"])
        return AsmModel(parameters, archive.settings["preset"], variant, archive.provenance)


class SliceFitter:
    """Fits on one slice, quick enough to follow a dragged point. The knee may face either way."""

    def __init__(self, section: Section, model: AsmModel, preset: Preset) -> None:
        facings = section, section.mirrored
        self._tracers = [(facing, model.tracer(facing)) for facing in facings]
        self._searches = [
            (facing, PaperSearch(facing.image, model.parameters.paper_shape, appearance, model.variant))
            for facing in facings
            for appearance in (model.parameters.paper_appearances if preset == "paper" else [])
        ]

    def __call__(self, clicks: Floats) -> tuple[Section, Fit]:
        """From (2, 3) patient coordinates in either order. The fit is in the returned section's pixels."""

        def ends(facing: Section) -> Points:
            return np.sort_complex(facing.to_pixels(clicks))

        if self._searches:
            fits = [(facing, search(ends(facing))) for facing, search in self._searches]
            return min(fits, key=lambda trial: trial[1].cost)
        edges = [(tracer.rough(ends(facing)), facing, tracer) for facing, tracer in self._tracers]
        edge, facing, tracer = min(edges, key=lambda trial: trial[0].cost)
        return facing, tracer.finish(edge.curve, ends(facing))
