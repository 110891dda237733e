"""A series' slices as volumes indexed (column, row, slice)."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.io.dicom.files import File, opened
from chondra.io.dicom.frames import Frame
from chondra.io.dicom.parsing import DAMAGE, PIXEL_DATA_TAG, parsed
from chondra.io.dicom.series import Series
from chondra.io.dicom.vendors import philips_gain
from chondra.io.limits import check_voxel_count
from chondra.volume import Volume, affine_from
from chondra.work import no_header_warnings

_UNEVEN_GAP = 0.1  # of the slice spacing: far more than a header's rounding, far less than a missing slice
_SAME_SLICE_MM = 0.01
_ECHOES_APART_MM = 0.1
_PIXEL_DESCRIPTION_TAGS = range(0x00280001, 0x00281000)  # the size and number type, but not the rescaling


def first_echo(series: Series) -> Volume:
    """In the values that a DICOM viewer shows for its first slice."""
    echoes = _ordered_echoes(series)
    gains = _gains(series)
    first_gain = gains[echoes[0][0]]
    return _stacked(series, echoes[:1], {frame: gain / first_gain for frame, gain in gains.items()})[0]


def all_echoes(series: Series) -> list[Volume]:
    """Shortest first, in proportion to the signal, so that they can be compared with each other and across series."""
    return _stacked(series, _ordered_echoes(series), _gains(series))


def _gains(series: Series) -> dict[Frame, float]:
    gains = {frame: philips_gain(frame) for frame in series.frames}
    if any(gains.values()) and not all(gains.values()):
        raise InputError("only some of its slices have Philips' scale slope; export the series again")
    return {frame: gain or 1.0 for frame, gain in gains.items()}


def _ordered_echoes(series: Series) -> list[list[Frame]]:
    """The frames of each echo, along the normal. All are checked, as one may show that another lacks an end slice."""
    normal = series.normal
    echoes = [
        sorted(series.echoes[echo], key=lambda frame: float(frame.vector("ImagePositionPatient") @ normal))
        for echo in sorted(series.echoes)
    ]
    for frames in echoes:
        _check_even(frames, normal)
    expected = _positions(echoes[0])
    for frames in echoes[1:]:
        if len(frames) != len(expected) or np.abs(_positions(frames) - expected).max() > _ECHOES_APART_MM:
            short = min(frames, echoes[0], key=len)
            raise _between("an echo lacks a slice beyond {} or {}; export it again", short[0], short[-1])
    return echoes


def _positions(frames: list[Frame]) -> Floats:
    return np.array([frame.vector("ImagePositionPatient") for frame in frames])


def _check_even(frames: list[Frame], normal: Floats) -> None:
    if len(frames) < 2:
        raise InputError("an echo has a single slice; export the whole series", files=[frames[0].file.location.name])
    steps = np.diff(_positions(frames), axis=0)
    gaps = steps @ normal
    if repeated := np.flatnonzero(gaps < _SAME_SLICE_MM).tolist():
        raise _between("{} and {} are duplicates of one slice; remove one", *frames[repeated[0] :][:2])
    misplacement = np.linalg.norm(steps - np.median(steps, axis=0), axis=1)
    if uneven := np.flatnonzero(misplacement > _UNEVEN_GAP * np.median(gaps)).tolist():
        raise _between("a slice is missing or misplaced between {} and {}; export it again", *frames[uneven[0] :][:2])


def _between(cause: str, *frames: Frame) -> InputError:
    files = dict.fromkeys(frame.file.location.name for frame in frames)
    return InputError(cause.format(*(frame.label for frame in frames)), files=list(files))


def _stacked(series: Series, echoes: list[list[Frame]], gains: dict[Frame, float]) -> list[Volume]:
    positions = _positions(echoes[0])
    shape = (len(positions), int(series.first.get("Rows")), int(series.first.get("Columns")))
    check_voxel_count((*shape, len(echoes)), None)
    between_rows, between_columns = series.first.vector("PixelSpacing")
    orientation = echoes[0][0].vector("ImageOrientationPatient")
    slice_step = (positions[-1] - positions[0]) / (len(positions) - 1)
    axes = np.column_stack([orientation[:3] * between_columns, orientation[3:] * between_rows, slice_step])
    arrays = [np.empty(shape, np.float32) for _ in echoes]
    plane_of: dict[Frame, Floats] = {}
    for frames, array in zip(echoes, arrays, strict=True):
        plane_of.update(zip(frames, array, strict=True))
    for frame, pixels in _stored_pixels(list(plane_of)):
        plane_of[frame][:] = _rescaled(frame, pixels)
        if gains[frame] != 1:
            plane_of[frame] /= gains[frame]
    return [Volume(array.T, affine_from(axes, positions[0])) for array in arrays]


def _rescaled(frame: Frame, pixels: Array) -> Array:
    if frame.get("PhotometricInterpretation") == "MONOCHROME1":  # in which the lowest value is white
        pixels = 2.0 ** frame.get("BitsStored") - 1 - pixels
    slope = frame.number("RescaleSlope") or 1
    intercept = frame.number("RescaleIntercept") or 0
    return pixels if (slope, intercept) == (1, 0) else pixels * float(slope) + intercept


def _stored_pixels(frames: list[Frame]) -> Iterator[tuple[Frame, Array]]:
    """A multi-frame file is decoded once."""
    frames_in = defaultdict(list)
    for frame in frames:
        frames_in[frame.file].append(frame)
    for file, stream in opened(frames_in):
        array = _decoded(file, stream)
        for frame in frames_in[file]:
            yield frame, array[frame.index]


def _decoded(file: File, stream: IO[bytes]) -> Array:
    try:
        with no_header_warnings:
            dataset = parsed(stream, PIXEL_DATA_TAG)
            array = _decompressed(dataset) if dataset.file_meta.TransferSyntaxUID.is_compressed else dataset.pixel_array
            count = len(dataset.get("PerFrameFunctionalGroupsSequence", [None]))
            return array.reshape(count, dataset.Rows, dataset.Columns)
    except (*DAMAGE, RuntimeError, AttributeError, KeyError) as error:
        raise InputError("the pixels of a slice are cut short or cannot be decoded; export it again", file) from error


def _decompressed(dataset: Dataset) -> Array:
    """Through ITK, which has every usual codec. It is shown the pixels alone, so it rescales nothing."""
    import SimpleITK as sitk

    from chondra.io.itk import quietly

    bare = dataset[_PIXEL_DESCRIPTION_TAGS.start : _PIXEL_DESCRIPTION_TAGS.stop]
    bare[PIXEL_DATA_TAG] = dataset[PIXEL_DATA_TAG]
    bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = "1.2"
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(Path(folder) / "pixels.dcm", enforce_file_format=True)
        with quietly():
            return sitk.GetArrayFromImage(sitk.ReadImage(str(Path(folder) / "pixels.dcm"), imageIO="GDCMImageIO"))
