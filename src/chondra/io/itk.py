"""NRRD and MetaImage, through SimpleITK."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.io.limits import check_voxel_count
from chondra.volume import LabelMap, Volume, affine_from

_standard_error = threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """ITK's decoders print to standard error as well as raising, which would bury our one line."""
    with _standard_error, Path(os.devnull).open("w") as nowhere:
        kept = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


def read_itk(path: Path) -> tuple[Array, Floats, dict[str, str]]:
    """The voxels, with the three axes of space first; the affine; and the header's other fields."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_format_of(path))
    try:
        with quietly():
            reader.ReadImageInformation()
            check_voxel_count([*reader.GetSize(), reader.GetNumberOfComponents()], path)
            image = reader.Execute()
    except RuntimeError as error:
        raise InputError("is empty, cut short or not NRRD or MetaImage; export or copy it again", path) from error
    count = image.GetDimension()
    if count < 3:
        raise InputError("is a single slice; give a 3D volume", path)
    array = sitk.GetArrayFromImage(image)
    axes = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing())[:3, :3]
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    array = array.transpose(*reversed(range(count)), *range(count, array.ndim))
    return array, affine_from(axes, image.GetOrigin()[:3]), fields


def _to_image(volume: Volume | LabelMap) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.array.T)
    image.SetSpacing(volume.spacing.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing).ravel().tolist())
    return image


def write_itk(volume: Volume | LabelMap, path: Path, fields: Mapping[str, str]) -> None:
    image = _to_image(volume)
    for key, value in fields.items():
        image.SetMetaData(key, value)
    lower = path.with_suffix(path.suffix.lower())  # ITK knows no other case
    try:
        sitk.WriteImage(image, str(lower), useCompression=True, compressionLevel=1, imageIO=_format_of(path))
    except RuntimeError as error:
        raise OSError(0, "the disk may be full") from error
    lower.replace(path)


def _format_of(path: Path) -> str:
    return "MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO"
