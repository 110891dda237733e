"""What a file or a DICOM exam holds."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from chondra.errors import InputError
from chondra.io.geometry import orientation_code
from chondra.io.options import NiftiTransform, ReadOptions
from chondra.io.scans import is_volume_file
from chondra.io.sources import LabelSource, as_path
from chondra.io.volumes import read_volume_file
from chondra.volume import LabelMap, Volume


def info(scan: LabelSource, *, nifti_transform: NiftiTransform | None = None) -> pd.DataFrame:
    """List the scans of a DICOM exam, or give a volume's geometry.

    Parameters
    ----------
    scan : str, path, Volume or LabelMap
        A volume, or DICOM as a folder, an archive, a DICOMDIR or one file.
    nifti_transform : {"sform", "qform"}, optional
        Which of a NIfTI file's two transforms to trust, if they disagree.

    Returns
    -------
    pandas.DataFrame
        For DICOM, a row for each scan. Its ``series`` is the name that other functions take, and its ``remark``
        says which scan is chosen and why others cannot be. Patients and exams are numbered, not named. For a
        volume, one row with its size in ``voxels``, its ``voxel_mm``, its ``orientation`` and its count of ``volumes``.

    Examples
    --------
    >>> import chondra, numpy as np
    >>> chondra.info(chondra.Volume(np.zeros((64, 64, 8)), np.diag([0.5, 0.5, 3, 1])))
            voxels       voxel_mm orientation  volumes
    0  64 x 64 x 8  0.5 x 0.5 x 3         LPS        1
    """
    options = ReadOptions(nifti_transform=nifti_transform)
    if isinstance(scan, Volume | LabelMap):
        return _geometry_table(scan, 1)
    path = as_path(scan)
    if is_volume_file(path) or not path.exists():
        volumes = read_volume_file(path, options.nifti_transform).volumes
        return _geometry_table(volumes[0], len(volumes))
    return _series_table(path)


def _geometry_table(volume: Volume | LabelMap, count: int) -> pd.DataFrame:
    row = {
        "voxels": " x ".join(map(str, volume.array.shape)),
        "voxel_mm": " x ".join(f"{step:.3g}" for step in volume.spacing),
        "orientation": orientation_code(volume.affine),
        "volumes": count,
    }
    return pd.DataFrame([row])


def _series_table(path: Path) -> pd.DataFrame:
    from chondra.io.dicom.choice import best_series, series_at, summary, why_unusable

    found = series_at(path)
    patients = list(dict.fromkeys(series.first.patient for series in found))
    exams = list(dict.fromkeys(series.exam for series in found))
    best = None
    with suppress(InputError):
        best = best_series(found)
    rows = [
        {
            "series": series.name,
            "patient": patients.index(series.first.patient) + 1,
            "exam": exams.index(series.exam) + 1,
            "description": series.first.text("SeriesDescription"),
            "scan": summary(series),
            "echoes": len(series.echoes),
            "side": series.side or "",
            "remark": "chosen" if series is best else why_unusable(series) or "",
        }
        for series in found
    ]
    return pd.DataFrame(rows)
