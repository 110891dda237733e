"""Which scan of an exam is the best for cartilage."""

import math
import re
from pathlib import Path

from chondra.errors import InputError
from chondra.io.dicom.files import is_single_file
from chondra.io.dicom.series import Series, component, find_series
from chondra.notes import note

_FEWEST_SLICES = 6
_THINNEST_SLAB_MM = 50.0
_THIN_SLICE_MM = 1.2  # below this, the plane does not matter
# Each counts as this factor on the voxel's size.
_PLANE_COST = {"sagittal": 1.0, "coronal": 2.0, "axial": 3.0}
_FAT_SUPPRESSED_COST = 0.6


def unusable(series: Series) -> str | None:
    """Why the series is never chosen."""
    first = series.first
    if (modality := first.get("Modality") or "MR") != "MR":
        return f"{modality}, not MRI"
    if component(first) != "magnitude":
        return f"{component(first)} images"
    if int(first.get("SamplesPerPixel") or 1) != 1:
        return "colour pictures"
    named = re.search(" (locali[sz]er|scout|survey) ", first.words("ImageType", "SeriesDescription"))
    return "a localiser, or too few slices" if named or len(series.positions) < _FEWEST_SLICES else None


def summary(series: Series) -> str:
    """In words of our own: a series' description may hold anything."""
    pixel_mm = series.first.vector("PixelSpacing").max()
    parts = [series.plane, f"{len(series.positions)} slices of {series.slice_mm:.2g} mm", f"{pixel_mm:.2g} mm pixels"]
    parts += ["fat suppressed"] * _fat_suppressed(series) + ["derived"] * _derived(series)
    return ", ".join(parts)


def best_series(found: list[Series], path: Path) -> Series:
    if len({series.first.patient for series in found}) > 1:
        raise InputError("holds more than one patient; pick a scan from 'chondra info' with --series", path)
    usable = [series for series in found if not unusable(series)]
    if not usable:
        reasons = "; ".join(sorted({str(unusable(series)) for series in found}))
        raise InputError(f"holds no usable scan ({reasons}); give a knee MRI", path)
    for what, values in (("knee", [s.side for s in usable]), ("visit", [s.first.get("StudyDate") for s in usable])):
        if len(set(values) - {None}) > 1:
            raise InputError(f"holds more than one {what}; pick a scan from 'chondra info' with --series", path)
    return min(usable, key=_rank)


def chosen_series(path: Path, name: str | None) -> tuple[Series, list[Series]]:
    """The scan to use, and the other usable ones of the same knee and visit."""
    found = exam = find_series(path)
    if name is not None:
        names = [(s.name, s.first.get("SeriesInstanceUID"), s.first.get("SeriesDescription")) for s in found]
        matches = [series for series, known in zip(found, names, strict=True) if str(name) in known]
        if len(matches) != 1:
            raise InputError(f"has no single series {name}; choose one of {', '.join(s.name for s in found)}", path)
        found = matches
    elif is_single_file(path):
        found = [s for s in found if any(f.file == path for frames in s.echoes.values() for f in frames)]
        if not found:
            raise InputError("is not an image slice, or is a copy of one; give the scan's folder", path)
    best = best_series(found, path)
    if len(found) > 1:
        note(f"series {best.name} ({summary(best)}) shows cartilage best of the {len(found)}; --series overrides")
    return best, [s for s in exam if s is not best and _knee_visit(s) == _knee_visit(best) and not unusable(s)]


def _knee_visit(series: Series) -> tuple[object, ...]:
    return series.first.patient, series.first.get("StudyDate"), series.side


def _derived(series: Series) -> bool:
    return " derived " in series.first.words("ImageType")


def _fat_suppressed(series: Series) -> bool:
    words = series.first.words("ScanOptions", "SeriesDescription", "SpectrallySelectedSuppression")
    return bool(re.search(" (s?fs|pdfs|fat|fatsat|we|spair|spir|stir|q?dess) ", words))


def _rank(series: Series) -> tuple[bool, bool, float]:
    size = series.slice_mm * math.sqrt(series.first.vector("PixelSpacing").prod())
    size *= _PLANE_COST[series.plane] if series.slice_mm > _THIN_SLICE_MM else 1
    partial = not len(series.positions) * series.slice_mm >= _THINNEST_SLAB_MM
    return partial, _derived(series), size * (_FAT_SUPPRESSED_COST if _fat_suppressed(series) else 1)
