"""NRRD, MetaImage and single pictures, through SimpleITK."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from chondra.arrays import Array, Floats
from chondra.errors import InputError
from chondra.io.formats import DATA_FILE_FIELD, detached_voxels
from chondra.io.limits import check_voxel_count
from chondra.volume import LabelMap, Volume, affine_from
from chondra.work import SharedSetting, owns_process

# On Windows, ITK opens files through the legacy code page, so it fails on a path such as C:\Müller\knee.nrrd.
NEEDS_ASCII_PATHS = os.name == "nt"
_STANDARD_ERROR = 2


@contextmanager
def _discarding_standard_error() -> Iterator[None]:
    with Path(os.devnull).open("w") as nowhere:
        kept = os.dup(_STANDARD_ERROR)
        os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        try:
            yield
        finally:
            os.dup2(kept, _STANDARD_ERROR)
            os.close(kept)


_no_standard_error = SharedSetting(_discarding_standard_error)


def quietly() -> AbstractContextManager[None]:
    """ITK's decoders print as well as raising, which would bury the command's one line.

    Only a redirection of the whole process stops that, so inside a user's program they are left to print.
    """
    return _no_standard_error if owns_process() else nullcontext()


def read_image(path: Path, image_io: str = "") -> sitk.Image:
    """Raises RuntimeError, as ITK does, for a file that it cannot read."""
    with _readable(path) as readable, quietly():
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(readable))
        reader.SetImageIO(image_io)
        reader.ReadImageInformation()
        check_voxel_count([*reader.GetSize(), reader.GetNumberOfComponents()], path)
        image: sitk.Image = reader.Execute()
    return image


def read_itk(path: Path) -> tuple[Array, Floats, dict[str, str]]:
    """The voxels, with the three axes of space first; the affine; and the header's other fields."""
    try:
        image = read_image(path, _image_io(path))
    except RuntimeError as error:
        raise InputError("is empty, cut short or not NRRD or MetaImage; export or copy it again", path) from error
    dimensions = image.GetDimension()
    if dimensions < 3:
        raise InputError("is a single slice; give a 3D volume", path)
    array = sitk.GetArrayFromImage(image)
    array = array.transpose(*reversed(range(dimensions)), *range(dimensions, array.ndim))
    axes = (np.reshape(image.GetDirection(), (dimensions, dimensions)) * image.GetSpacing())[:3, :3]
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    return array, affine_from(axes, image.GetOrigin()[:3]), fields


def write_itk(volume: Volume | LabelMap, path: Path, fields: Mapping[str, str]) -> None:
    image = volume.to_sitk()
    for key, value in fields.items():
        image.SetMetaData(key, value)
    with _writable(path) as writable:
        try:
            sitk.WriteImage(image, str(writable), useCompression=True, compressionLevel=1, imageIO=_image_io(path))
        except RuntimeError as error:
            raise OSError(0, "the disk may be full") from error


def _image_io(path: Path) -> str:
    return "MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO"


def _is_out_of_reach(*paths: Path | None) -> bool:
    return NEEDS_ASCII_PATHS and not all(str(path).isascii() for path in paths)


@contextmanager
def _readable(path: Path) -> Iterator[Path]:
    """The path itself, or a temporary copy that ITK can open."""
    if not (path.is_file() and _is_out_of_reach(path, detached_voxels(path))):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / f"image{path.suffix}"
        _copy_image(path, copy)
        yield copy


@contextmanager
def _writable(path: Path) -> Iterator[Path]:
    """A path that ITK can write. What is written there ends up at ``path``."""
    suffix = path.suffix.lower()  # ITK knows no other case
    if _is_out_of_reach(path):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder) / f"image{suffix}"
            _copy_image(Path(folder) / f"image{suffix}", path)
    else:
        yield path.with_suffix(suffix)
        path.with_suffix(suffix).replace(path)


def _copy_image(source: Path, target: Path) -> None:
    """With any separate file of voxels, renamed to match."""
    voxels = detached_voxels(source)
    if voxels is None:
        shutil.copyfile(source, target)
        return
    name = target.stem + (".raw.gz" if voxels.suffix == ".gz" else voxels.suffix)
    shutil.copyfile(voxels, target.with_name(name))
    target.write_bytes(DATA_FILE_FIELD.sub(lambda field: field["key"] + os.fsencode(name), source.read_bytes()))
