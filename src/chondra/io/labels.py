"""Label maps, in any scheme."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chondra.arrays import Array, Mask
from chondra.errors import InputError, concerning
from chondra.findings import doubt, note
from chondra.io.geometry import corrected_affine
from chondra.io.options import AS_STORED, NiftiTransform, ReadOptions
from chondra.io.schemes import IGNORED, Scheme, label_values, value_named
from chondra.io.sources import LabelSource, as_path
from chondra.io.viewers import slicer_segments
from chondra.io.volumes import ORIGIN_FIELD, VolumeFile, read_volume_file
from chondra.tissues import BONES, CARTILAGE_OF, Tissue
from chondra.volume import LabelMap, Volume, whole_numbers

_HIGHEST_VALUE = 65535
_UNKNOWN = 255
_DEFAULT_SEGMENT_NAME = re.compile(r"(segment|label)?[ _]?\d+", re.IGNORECASE)
# Where layers overlap, the later in this list wins: a thin tissue is drawn with more care than the bone beside it.
_PRECEDENCE = [0, IGNORED, *BONES, Tissue.MENISCUS, *CARTILAGE_OF.values()]


@dataclass(frozen=True)
class PartialLabels:
    """``ignored`` marks the voxels that nobody labelled, if there are any. They are zero in ``labels``."""

    labels: LabelMap
    ignored: Mask | None


def read_labels(
    labels: LabelSource,
    *,
    label_scheme: Scheme | None = None,
    orientation: str | None = None,
    spacing: Sequence[float] | None = None,
    nifti_transform: NiftiTransform | None = None,
) -> LabelMap:
    """Read a label map, and turn its values into chondra's.

    Parameters
    ----------
    labels : str, path, LabelMap or Volume
        A NIfTI, NRRD or MetaImage file, or the same values in memory.
    label_scheme : str or dict of int to str, optional
        What the values mean: ``"ski10"``, ``"oai-zib"``, ``"oaizib-cm"``, ``"pymskt"``, or a map such as
        ``"5=femur,6=tibia"`` or ``{5: "femur"}``. Without one, a 3D Slicer segmentation is read by the names of
        its segments, and anything else is taken to hold the values of :class:`Tissue`.
    orientation : str, optional
        Where each of the array's axes really points, such as ``"PIL"``, if the header is wrong.
    spacing : sequence of 3 float, optional
        The true voxel size along the array's axes, in mm, if the header is wrong.
    nifti_transform : {"sform", "qform"}, optional
        Which of a NIfTI file's two transforms to trust, if they disagree.

    Returns
    -------
    LabelMap
        The labels, in the file's own axis order.

    Raises
    ------
    InputError
        If the file cannot be read, or holds a value or a name that is no known tissue.

    Examples
    --------
    >>> theirs = Volume(np.full((8, 8, 8), 12), np.eye(4))
    >>> read_labels(theirs, label_scheme={12: "tibial cartilage"}).tissues()
    [<Tissue.TIBIAL_CARTILAGE: 4>]
    """
    options = ReadOptions(
        label_scheme=label_scheme, orientation=orientation, spacing=spacing, nifti_transform=nifti_transform
    )
    return load_labels(labels, options)


def load_labels(source: LabelSource, options: ReadOptions = AS_STORED) -> LabelMap:
    """Chondra's values, with the user's orientation and spacing in place of the header's."""
    stored = stored_labels(source, options)
    with concerning(source):
        return stored.with_affine(corrected_affine(stored.grid, options))


def stored_labels(source: LabelSource, options: ReadOptions = AS_STORED) -> LabelMap:
    """Chondra's values, with the header's own geometry, however unlikely."""
    partial = partial_labels(source, options)
    if partial.ignored is not None:
        doubt("ignored-voxels", "Some voxels are marked as not labelled; here they count as background.")
    return partial.labels


def partial_labels(source: LabelSource, options: ReadOptions = AS_STORED) -> PartialLabels:
    """As :func:`stored_labels`, for callers that can leave out the voxels that nobody labelled."""
    scheme = options.label_scheme
    with concerning(source):
        if isinstance(source, LabelMap | Volume):
            array = _mapped(source.array, label_values(scheme or "chondra"))
            affine = source.affine
            mark = source.origin_mark if isinstance(source, LabelMap) else ""
        else:
            file = read_volume_file(as_path(source), options.nifti_transform)
            array = _merged(_layers(file, scheme))
            affine = file.volumes[0].affine
            mark = file.fields.get(ORIGIN_FIELD, "")
    ignored = array == IGNORED if array.max(initial=0) == IGNORED else None
    labels = LabelMap(array if ignored is None else array * ~ignored, affine)
    return PartialLabels(labels.with_origin_mark(mark), ignored)


def is_croppable(source: LabelSource) -> bool:
    """Slicer saves only the part of the scan's grid that holds labels."""
    return not isinstance(source, LabelMap | Volume) and Path(source).name.lower().endswith(".seg.nrrd")


def _layers(file: VolumeFile, scheme: Scheme | None) -> list[Array]:
    """Each volume of the file, in chondra's values. Slicer puts segments that overlap in different layers."""
    segments = {} if scheme else slicer_segments(file.fields)
    if any(value_named(name) for name in segments.values()):
        return [_by_names(volume.array, layer, segments) for layer, volume in enumerate(file.volumes)]
    if len(file.volumes) > 1:
        raise InputError("holds several volumes; give one label map, or name its segments after their tissues")
    if segments:
        say = note if all(map(_DEFAULT_SEGMENT_NAME.fullmatch, segments.values())) else doubt
        say("unnamed-segments", "No segment is named after a tissue, so their values are read as chondra's.")
    return [_mapped(file.volumes[0].array, label_values(scheme or "chondra"))]


def _by_names(array: Array, layer: int, segments: dict[tuple[int, int], str]) -> Array:
    names = {value: name for (place, value), name in segments.items() if place == layer}
    # An empty segment does no harm, whatever it is called.
    used = {value: name for value, name in names.items() if value_named(name) is not None or (array == value).any()}
    return _mapped(array, label_values(used))


def _merged(layers: list[Array]) -> Array:
    """The result does not depend on the layers' order."""
    rank = np.zeros(IGNORED + 1, np.uint8)
    rank[_PRECEDENCE] = range(len(_PRECEDENCE))
    merged, *others = layers
    for layer in others:
        if ((merged != layer) & (merged > 0) & (layer > 0)).any():
            doubt("layers-overlap", "Segments overlap; there, cartilage counts before meniscus, and both before bone.")
        merged = np.where(rank[layer] > rank[merged], layer, merged)
    return merged


def _mapped(array: Array, values: dict[int, int]) -> Array:
    whole = whole_numbers(np.nan_to_num(array) if array.dtype.kind == "f" else array)
    highest = whole.max(initial=0)
    if highest > _HIGHEST_VALUE:
        raise InputError(f"has values up to {highest:g}, which are no labels; give a label map")
    table = np.array([values.get(value, _UNKNOWN) for value in range(int(highest) + 1)], np.uint8)
    if np.array_equal(table, np.arange(len(table))):
        return whole.astype(np.uint8, copy=False)
    mapped: Array = table[whole.astype(np.uint16)]
    if mapped.max() == _UNKNOWN:
        unknown = int(whole[mapped == _UNKNOWN].min())
        raise InputError(f"has the value {unknown}, which is no known label; give a label map, or its --label-scheme")
    return mapped
