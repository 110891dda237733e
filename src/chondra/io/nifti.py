"""NIfTI, through nibabel: ITK reads a truncated file as zeros, and refuses slightly skewed axes."""

import logging
import zlib
from pathlib import Path
from typing import cast

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.spatialimages import HeaderDataError

from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.io.limits import check_voxel_count
from chondra.io.options import NiftiTransform
from chondra.notes import note

_TO_LPS = np.diag([-1.0, -1, 1, 1])
_MILLIMETRES_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}
_SAME_TRANSFORM_MM = 0.05
_ALIKE_AXES = 0.3  # of a voxel's step: more than a registration turns an axis, less than a swap or a flip

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # it reports every header field that it mends


def read_nifti(path: Path, transform: NiftiTransform | None) -> tuple[Array, Floats]:
    """The voxels, with the three axes of space first, and the affine to LPS millimetres."""
    try:
        image = cast(Nifti1Image, nibabel.load(path, mmap=False))
        check_voxel_count(image.shape, path)
        return np.asanyarray(image.dataobj), _affine(image.header, path, transform)
    except (ImageFileError, HeaderDataError, OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError("is empty, cut short or not NIfTI; export or copy it again", path) from error


def write_nifti(array: Array, affine: Floats, path: Path) -> None:
    image = Nifti1Image(array, None, dtype=array.dtype)
    image.set_qform(_TO_LPS @ affine, "scanner")
    image.set_sform(_TO_LPS @ affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.to_filename(path)


def _affine(header: Nifti1Header, path: Path, transform: NiftiTransform | None) -> Floats:
    forms = {"sform": header.get_sform(coded=True)[0], "qform": header.get_qform(coded=True)[0]}
    stated = [form for name, form in forms.items() if form is not None and transform in (None, name)]
    if len(stated) == 2 and not np.allclose(stated[0], stated[1], atol=_SAME_TRANSFORM_MM):
        first, second = (form[:3, :3] for form in stated)
        if (np.linalg.norm(first - second, axis=0) > _ALIKE_AXES * np.linalg.norm(first, axis=0)).any():
            raise InputError("its qform and sform disagree; choose one with --nifti-transform qform or sform", path)
        note("the qform and the sform differ slightly; the sform is used")
    if transform and not stated:
        raise InputError(f"has no {transform}; leave --nifti-transform out", path)
    affine = _TO_LPS @ stated[0] if stated else np.diag([*header["pixdim"][1:4], 1.0])
    affine[:3] *= _MILLIMETRES_BY_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    return np.asarray(affine)
