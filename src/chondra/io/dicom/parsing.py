"""From a file's bytes to a pydicom data set, however sloppy or damaged the file is."""

import struct
import zlib
from typing import IO, BinaryIO, cast

from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_partial

from chondra.work import no_header_warnings

# What pydicom raises for a damaged file.
DAMAGE = (
    InvalidDicomError,
    BytesLengthException,
    EOFError,
    OSError,
    ValueError,
    TypeError,
    NotImplementedError,
    struct.error,
    zlib.error,
)
PIXEL_DATA_TAG = 0x7FE00010
LAST_HEADER_TAG = 0x7FDFFFFF

_EMPTY_ELEMENT = bytes(8)
_MOST_EMPTY_ELEMENTS = 16  # in a row; a real file has none, but one value of eight zeros looks the same


class _EndingAtZeros:
    """A stream that ends where a run of zeros begins, as in a file whose copying was interrupted.

    pydicom would take every eight of them for an element, and spend minutes on a few hundred megabytes.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._read = stream.read
        self.seek = stream.seek
        self.tell = stream.tell
        self._empty_elements = 0

    def read(self, size: int = -1) -> bytes:
        data = self._read(size)
        self._empty_elements = self._empty_elements + 1 if data == _EMPTY_ELEMENT else 0
        return b"" if self._empty_elements > _MOST_EMPTY_ELEMENTS else data


def parsed(stream: IO[bytes], last_tag: int) -> Dataset:
    """The elements up to ``last_tag``, with or without a preamble and file meta information."""
    stream.seek(0)
    with no_header_warnings:
        dataset = read_partial(cast(BinaryIO, _EndingAtZeros(stream)), lambda tag, *_: int(tag) > last_tag, force=True)
    dataset.buffer = None  # it would keep an archive member's pixels in memory
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little_endian = dataset.original_encoding
        explicit_syntax = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit_syntax
    return dataset
