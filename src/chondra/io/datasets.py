"""Data sets: folders of ``image-NAME`` and ``labels-NAME`` files."""

import re
from dataclasses import dataclass
from pathlib import Path

from chondra.errors import InputError
from chondra.io.pictures import PICTURE_SUFFIXES
from chondra.io.volumes import read_labels, read_scan, volume_stem
from chondra.volume import LabelMap, Volume

_VISIT = re.compile(r"_(\d+m|v\d+)$", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    """One labelled knee on disk. ``roi`` is SKI10's mask of where cartilage is scored."""

    name: str
    image: Path
    labels: Path
    roi: Path | None = None

    @property
    def subject(self) -> str:
        """The name without a visit suffix such as ``_48m`` or ``_v2``."""
        return _VISIT.sub("", self.name)

    def read(self) -> tuple[Volume, LabelMap]:
        scan, labels = read_scan(self.image), read_labels(self.labels)
        labels = labels.reordered_like(scan.affine)
        if not labels.grid.matches(scan.grid):
            raise InputError(f"{self.labels}: is not on the grid of {self.image.name}; resample it onto that scan")
        return scan, labels


def files_by_case(folder: Path, prefix: str, other_suffixes: tuple[str, ...] = ()) -> dict[str, Path]:
    """The volumes in ``folder`` whose names begin with ``prefix``, by the rest of the name."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        stem = path.name if prefix and path.is_dir() else volume_stem(path)
        stem = path.stem if path.suffix.lower() in other_suffixes else stem
        if stem is not None and stem.startswith(prefix) and not stem.startswith("."):
            name = stem.removeprefix(prefix)
            if name in found:
                raise InputError(f"{path}: names the same case as {found[name].name}; keep one of them")
            found[name] = path
    return found


def find_cases(folder: str | Path, *, pictures: bool = False) -> list[Case]:
    """With ``pictures``, single slices count too, and ``landmarks-NAME.csv`` may stand for their labels."""
    folder, suffixes = Path(folder), PICTURE_SUFFIXES if pictures else ()
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; give a folder of image-* and labels-* files")
    images, labels, rois = (files_by_case(folder, prefix, suffixes) for prefix in ("image-", "labels-", "roi-image-"))
    if pictures:
        labels |= files_by_case(folder, "landmarks-", (".csv",))
    if unpaired := sorted(images.keys() ^ labels.keys()):
        raise InputError(f"{folder}: lacks the image or the labels of {', '.join(unpaired)}; add or remove them")
    if not images:
        raise InputError(f"{folder}: holds no image-* and labels-* files; name each pair that way")
    return [Case(name, image, labels[name], rois.get(name)) for name, image in images.items()]
