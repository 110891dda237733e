"""Size limits, checked from headers before any voxel is read."""

import math
from collections.abc import Sequence

from chondra.errors import InputError

MAX_VOXELS = 600_000_000
MAX_FILES = 50_000
MAX_UNPACKED_BYTES = 8 << 30

# Scans deflate to about half their size, and zeros to a thousandth. A small archive is quick to read either way.
_HIGHEST_COMPRESSION = 200
_SMALL_ARCHIVE_BYTES = 64 << 20


def check_voxel_count(shape: Sequence[int], source: object) -> None:
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"has more than {MAX_VOXELS:,} voxels; crop it to the knee or resample it", source)


def check_file_count(count: int, source: object) -> None:
    if count > MAX_FILES:
        raise InputError(f"holds more than {MAX_FILES:,} files; give one exam, or a folder tree to 'analyze'", source)


def check_unpacked_size(unpacked_bytes: int, packed_bytes: int, source: object) -> None:
    """Of an archive of DICOM files, or of one of its members."""
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InputError(f"unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; pack one exam in each archive", source)
    if unpacked_bytes > max(_SMALL_ARCHIVE_BYTES, _HIGHEST_COMPRESSION * packed_bytes):
        raise InputError("holds a huge file that is blank, which no scan is; export the exam again", source)
