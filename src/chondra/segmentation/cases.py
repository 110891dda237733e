"""Reading and checking the labelled knees of a data set."""

from itertools import permutations, product

import numpy as np

from chondra.anatomy.pose import bone_distances, find_any_pose
from chondra.anatomy.shape_model import built_in_shapes
from chondra.arrays import Array, Floats
from chondra.errors import InputError, concerning
from chondra.io.datasets import Case
from chondra.io.labels import is_croppable, read_stored_labels
from chondra.io.pictures import is_picture
from chondra.io.scans import check_is_mri, read_scan
from chondra.sampling.separable import regrid
from chondra.segmentation.intensity import normalised
from chondra.tissues import BONES, CARTILAGE_OF, Tissue
from chondra.volume import LabelMap, Volume
from chondra.work import in_threads

_EDGE_VOXEL_MM = 1.5
_LEAST_EDGE_CONTRAST = 1.4


def read_pair(case: Case) -> tuple[Volume, LabelMap]:
    """The scan, and its labels on its grid."""
    for path, other in ((case.image, case.labels), (case.labels, case.image)):
        if not path.exists():
            raise InputError(f"{other}: has no partner {path.name}; add it, or remove the case")
    scan, stored = read_scan(case.image), read_stored_labels(case.labels, case.scheme, {})
    with concerning(case.image):
        check_is_mri(scan)
    labels = (
        _best_laid(stored.array, scan)
        if case.headless
        else stored.on_grid(scan.grid, cropped=is_croppable(case.labels))
    )
    if labels is None:
        raise InputError(f"{case.labels}: is not on the grid of {case.image.name}; resample it onto the scan")
    return scan, labels


def read_case(case: Case) -> tuple[Volume, LabelMap]:
    """As :func:`read_pair`, turned upright if the labels show that the header is wrong."""
    scan, labels = read_pair(case)
    distances = bone_distances(labels.upright(), 2.0)
    pose = find_any_pose(distances, built_in_shapes().landmarks) if distances else None
    if pose is None or not pose.is_knee:
        return scan, labels
    return scan.moved(pose.turn), labels.moved(pose.turn)


def check_cases(cases: list[Case]) -> None:
    """Raise one error that lists the problem of every case that has one."""
    volumes = [case for case in cases if not (case.image.is_file() and is_picture(case.image))]
    if problems := list(filter(None, in_threads(_problem, volumes, "Checking"))):
        raise InputError(" | ".join(problems))


def _problem(case: Case) -> str | None:
    try:
        scan, labels = read_pair(case)
        counts = np.bincount(labels.array[::2, ::2, ::2].ravel(), minlength=8)
        with concerning(case.labels):
            if not labels.array.any():
                raise InputError("is empty; label it, or remove the case")
            if any(0 < counts[bone] < counts[CARTILAGE_OF[bone]] for bone in BONES):
                raise InputError("has more cartilage than bone; give the data set's --label-scheme")
            if not _sits_on(_small(normalised(scan)), _small(labels.mask(*_outlined(labels)))):
                raise InputError(f"does not follow the edges of {case.image.name}; check the pairing and any flips")
    except InputError as error:
        return str(error)
    return None


def _outlined(labels: LabelMap) -> list[Tissue]:
    present = labels.tissues()
    return [tissue for tissue in present if tissue in BONES] or present


def _small(volume: Volume) -> Floats:
    return regrid(volume, volume.grid.respaced(np.maximum(volume.spacing, _EDGE_VOXEL_MM))).array


def _sits_on(image: Floats, mask: Floats) -> bool:
    """Whether the mask follows the image's edges, and would not do so clearly better if flipped or shifted."""
    rivals = [moved for n in range(3) for moved in (np.flip(mask, n), np.roll(mask, 3, n), np.roll(mask, -3, n))]
    least = max(_LEAST_EDGE_CONTRAST, *(0.8 * _edge_contrast(image, rival) for rival in rivals))
    return _edge_contrast(image, mask) > least


def _edge_contrast(image: Floats, mask: Floats) -> float:
    """How much stronger the image's edges are along the mask's outline than a few millimetres to either side."""
    on = off = 1e-9
    for axis in range(3):
        edges, outline = np.diff(image, axis=axis) ** 2, np.abs(np.diff(mask, axis=axis))
        on += float((edges * outline).sum())
        off += sum(float((np.roll(edges, shift, axis) * outline).sum()) for shift in (-4, 4)) / 2
    return on / off


def _best_laid(array: Array, scan: Volume) -> LabelMap | None:
    """Labels with no usable header, in the axis order and flips that best follow the scan's edges."""
    image, trials = _small(normalised(scan)), []
    for order in permutations(range(3)):
        if array.transpose(order).shape == scan.array.shape:
            mask = _small(LabelMap(array.transpose(order), scan.affine).mask(*BONES))
            for steps in product((1, -1), repeat=3):
                flips = tuple(slice(None, None, step) for step in steps)
                trials.append((_edge_contrast(image, mask[flips]), array.transpose(order)[flips]))
    return LabelMap(max(trials, key=lambda trial: trial[0])[1], scan.affine) if trials else None
