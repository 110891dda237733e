"""Single sagittal slices (PNG, TIFF, DICOM), as volumes one slice thick, with their masks and landmarks."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.io.itk import read_image
from chondra.tissues import Tissue
from chondra.volume import LabelMap, Volume, affine_from

_PIXEL_RANGE_MM = (0.05, 3.0)
_PIXEL_SPACING_TAG = "0028|0030"
_ORIENTATION_TAG = "0020|0037"
_UPRIGHT = np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]])  # columns run backwards and rows downwards


def read_picture(path: Path, pixel_mm: float | None) -> Volume:
    """Indexed (column, row, 0). A picture's top is superior; a DICOM slice has its own geometry."""
    image = _read(path)
    array = sitk.GetArrayFromImage(image).astype(np.float32)
    if (channels := image.GetNumberOfComponentsPerPixel()) > 1:
        array = array[..., : 3 if channels >= 3 else 1].mean(axis=-1)
    array = array.reshape(1, *array.shape[-2:]).T
    if image.HasMetaDataKey(_PIXEL_SPACING_TAG):
        directions = np.reshape(image.GetDirection(), (3, 3)) if image.HasMetaDataKey(_ORIENTATION_TAG) else _UPRIGHT
        return Volume(array, affine_from(directions * image.GetSpacing(), image.GetOrigin()))
    if pixel_mm is None or not _PIXEL_RANGE_MM[0] <= pixel_mm <= _PIXEL_RANGE_MM[1]:
        raise InputError("does not state its pixel size; give it, in millimetres, with --pixel-mm", path)
    return Volume(array, affine_from(_UPRIGHT * (pixel_mm, pixel_mm, 1)))


def read_picture_mask(path: Path, picture: Volume) -> LabelMap:
    """A mask with one value besides zero is femoral cartilage; with several, it is in chondra's scheme."""
    array = read_picture(path, 1.0).array
    if array.shape != picture.array.shape:
        raise InputError("is not the size of its image; export it at that size", path)
    values = np.unique(array[array != 0])
    if len(values) > 1 and not np.isin(values, list(Tissue)).all():
        raise InputError("is neither two-valued nor in chondra's scheme; save it without smoothing", path)
    cartilage = array == Tissue.FEMORAL_CARTILAGE if len(values) > 1 else array != 0
    return LabelMap(cartilage * np.uint8(Tissue.FEMORAL_CARTILAGE), picture.affine)


def read_landmarks(path: Path, picture: Volume) -> Floats:
    """(n, 3) voxel indices from a table whose columns x and y are zero-based columns and rows."""
    from chondra.io.tables import numbers, read_table

    table = read_table(path, ("x", "y"))
    indices = np.column_stack([numbers(table, "x", path), numbers(table, "y", path), np.zeros(len(table))])
    if ((indices < -0.5) | (indices > np.subtract(picture.array.shape, 0.5))).any():
        raise InputError("has a landmark outside its image; give x and y in pixels", path)
    return indices


def _read(path: Path) -> sitk.Image:
    try:
        image = read_image(path)
    except RuntimeError as error:
        raise InputError("is missing, damaged, or not PNG, TIFF or DICOM; export it again", path) from error
    if max(image.GetSize()[2:], default=1) > 1:
        raise InputError("holds several slices; give one slice a file, or a volume", path)
    return image
