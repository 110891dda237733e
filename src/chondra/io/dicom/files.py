"""Finding DICOM files. A zip's members are read where they are, never unpacked."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from chondra.errors import InputError
from chondra.io.limits import MAX_FILES, MAX_UNPACKED_BYTES

File = Path | zipfile.Path


def is_dicom(file: File) -> bool:
    with opened(file) as stream:
        return stream.read(132)[128:] == b"DICM"


def is_single_file(path: Path) -> bool:
    """Whether ``path`` stands for its own series, not for a whole exam."""
    return path.is_file() and path.name.upper() != "DICOMDIR" and is_dicom(path)


def files_of(path: Path) -> list[File]:
    """Every file that may belong to the scan at ``path``."""
    files: Iterator[File]
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        files = (file for file in (path if path.is_dir() else path.parent).rglob("*") if file.is_file())
    elif is_dicom(path):
        files = (file for file in path.parent.iterdir() if file.is_file())
    else:
        files = _members(path)
    found = list(islice(files, MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise InputError(f"holds more than {MAX_FILES:,} files; give one exam, or use 'analyze' for a cohort", path)
    return sorted(found, key=str)


@contextmanager
def opened(file: File) -> Iterator[BinaryIO]:
    try:
        with file.open("rb") as stream:
            yield cast(BinaryIO, stream)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError("is damaged or encrypted; unpack the zip, or copy it again", file) from error


def _members(path: Path) -> Iterator[File]:
    try:
        root = zipfile.Path(path)
    except zipfile.BadZipFile as error:
        raise InputError("is not NIfTI, NRRD, MetaImage, DICOM or a whole zip; give one of those", path) from error
    members = root.root.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(f"unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; zip one exam", path)
    return (zipfile.Path(root.root, member.filename) for member in members if not member.is_dir())
