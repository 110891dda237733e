"""Model files: one zip of JSON and plain arrays. Nothing in one is ever unpickled."""

import json
import zipfile
import zlib
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from chondra import __version__
from chondra.arrays import Array
from chondra.errors import InputError
from chondra.io.limits import MAX_UNPACKED_BYTES
from chondra.io.output import atomic
from chondra.work import core_count, in_threads

FORMAT_VERSION = 1
PACKAGE_DATA: Path = Path(__file__).parents[1] / "data"
_HEADER = "model.json"


@dataclass(frozen=True)
class Archive:
    """What a model file holds. ``files`` are stored as they are, such as ONNX graphs."""

    method: str
    settings: dict[str, Any]
    provenance: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    @staticmethod
    @contextmanager
    def decoding(path: Path) -> Iterator[None]:
        """Turn a missing or misshapen part of the model into a message."""
        try:
            yield
        except (InputError, KeyError, TypeError, ValueError) as error:
            raise InputError("is an incomplete model; copy or train it again", path) from error


def write_archive(archive: Archive, path: Path) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "method": archive.method,
        "settings": archive.settings,
        "provenance": {"chondra_version": __version__} | archive.provenance,
    }
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in ({_HEADER: json.dumps(header, indent=1).encode()} | archive.files).items():
            with zipped.open(name, "w") as member:
                member.write(content)
        for name, array in archive.arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            # Pictures are mostly noise: deflating them saves a fifth of their size, and makes loading slow.
            entry.compress_type = zipfile.ZIP_STORED if array.dtype == np.uint8 else zipfile.ZIP_DEFLATED
            with zipped.open(entry, "w") as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path, ending: str = "") -> Archive:
    """With the members whose names have that ``ending``."""
    if not path.is_file():
        raise InputError("no such model file; check the path", path)
    try:
        with zipfile.ZipFile(path) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; train on fewer knees", path)
            header = json.loads(zipped.read(_HEADER))
            if header["format_version"] > FORMAT_VERSION:
                raise InputError("was written by a newer chondra; upgrade chondra to open it", path)
            archive = Archive(header["method"], header["settings"], header["provenance"])
            names = [name for name in zipped.namelist() if name.endswith(ending) and name != _HEADER]
        shares = [names[first :: core_count()] for first in range(core_count())]
        contents = ChainMap(*in_threads(partial(_unpacked, path), shares))
        for name in names:
            if isinstance(content := contents[name], bytes):
                archive.files[name] = content
            else:
                archive.arrays[name.removesuffix(".npy")] = content
        return archive
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError, OSError) as error:
        raise InputError("is damaged or is not a chondra model; copy or train it again", path) from error


def _unpacked(path: Path, names: list[str]) -> dict[str, Array | bytes]:
    with zipfile.ZipFile(path) as zipped:
        return {
            name: np.load(zipped.open(name), allow_pickle=False) if name.endswith(".npy") else zipped.read(name)
            for name in names
        }
