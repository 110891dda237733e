"""Inputs that are either paths or objects in memory."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeVar

from chondra.errors import InputError
from chondra.volume import LabelMap, Volume

AnyPath = str | PathLike[str]
ScanSource = AnyPath | Volume
LabelSource = AnyPath | LabelMap | Volume  # a Volume can hold the values of any label scheme

Source = TypeVar("Source", bound=LabelSource)


def as_path(source: object) -> Path:
    """The path of an input that is not a volume in memory."""
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"a {type(source).__name__} is not a path or a chondra volume; "
            "build one with Volume(array, affine), Volume.from_sitk or Volume.from_nibabel"
        )
    return Path(source)


def paths_among(sources: Iterable[object]) -> list[Path]:
    """The inputs that are on disk. Objects in memory and None are left out."""
    return [Path(source) for source in sources if isinstance(source, str | PathLike)]


def as_list(sources: Source | Iterable[Source]) -> list[Source]:
    """One input or several, as a list."""
    if isinstance(sources, Iterable) and not isinstance(sources, str):
        return list(sources)
    return [sources]
