"""What a file or a DICOM exam holds."""

from pathlib import Path

import pandas as pd

from chondra.errors import InputError
from chondra.io.geometry import orientation_code
from chondra.io.volumes import read_volume_file, volume_stem


def info(path: str | Path) -> pd.DataFrame:
    """A row for each scan. For DICOM, ``remark`` says which is chosen, and why others cannot be."""
    path = Path(path)
    if not path.is_dir() and (volume_stem(path) is not None or not path.exists()):
        volumes = read_volume_file(path).volumes
        row = {
            "voxels": " x ".join(map(str, volumes[0].array.shape)),
            "voxel_mm": " x ".join(f"{step:.3g}" for step in volumes[0].spacing),
            "orientation": orientation_code(volumes[0].affine),
            "volumes": len(volumes),
        }
        return pd.DataFrame([row])

    from chondra.io.dicom.choice import best_series, summary, unusable
    from chondra.io.dicom.series import find_series

    found = find_series(path)
    patients = list(dict.fromkeys(series.first.patient for series in found))
    try:
        best = best_series(found, path)
    except InputError:
        best = None
    rows = [
        {
            "series": series.name,
            "patient": patients.index(series.first.patient) + 1,
            "description": str(series.first.get("SeriesDescription") or ""),
            "scan": summary(series),
            "echoes": len(series.echoes),
            "side": series.side or "",
            "remark": "chosen" if series is best else unusable(series) or "",
        }
        for series in found
    ]
    return pd.DataFrame(rows)
