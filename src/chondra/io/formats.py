"""The formats of volumes and pictures, told apart by their names."""

import os
import re
from pathlib import Path

NIFTI_SUFFIXES = (".nii.gz", ".nii")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
BITMAP_SUFFIXES = (".png", ".tif", ".tiff")
PICTURE_SUFFIXES = (*BITMAP_SUFFIXES, ".dcm")
DATA_FILE_FIELD = re.compile(rb"(?P<key>ElementDataFile *= *|data ?file: *)(?P<name>[^\r\n]+)")


def volume_stem(path: Path) -> str | None:
    """The name of a volume file without its extension; None for any other file."""
    return next((path.name[: -len(end)] for end in VOLUME_SUFFIXES if path.name.lower().endswith(end)), None)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def detached_voxels(header: Path) -> Path | None:
    """The file in which a .mhd or .nhdr keeps its voxels; None for any other file."""
    if header.suffix.lower() not in (".mhd", ".nhdr"):
        return None
    named = DATA_FILE_FIELD.search(header.read_bytes())
    voxels = header.parent / os.fsdecode(named["name"].strip()) if named else None
    return voxels if voxels and voxels.is_file() else None
