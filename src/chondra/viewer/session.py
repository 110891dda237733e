"""What the viewer does, without a window. Arrays are indexed (sagittal slice, row, column), as they are shown."""

from functools import cached_property
from pathlib import Path

import numpy as np

from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.io.datasets import case_names
from chondra.io.labels import is_croppable, read_stored_labels
from chondra.io.options import Reading
from chondra.io.output import check_output
from chondra.io.scans import read_acquisition
from chondra.morphometry.measure import measure
from chondra.morphometry.regions import SUBREGIONS
from chondra.segmentation.asm.contour import Contour, Contourer
from chondra.segmentation.models import load_model
from chondra.study.corrections import Correction
from chondra.volume import LabelMap, affine_from

_AS_SHOWN = affine_from([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


class Session:
    """A scan with its labels. An earlier correction is opened in place of the automatic labels."""

    def __init__(
        self, scan: Path, labels: Path | None, corrections: Path | None, model: Path | None, reading: Reading
    ) -> None:
        self._found, self._model = read_acquisition(scan, reading), model
        self.scan, stored = self._found.scan.reordered_like(_AS_SHOWN), self._found.stored
        if labels is not None and (labels.parent / "record.json").is_file():
            study = labels.absolute().parent
            self.correction = Correction(corrections or study.parent / "corrections", study.name)
        elif labels is not None and labels.absolute().parent.name == "corrections" and corrections is None:
            self.correction = Correction(labels.parent, case_names([labels])[0])
        else:
            self.correction = Correction(corrections or Path("corrections"), case_names([scan])[0])
            check_output(self.correction.labels, [labels or scan])
        start = self.correction.read(stored)
        if start is None and labels is not None:
            start = read_stored_labels(labels, None, {}).on_grid(stored.grid, cropped=is_croppable(labels))
            if start is None:
                raise InputError(f"{labels}: is not on the grid of {scan}; give that scan's own labels")
        array = np.zeros(stored.array.shape, np.uint8) if start is None else start.array
        self.labels: Array = LabelMap(array, self._found.scan.affine).reordered_like(_AS_SHOWN).array.copy()

    def segmented(self) -> Array:
        return load_model(self._model).segment(self.scan).array

    def contour(self, ends: Floats) -> Contour:
        return self._contourer(ends)

    def save(self) -> Path:
        ordered = LabelMap(self.labels, self.scan.affine).reordered_like(self._found.scan.affine)
        self.correction.save(self._found.stored, LabelMap(ordered.array, self._found.stored.affine))
        return self.correction.labels

    def summary(self) -> str:
        lines = []
        for row in measure(LabelMap(self.labels, self.scan.affine), side=self._found.side).to_dict("records"):
            lines += [f"{p}: {row[f'{p}_ThCtAB_aMe']:.2f} mm, {row[f'{p}_dABp']:.0f}% denuded" for p in SUBREGIONS]
            lines += [row["reason"]]
        return "\n".join(lines)

    @cached_property
    def _contourer(self) -> Contourer:
        return Contourer(self.scan)
