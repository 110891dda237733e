"""Scans and label maps in NIfTI, NRRD, MetaImage and DICOM."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from chondra.errors import InputError
from chondra.io.limits import check_voxel_count
from chondra.io.output import atomic
from chondra.tissues import CLASS_COUNT
from chondra.volume import LabelMap, Volume, affine_from

SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")


def volume_stem(path: Path) -> str | None:
    """The name of a volume file without its extension; None for any other file."""
    return next((path.name[: -len(suffix)] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def read_scan(path: str | Path) -> Volume:
    """A volume file or a DICOM folder. Of several echoes, the first."""
    path = Path(path)
    if path.is_dir():
        from chondra.io import dicom

        return dicom.stack(next(iter(dicom.find_echoes(path).values())), path)
    return _read_file(path)


def read_echoes(folder: str | Path) -> dict[float, Volume]:
    """Every echo of a DICOM folder, by echo time in milliseconds, shortest first."""
    from chondra.io import dicom

    return {time: dicom.stack(slices, Path(folder)) for time, slices in dicom.find_echoes(Path(folder)).items()}


def read_labels(path: str | Path) -> LabelMap:
    """A label map in chondra's scheme."""
    volume = _read_file(Path(path))
    values = volume.array
    whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
    if not whole or values.min() < 0 or values.max() >= CLASS_COUNT:
        raise InputError(f"{path}: has values other than the labels 0 to {CLASS_COUNT - 1}; give a label map")
    return LabelMap(values.astype(np.uint8, copy=False), volume.affine)


def check_volume_name(path: Path) -> None:
    if not path.name.endswith(SUFFIXES):
        raise InputError(f"{path}: is not a known volume format; end the name with one of {', '.join(SUFFIXES)}")


def write_volume(volume: Volume | LabelMap, path: str | Path) -> None:
    """Write with full geometry, in the format that the extension names."""
    path = Path(path)
    check_volume_name(path)
    image = sitk.GetImageFromArray(volume.array.T)
    image.SetSpacing(volume.spacing.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing).ravel().tolist())
    with atomic(path) as scratch:
        try:
            sitk.WriteImage(image, str(scratch), useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise InputError(f"{path}: cannot be written; check the free space, or use .nrrd") from error


def _read_file(path: Path) -> Volume:
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        check_voxel_count(size, path)
        if len(size) not in (3, 4) or reader.GetNumberOfComponents() != 1:
            raise InputError(f"{path}: is not a 3D grey-level volume; give a volume file or a DICOM folder")
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError(f"{path}: is damaged or is not NIfTI, NRRD or MetaImage; export it again") from error
    if len(size) == 4:
        image = image[:, :, :, 0]
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return Volume(sitk.GetArrayFromImage(image).T, affine_from(axes, image.GetOrigin()))
