"""A scan from any source: a volume file, or DICOM as a folder, a zip, a DICOMDIR or one file of a series."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from chondra.errors import InputError, concerning
from chondra.io.geometry import corrected_affine
from chondra.io.options import AS_STORED, Reading, ReadOptions
from chondra.io.protocol import Protocol
from chondra.io.sources import ScanSource, as_path
from chondra.io.volumes import read_volume_file, volume_stem
from chondra.tissues import Side
from chondra.volume import LabelMap, Volume

if TYPE_CHECKING:
    from chondra.io.dicom.series import Series

TIME_IN_NAME = re.compile(r"(\d+(?:\.\d+)?)[ _]?ms(?![a-z])", re.IGNORECASE)
_SPIN_LOCK_IN_NAME = re.compile(r"(?<![a-z])(spin.?)?lock|(?<![a-z])tsl|t1.?rho", re.IGNORECASE)
_MOST_LABELS = 16
_AIR_HOUNSFIELD = (-1100, -900)


@dataclass(frozen=True)
class Acquisition:
    """``stored`` is the first echo under its own header; ``scan`` is the same voxels after the user's overrides."""

    stored: Volume
    scan: Volume
    echoes: Callable[[], list[Volume]]
    echo_count: int
    protocol: Protocol
    side: Side | None = None
    series: "Series | None" = None
    exam: "tuple[Series, ...]" = ()  # the other scans of the same knee and visit


def read_acquisition(source: ScanSource, options: ReadOptions | Reading = AS_STORED) -> Acquisition:
    """A scan on disk or in memory, with the user's orientation and spacing in place of the header's."""
    if not isinstance(options, ReadOptions):
        options = ReadOptions(**options)
    if isinstance(source, LabelMap):
        raise InputError("is a label map; give the MRI")
    if isinstance(source, Volume):
        if options.series is not None:
            raise InputError("is a single volume, not DICOM; leave --series out")
        found = Acquisition(source, source, lambda: [source], 1, Protocol())
    else:
        found = _read(as_path(source), options)
    with concerning(source):
        return replace(found, scan=found.stored.with_affine(corrected_affine(found.stored.grid, options)))


def _read(path: Path, options: ReadOptions) -> Acquisition:
    if not path.exists():
        raise InputError("no such file or folder; check the path", path)
    if path.is_dir() or volume_stem(path) is None:
        from chondra.io.dicom.choice import chosen_series
        from chondra.io.dicom.stacking import stacked_echoes

        series, exam = chosen_series(path, options.series)
        first = stacked_echoes(series, path, 1)[0]
        count = len(series.echoes)
        found = Acquisition(first, first, lambda: stacked_echoes(series, path, count), count, series.protocol)
        found = replace(found, side=series.side, series=series, exam=tuple(exam))
    else:
        if options.series is not None:
            raise InputError("is a single volume, not DICOM; leave --series out", path)
        volumes = read_volume_file(path, options.nifti_transform).volumes
        time = time_in_name(path) if len(volumes) == 1 else None
        protocol = Protocol(() if time is None else (time,), "t1rho" if _SPIN_LOCK_IN_NAME.search(path.name) else None)
        found = Acquisition(volumes[0], volumes[0], lambda: volumes, len(volumes), protocol)
    return found


def time_in_name(path: Path) -> float | None:
    """In milliseconds.

    >>> time_in_name(Path("lock-10ms.nii.gz"))
    10.0
    """
    return next(map(float, reversed(TIME_IN_NAME.findall(path.name))), None)


def read_scan(path: str | Path, **reading: Unpack[Reading]) -> Volume:
    """A volume file, or the best scan for cartilage in a DICOM exam. Of several echoes, the first."""
    return read_acquisition(Path(path), reading).scan


def read_echoes(path: str | Path, **reading: Unpack[Reading]) -> dict[float, Volume]:
    """Every echo of a DICOM scan, by echo time in milliseconds, shortest first."""
    found = read_acquisition(Path(path), reading)
    if len(set(found.protocol.times_ms)) != found.echo_count:
        raise InputError("does not state a different time for each echo; give DICOM that does", path)
    pairs = zip(found.protocol.times_ms, found.echoes(), strict=True)
    return {time: Volume(echo.array, found.scan.affine) for time, echo in pairs}


def check_is_mri(scan: Volume) -> None:
    """Refuse what its values alone show to be something else."""
    if min(scan.array.shape) <= 1:
        raise InputError("is a single slice; give the whole scan, or use 'contour'")
    values = scan.array[tuple(slice(None, None, max(size // 48, 1)) for size in scan.array.shape)]
    values = values[np.isfinite(values)]
    count = len(np.unique(values))
    if count <= 1:
        raise InputError("the image is blank; give a knee MRI")
    if count <= _MOST_LABELS:
        raise InputError(f"has only {count} grey levels, so it seems to be a label map; give the MRI")
    air, water = ((values > _AIR_HOUNSFIELD[0]) & (values < _AIR_HOUNSFIELD[1])).mean(), (np.abs(values) < 130).mean()
    if air > 0.05 and water > 0.05 and water > 3 * ((values > -800) & (values < -200)).mean():
        raise InputError("has the values of a CT scan; give a knee MRI")
