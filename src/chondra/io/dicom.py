"""A folder of DICOM slices as one volume per echo."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pydicom
from pydicom.misc import is_dicom
from pydicom.pixels.processing import apply_modality_lut
from pydicom.pixels.utils import pixel_array

from chondra.errors import InputError
from chondra.io.limits import check_voxel_count
from chondra.volume import Volume, affine_from

SLICE_POSITION_TOLERANCE = 0.1  # of the slice spacing
_GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns")

Slices = list[pydicom.FileDataset]


def find_echoes(folder: Path) -> dict[float, Slices]:
    """Slice headers by echo time (ms), shortest first. Echoes may share a series or have one each."""
    files = [file for file in sorted(folder.rglob("*")) if file.is_file() and is_dicom(file)]
    headers = [pydicom.dcmread(file, stop_before_pixels=True) for file in files]
    slices = [header for header in headers if all(header.get(tag) is not None for tag in _GEOMETRY)]
    if not slices:
        raise InputError(f"{folder}: holds no single-frame DICOM slices; give a series' folder or a volume file")
    if len({(header.get("PatientID"), str(header.get("PatientName"))) for header in slices}) > 1:
        raise InputError(f"{folder}: holds more than one patient; give the folder of one scan")
    echoes: dict[float, Slices] = defaultdict(list)
    for header in slices:
        echoes[float(header.get("EchoTime") or 0)].append(header)
    acquisitions = {(header.get("RepetitionTime"), header.Rows, header.Columns) for header in slices}
    orientations = np.array([header.ImageOrientationPatient for header in slices], float)
    if (
        len(acquisitions) > 1
        or np.ptp(orientations, axis=0).max() > 1e-3
        or any(len({header.get("SeriesInstanceUID") for header in echo}) > 1 for echo in echoes.values())
    ):
        raise InputError(f"{folder}: holds more than one scan; give a folder with one scan's slices")
    return dict(sorted(echoes.items()))


def stack(slices: Slices, folder: Path) -> Volume:
    """One echo's slices, ordered by position. Indices are (column, row, slice)."""
    first = slices[0]
    check_voxel_count((first.Columns, first.Rows, len(slices)), folder)
    along_row, down_column = np.reshape(np.array(first.ImageOrientationPatient, float), (2, 3))
    normal = np.cross(along_row, down_column)
    slices = sorted(slices, key=lambda header: float(np.array(header.ImagePositionPatient, float) @ normal))
    positions = np.array([header.ImagePositionPatient for header in slices], float)
    if len(slices) < 2:
        raise InputError(f"{folder}: holds a single slice; give the whole series")
    gaps = np.diff(positions @ normal)
    uneven = (np.abs(gaps - np.median(gaps)) > SLICE_POSITION_TOLERANCE * np.median(gaps)) | (gaps < 1e-3)
    if uneven.any():
        after = Path(str(slices[int(uneven.argmax())].filename)).name
        raise InputError(f"{folder}: a slice is missing or repeated next to {after}; export the series again")
    between_rows, between_columns = map(float, first.PixelSpacing)
    step = (positions[-1] - positions[0]) / (len(slices) - 1)
    axes = np.column_stack([along_row * between_columns, down_column * between_rows, step])
    array = np.empty((len(slices), first.Rows, first.Columns), np.float32)
    for plane, header in zip(array, slices, strict=True):
        try:
            plane[:] = apply_modality_lut(pixel_array(str(header.filename)), header)
        except (ValueError, RuntimeError, AttributeError) as error:
            raise InputError(f"{header.filename!s}: its pixels cannot be decoded; export it uncompressed") from error
    return Volume(array.T, affine_from(axes, positions[0]))
