"""Corrected labels. They live in a folder of their own, with their scans, as a data set for ``train``."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chondra.errors import InputError
from chondra.io.labels import read_stored_labels
from chondra.io.volumes import read_volume_file, write_volume
from chondra.volume import LabelMap, Volume


def file_digest(path: Path) -> str:
    """Empty if there is no such file."""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def move_aside(path: Path) -> None:
    """Keep a file that is about to be replaced, under a name made from its contents."""
    path.replace(path.with_name(f"earlier-{file_digest(path)[:8]}-{path.name}"))


@dataclass(frozen=True)
class Correction:
    folder: Path
    case: str

    @property
    def labels(self) -> Path:
        return self.folder / f"labels-{self.case}.nii.gz"

    @property
    def image(self) -> Path:
        return self.folder / f"image-{self.case}.nii.gz"

    def read(self, scan: Volume) -> LabelMap | None:
        """On the scan's grid, if there is a correction."""
        if not self.labels.is_file():
            return None
        if (labels := read_stored_labels(self.labels, None, {}).on_grid(scan.grid)) is None:
            raise InputError(f"{self.labels}: is not on its scan's grid; save it on that grid, or move it away")
        self._pair_with(scan)
        return labels

    def save(self, scan: Volume, labels: LabelMap) -> None:
        self._pair_with(scan)
        write_volume(labels, self.labels)

    def adopt(self, edited: Path) -> None:
        """Take in labels that were edited in place. An earlier correction is kept under another name."""
        self.folder.mkdir(exist_ok=True)
        if self.labels.exists():
            move_aside(self.labels)
        edited.replace(self.labels)

    def _pair_with(self, scan: Volume) -> None:
        if not self.image.exists():
            write_volume(scan, self.image)
            return
        kept = read_volume_file(self.image).volumes[0].reordered_like(scan.affine)
        if not np.array_equal(kept.array, scan.array, equal_nan=True):
            raise InputError(f"{self.labels}: corrects another scan of this name; move it and its image away")
