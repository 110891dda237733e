"""Label maps, in any scheme."""

from pathlib import Path
from typing import Unpack

import numpy as np

from chondra.arrays import Array
from chondra.errors import InputError, concerning
from chondra.io.geometry import corrected
from chondra.io.options import Geometry
from chondra.io.schemes import Scheme, label_values, value_named
from chondra.io.viewers import slicer_segments
from chondra.io.volumes import read_volume_file
from chondra.volume import LabelMap

_WHOLE_TOLERANCE = 0.01  # labels stored with a scale factor come back slightly off
_HIGHEST_VALUE = 65535


def read_labels(path: str | Path, scheme: Scheme | None = None, **geometry: Unpack[Geometry]) -> LabelMap:
    """A label map, as chondra's values. Without a ``scheme``, a Slicer segmentation is read by its names."""
    stored = read_stored_labels(Path(path), scheme, geometry)
    with concerning(path):
        return LabelMap(stored.array, corrected(stored.grid, geometry))


def read_stored_labels(path: Path, scheme: Scheme | None, geometry: Geometry) -> LabelMap:
    """With the header's own geometry, however unlikely."""
    file = read_volume_file(path, geometry.get("nifti_transform"))
    with concerning(path):
        segments = {} if scheme else slicer_segments(file.fields)
        if any(value_named(name) for name in segments.values()):
            schemes: list[Scheme] = [
                {value: name for (place, value), name in segments.items() if place == layer}
                for layer in range(len(file.volumes))
            ]
        elif len(file.volumes) == 1:
            schemes = [scheme or "chondra"]
        else:
            raise InputError("holds several volumes; give one label map, or name its segments after their tissues")
        array, *layers = (_mapped(v.array, label_values(s)) for v, s in zip(file.volumes, schemes, strict=True))
    for layer in layers:
        array = np.where(layer > 0, layer, array)
    return LabelMap(array, file.volumes[0].affine)


def is_croppable(path: str | Path) -> bool:
    """Slicer saves only the part of the scan's grid that holds labels."""
    return Path(path).name.lower().endswith(".seg.nrrd")


def _mapped(array: Array, values: dict[int, int]) -> Array:
    whole = np.rint(np.nan_to_num(array)) if array.dtype.kind == "f" else array
    fractions = whole is not array and (np.abs(array - whole) > _WHOLE_TOLERANCE).any()
    highest = whole.max()
    if fractions or whole.min() < 0 or highest > _HIGHEST_VALUE:
        raise InputError("has negative or fractional values; give a label map, resampled by nearest neighbour")
    table = np.array([values.get(value, 255) for value in range(int(highest) + 1)], np.uint8)
    if np.array_equal(table, np.arange(len(table))):
        return whole.astype(np.uint8, copy=False)
    mapped: Array = table[whole.astype(np.uint16)]
    if mapped.max() == 255:
        unknown = int(whole[mapped == 255].min())
        raise InputError(f"has the value {unknown}, which is no known label; give a label map, or its --label-scheme")
    return mapped
