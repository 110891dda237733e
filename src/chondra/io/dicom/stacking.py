"""A series' slices as volumes indexed (column, row, slice)."""

import tempfile
import warnings
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.io.dicom.files import File, opened
from chondra.io.dicom.frames import DAMAGE, Frame
from chondra.io.dicom.series import Series
from chondra.io.limits import check_voxel_count
from chondra.volume import Volume, affine_from

SLICE_POSITION_TOLERANCE = 0.1  # of the slice spacing


def in_order(series: Series, frames: list[Frame]) -> list[Frame]:
    return sorted(frames, key=lambda frame: float(frame.vector("ImagePositionPatient") @ series.normal))


def stacked_echoes(series: Series, path: Path, count: int) -> list[Volume]:
    """The first ``count`` echoes. All are checked, as one may show that another lacks an end slice."""
    echoes = [in_order(series, series.echoes[echo]) for echo in sorted(series.echoes)]
    positions = [_even_positions(series, frames, path) for frames in echoes]
    for frames, found in zip(echoes, positions, strict=True):
        if found.shape != positions[0].shape or np.abs(found - positions[0]).max() > 0.1:
            short = min(frames, echoes[0], key=len)
            raise InputError(f"an echo lacks a slice beyond {short[0].name} or {short[-1].name}; export it again", path)
    first = series.first
    shape = (len(positions[0]), int(first.get("Rows")), int(first.get("Columns")))
    check_voxel_count((*shape, count), path)
    between_rows, between_columns = first.vector("PixelSpacing")
    step = (positions[0][-1] - positions[0][0]) / (shape[0] - 1)
    orientation = echoes[0][0].vector("ImageOrientationPatient")
    axes = np.column_stack([orientation[:3] * between_columns, orientation[3:] * between_rows, step])
    arrays = [np.empty(shape, np.float32) for _ in range(count)]
    planes = {
        frame: plane
        for frames, array in zip(echoes, arrays, strict=False)
        for frame, plane in zip(frames, array, strict=True)
    }
    for frame, pixels in _pixels(list(planes)):
        slope, intercept = float(frame.get("RescaleSlope") or 1), float(frame.get("RescaleIntercept") or 0)
        planes[frame][:] = pixels if (slope, intercept) == (1, 0) else pixels * slope + intercept
        if frame.get("PhotometricInterpretation") == "MONOCHROME1":
            planes[frame][:] = (2 ** frame.get("BitsStored") - 1) * slope + 2 * intercept - planes[frame]
    return [Volume(array.T, affine_from(axes, positions[0][0])) for array in arrays]


def _even_positions(series: Series, frames: list[Frame], path: Path) -> Floats:
    positions = np.array([frame.vector("ImagePositionPatient") for frame in frames])
    if len(frames) < 2:
        raise InputError(f"an echo has the single slice {frames[0].name}; export the whole series", path)
    steps = np.diff(positions, axis=0)
    gaps, usual = steps @ series.normal, np.median(steps, axis=0)
    repeated = gaps < 0.01
    uneven = (
        repeated
        if repeated.any()
        else np.linalg.norm(steps - usual, axis=1) > SLICE_POSITION_TOLERANCE * np.median(gaps)
    )
    if uneven.any():
        before, after = (frame.name for frame in frames[int(uneven.argmax()) :][:2])
        if repeated.any():
            raise InputError(f"{before} and {after} are duplicates of one slice; remove one", path)
        raise InputError(f"a slice is missing or misplaced between {before} and {after}; export it again", path)
    return positions


def _pixels(frames: list[Frame]) -> Iterator[tuple[Frame, Array]]:
    """Stored values. A multi-frame file is decoded once."""
    for _, group in groupby(sorted(frames, key=lambda frame: str(frame.file)), lambda frame: str(frame.file)):
        together = list(group)
        array = _decoded(together[0].file)
        for frame in together:
            yield frame, array[frame.index]


def _decoded(file: File) -> Array:
    with opened(file) as stream, warnings.catch_warnings(action="ignore"):
        try:
            dataset = pydicom.dcmread(stream)
            array = _decompressed(dataset) if dataset.file_meta.TransferSyntaxUID.is_compressed else dataset.pixel_array
            count = len(dataset.get("PerFrameFunctionalGroupsSequence", [None]))
            return array.reshape(count, dataset.Rows, dataset.Columns)
        except (*DAMAGE, RuntimeError, AttributeError) as error:
            raise InputError("its pixels are cut short or cannot be decoded; export it again", file) from error


def _decompressed(dataset: Dataset) -> Array:
    """Through ITK, which has every usual codec. It is shown the pixel module alone, so it rescales nothing."""
    import SimpleITK as sitk

    from chondra.io.itk import quietly

    bare = Dataset({tag: dataset[tag] for tag in dataset.keys() if 0x00280000 < tag < 0x00281000 or tag == 0x7FE00010})  # noqa: SIM118
    bare.SOPClassUID, bare.SOPInstanceUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, "1.2"
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(Path(folder) / "pixels.dcm", enforce_file_format=True)
        with quietly():
            return sitk.GetArrayFromImage(sitk.ReadImage(str(Path(folder) / "pixels.dcm"), imageIO="GDCMImageIO"))
