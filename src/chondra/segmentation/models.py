"""Automatic segmentation with any trained method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from chondra.arrays import Array, Floats
from chondra.errors import InputError, concerning
from chondra.io.archive import read_archive
from chondra.io.geometry import orientation_code
from chondra.io.options import Reading
from chondra.io.output import check_output
from chondra.io.scans import check_is_mri, read_acquisition
from chondra.io.volumes import check_volume_name, write_volume
from chondra.notes import note
from chondra.segmentation.survey import Coarse, Sighting, survey
from chondra.volume import QUARTER_TURNS, LabelMap, Volume


@dataclass(frozen=True)
class Segmentation:
    """``labels`` are on the scan's grid. ``turn`` stands both upright; ``knees`` lie on that upright grid."""

    labels: LabelMap
    turn: Floats
    knees: list[Sighting]


class Model(ABC):
    """A trained automatic method."""

    @abstractmethod
    def locator(self) -> Coarse:
        """The coarse network that finds the knees."""

    @abstractmethod
    def draw(self, knee: Sighting) -> Array:
        """Labels for the voxels of ``knee.image``."""

    @abstractmethod
    def save(self, path: str | Path) -> None: ...

    def segment(self, scan: Volume) -> LabelMap:
        """Labels on the scan's own grid."""
        return self.segmentation(scan).labels

    def segmentation(self, scan: Volume, *, may_turn: bool = True) -> Segmentation:
        check_is_mri(scan)
        turn, knees = survey(scan, self.locator(), may_turn=may_turn)
        turned = scan.moved(turn)
        if turn is not QUARTER_TURNS[0]:
            stated, found = orientation_code(scan.affine), orientation_code(turned.affine)
            note(f"the header gives the axes as {stated}, but the anatomy shows {found}; --orientation overrides this")
        if len(knees) > 1:
            note("the scan shows two knees; both are labelled")
        labels = LabelMap.from_upright(np.concatenate([self.draw(knee) for knee in knees]), turned)
        return Segmentation(LabelMap(labels.array, scan.affine), turn, knees)


def load_model(path: str | Path | None = None) -> Model:
    """The model in a file, or the built-in one."""
    from chondra.segmentation.network.model import NetworkModel, built_in_model

    if path is None:
        return built_in_model()
    archive = read_archive(Path(path))
    with archive.decoding(Path(path)):
        if archive.method == "patchcut":
            from chondra.segmentation.patchcut.model import PatchcutModel

            return PatchcutModel.from_archive(archive)
        if archive.method == "network":
            return NetworkModel.from_archive(archive)
    raise InputError(f"{path}: is a model for {archive.method}; give a patchcut or network model")


def segment(
    scan: str | Path,
    output: str | Path | None = None,
    *,
    model: str | Path | Model | None = None,
    **reading: Unpack[Reading],
) -> LabelMap:
    """Label a scan file or DICOM exam, on its own grid, and write the labels if ``output`` is given."""
    if output is not None:
        check_volume_name(Path(output))
        check_output(Path(output), [Path(scan)])
    method = model if isinstance(model, Model) else load_model(model)
    found = read_acquisition(Path(scan), reading)
    with concerning(scan):
        result = method.segmentation(found.scan, may_turn=not reading.get("orientation"))
    # Under the file's own header, so that a viewer lays them on the scan even where that header is wrong.
    labels = LabelMap(result.labels.array, found.stored.affine)
    if output is not None:
        write_volume(labels, output)
    return labels
