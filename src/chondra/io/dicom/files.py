"""Finding and opening DICOM files. An archive's members are read where they are, never unpacked to disk."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from chondra.errors import InputError
from chondra.io.limits import MAX_FILES, check_file_count, check_unpacked_size

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")
ALL_MEMBERS = "*"
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error)

_PREAMBLE_BYTES = 128
# Without a preamble, a file begins with one of the first tags of group 2 or 8, and then its type or a short length.
_FIRST_ELEMENT = re.compile(
    rb"(\x02\x00[\x00-\x10]\x00|\x08\x00[\x00-\x18]\x00|\x00\x08\x00[\x00-\x18])(UL|OB|UI|CS|DA|TM|[\x01-\x7f]\0\0\0)"
)


@dataclass(frozen=True, order=True)
class File:
    """A file on disk; or, with a ``member``, one in the archive at ``path`` (or ``ALL_MEMBERS`` of it)."""

    path: Path
    member: str = ""

    @property
    def location(self) -> Path:
        """As if the archive were a folder."""
        return self.path if self.member == ALL_MEMBERS else self.path / self.member.lstrip("/")

    def __str__(self) -> str:
        return str(self.location)


def archive_stem(path: Path) -> str | None:
    """The name of an archive without its extension; None for any other file."""
    return next((path.name[: -len(end)] for end in ARCHIVE_SUFFIXES if path.name.lower().endswith(end)), None)


def begins_as_dicom(stream: IO[bytes]) -> bool:
    """The stream is left at its start."""
    start = stream.read(_PREAMBLE_BYTES + 4)
    stream.seek(0)
    return start[_PREAMBLE_BYTES:] == b"DICM" or _FIRST_ELEMENT.match(start) is not None


def is_dicom(path: Path) -> bool:
    """Whether this is a DICOM file other than a DICOMDIR, which only lists them."""
    if path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    return any(begins_as_dicom(stream) for _, stream in opened([File(path)]))


def files_of(path: Path) -> list[File]:
    """Every file that may belong to the scan at ``path``."""
    if path.is_dir():
        candidates = path.rglob("*")
    elif path.name.upper() == "DICOMDIR":
        candidates = path.parent.rglob("*")
    elif is_dicom(path):
        candidates = path.parent.glob("*")
    else:
        return [File(path, ALL_MEMBERS)]
    found = sorted(islice(filter(Path.is_file, candidates), MAX_FILES + 1))
    check_file_count(len(found), path)
    archives = [file for file in found if archive_stem(file) is not None]
    # Beside loose files, an archive is usually the one that they were unpacked from.
    if archives and not any(map(is_dicom, found)):
        return [File(archive, ALL_MEMBERS) for archive in archives]
    return [File(file) for file in found]


def opened(files: Iterable[File]) -> Iterator[tuple[File, IO[bytes]]]:
    """Each file with its contents. An archive is passed through once, in its own order."""
    members_of = defaultdict(set)
    for file in files:
        members_of[file.path].add(file.member)
    for path, members in members_of.items():
        try:
            if members == {""}:
                with path.open("rb") as stream:
                    yield File(path), stream
            elif zipfile.is_zipfile(path):
                yield from _zip_members(path, members)
            elif tarfile.is_tarfile(path):
                yield from _tar_members(path, members)
            else:
                raise InputError("is not NIfTI, NRRD, MetaImage, DICOM or a whole archive; give one of those", path)
        except (*_DAMAGED_ARCHIVE, EOFError, RuntimeError) as error:
            raise InputError("is damaged or encrypted; unpack it, or copy it again", path) from error
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}); check its permissions", path) from error


def _zip_members(path: Path, wanted: set[str]) -> Iterator[tuple[File, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        check_file_count(len(members), path)
        check_unpacked_size(sum(member.file_size for member in members), path.stat().st_size, path)
        for member in members:
            check_unpacked_size(member.file_size, member.compress_size, path)
        for member in members:
            if ALL_MEMBERS in wanted or member.filename in wanted:
                yield File(path, member.filename), io.BytesIO(archive.read(member))


def _tar_members(path: Path, wanted: set[str]) -> Iterator[tuple[File, IO[bytes]]]:
    packed_bytes = path.stat().st_size
    with tarfile.open(path) as archive:
        # A tar has no index, so the limits are checked as each member's header is reached.
        for count, member in enumerate(archive, 1):
            check_file_count(count, path)
            check_unpacked_size(member.offset_data + member.size, packed_bytes, path)
            is_wanted = member.isfile() and (ALL_MEMBERS in wanted or member.name in wanted)
            if is_wanted and (stream := archive.extractfile(member)):
                yield File(path, member.name), io.BytesIO(stream.read())
        # Only at its very end does a compressed stream show whether it was whole.
        while archive.fileobj.read(io.DEFAULT_BUFFER_SIZE):
            check_unpacked_size(archive.fileobj.tell(), packed_bytes, path)
