"""Label maps, in any scheme."""

from pathlib import Path
from typing import Unpack

import numpy as np

from chondra.arrays import Array
from chondra.errors import InputError, concerning
from chondra.io.geometry import corrected_affine
from chondra.io.options import AS_STORED, Geometry, ReadOptions
from chondra.io.schemes import Scheme, label_values, value_named
from chondra.io.sources import LabelSource, as_path
from chondra.io.viewers import slicer_segments
from chondra.io.volumes import read_volume_file
from chondra.volume import LabelMap, Volume, whole_numbers

_HIGHEST_VALUE = 65535


def read_labels(path: LabelSource, label_scheme: Scheme | None = None, **geometry: Unpack[Geometry]) -> LabelMap:
    """A label map, as chondra's values. Without a scheme, a Slicer segmentation is read by its names."""
    return load_labels(path, ReadOptions(label_scheme=label_scheme, **geometry))


def read_stored_labels(path: Path, scheme: Scheme | None, geometry: Geometry) -> LabelMap:
    return stored_labels(path, ReadOptions(label_scheme=scheme, **geometry))


def load_labels(source: LabelSource, options: ReadOptions = AS_STORED) -> LabelMap:
    """Chondra's values, with the user's orientation and spacing in place of the header's."""
    stored = stored_labels(source, options)
    with concerning(source):
        return stored.with_affine(corrected_affine(stored.grid, options))


def stored_labels(source: LabelSource, options: ReadOptions = AS_STORED) -> LabelMap:
    """Chondra's values, with the header's own geometry, however unlikely."""
    scheme = options.label_scheme
    if isinstance(source, LabelMap | Volume):
        return LabelMap(_mapped(source.array, label_values(scheme or "chondra")), source.affine)
    path = as_path(source)
    file = read_volume_file(path, options.nifti_transform)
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


def is_croppable(source: LabelSource) -> bool:
    """Slicer saves only the part of the scan's grid that holds labels."""
    return not isinstance(source, LabelMap | Volume) and Path(source).name.lower().endswith(".seg.nrrd")


def _mapped(array: Array, values: dict[int, int]) -> Array:
    whole = whole_numbers(np.nan_to_num(array) if array.dtype.kind == "f" else array)
    highest = whole.max(initial=0)
    if highest > _HIGHEST_VALUE:
        raise InputError(f"has values up to {highest:g}, which are no labels; give a label map")
    table = np.array([values.get(value, 255) for value in range(int(highest) + 1)], np.uint8)
    if np.array_equal(table, np.arange(len(table))):
        return whole.astype(np.uint8, copy=False)
    mapped: Array = table[whole.astype(np.uint16)]
    if mapped.max() == 255:
        unknown = int(whole[mapped == 255].min())
        raise InputError(f"has the value {unknown}, which is no known label; give a label map, or its --label-scheme")
    return mapped
