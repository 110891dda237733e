"""Volume files: NIfTI, NRRD and MetaImage."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chondra.errors import InputError, concerning
from chondra.io.options import NiftiTransform
from chondra.io.output import atomic
from chondra.volume import LabelMap, Volume

_NIFTI_SUFFIXES = (".nii.gz", ".nii")
SUFFIXES = (*_NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")


@dataclass(frozen=True)
class VolumeFile:
    """A 4D file has several ``volumes``. ``fields`` are a NRRD's or a MetaImage's own."""

    volumes: list[Volume]
    fields: dict[str, str]


def volume_stem(path: Path) -> str | None:
    """The name of a volume file without its extension; None for any other file."""
    return next((path.name[: -len(suffix)] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def read_volume_file(path: Path, transform: NiftiTransform | None = None) -> VolumeFile:
    if not path.is_file():
        raise InputError("no such file; check the path", path)
    if volume_stem(path) is None:
        raise InputError(f"is not a known volume format; give one of {', '.join(SUFFIXES)}", path)
    fields: dict[str, str] = {}
    if path.name.lower().endswith(_NIFTI_SUFFIXES):
        from chondra.io.nifti import read_nifti

        array, affine = read_nifti(path, transform)
    else:
        from chondra.io.itk import read_itk

        array, affine, fields = read_itk(path)
    if array.ndim < 3 or not array.size or array.dtype.kind not in "biufc":
        raise InputError("is not a 3D grey-level volume; give a volume file or DICOM", path)
    array = np.abs(array) if array.dtype.kind == "c" else array
    array = array.astype(np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("="), copy=False)
    with concerning(path):
        return VolumeFile([Volume(array[:, :, :, *index], affine) for index in np.ndindex(array.shape[3:])], fields)


def check_volume_name(path: Path) -> None:
    if volume_stem(path) is None:
        raise InputError(f"is not a known volume format; end the name with one of {', '.join(SUFFIXES)}", path)


def write_volume(volume: Volume | LabelMap, path: str | Path) -> None:
    """Write with full geometry, in the format that the extension names."""
    path = Path(path)
    check_volume_name(path)
    with atomic(path) as scratch:
        if path.name.lower().endswith(_NIFTI_SUFFIXES):
            from chondra.io.nifti import write_nifti

            write_nifti(volume.array, volume.affine, scratch)
        else:
            from chondra.io.itk import write_itk
            from chondra.io.viewers import slicer_fields

            named = isinstance(volume, LabelMap) and path.name.lower().endswith(".seg.nrrd")
            write_itk(volume, scratch, slicer_fields(volume.array) if named else {})
