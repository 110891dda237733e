"""Reading and checking the labelled knees of a data set."""

from itertools import permutations, product

import numpy as np

from chondra.anatomy.pose import bone_distances, find_any_pose
from chondra.anatomy.shape_model import built_in_landmarks
from chondra.arrays import Array, Mask
from chondra.errors import InputError, concerning
from chondra.io.datasets import Case
from chondra.io.labels import is_croppable, read_stored_labels
from chondra.io.pictures import is_picture
from chondra.io.scans import check_is_mri, read_scan
from chondra.sampling.separable import regrid
from chondra.segmentation.network.model import built_in_model
from chondra.tissues import BONES, CARTILAGE_OF
from chondra.volume import LabelMap, Volume
from chondra.work import in_threads

_FLIPS = [tuple(slice(None, None, step) for step in steps) for steps in product((1, -1), repeat=3)]
_LEAST_OVERLAP, _LEAST_THIN_OVERLAP, _CLEARLY_BETTER = 0.8, 0.5, 0.04


def read_pair(case: Case) -> tuple[Volume, LabelMap]:
    """The scan, and its labels on its grid."""
    for path, other in ((case.image, case.labels), (case.labels, case.image)):
        if not path.exists():
            raise InputError(f"has no partner {path.name}; add it, or remove the case", other)
    scan, stored = read_scan(case.image), read_stored_labels(case.labels, case.scheme, {})
    with concerning(case.image):
        check_is_mri(scan)
    labels = (
        _best_laid(stored.array, scan)
        if case.headless
        else stored.on_grid(scan.grid, cropped=is_croppable(case.labels))
    )
    if labels is None and case.headless and sorted(stored.array.shape) == sorted(scan.array.shape):
        raise InputError(f"no single knee is seen in it to lay {case.labels.name} on; remove the case", case.image)
    if labels is None:
        raise InputError(f"is not on the grid of {case.image.name}; resample it onto the scan", case.labels)
    return scan, labels


def read_case(case: Case) -> tuple[Volume, LabelMap]:
    """As :func:`read_pair`, turned upright if the labels show that the header is wrong."""
    scan, labels = read_pair(case)
    distances = bone_distances(labels.upright(), 2.0)
    pose = find_any_pose(distances, built_in_landmarks()) if distances else None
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
        scan, labels = read_case(case)
        counts = np.bincount(labels.array[::2, ::2, ::2].ravel(), minlength=8)
        with concerning(case.labels):
            if not labels.array.any():
                raise InputError("is empty; label it, or remove the case")
            if any(0 < counts[bone] < counts[CARTILAGE_OF[bone]] for bone in BONES):
                raise InputError("has more cartilage than bone; give the data set's --label-scheme")
            if not _sits_on(labels, scan):
                raise InputError(f"does not lie on the knee in {case.image.name}; check the pairing and any flips")
    except InputError as error:
        return str(error)
    return None


def _sighted(scan: Volume) -> Mask | None:
    """Where the built-in model sees one knee's tissues, coarsely, in the scan's storage order."""
    try:
        layout = built_in_model().locate(scan, reorient=True)
    except InputError:
        return None
    reoriented, knee = scan.moved(layout.reorientation), layout.knees[0]
    if knee.coarse is None or knee.image.array.size < scan.array.size:  # the scan shows a second leg
        return None
    return LabelMap.from_upright(knee.coarse.labels.array, reoriented).array > 0


def _overlaps(array: Array, scan: Volume, sighted: Mask) -> list[float]:
    """For each of ``_FLIPS``, the share of the labels that lies on the knee."""
    mask = Volume(array > 0, scan.affine)
    small = regrid(mask, mask.grid.respaced(scan.spacing * array.shape / sighted.shape)).array
    return [float(small[flip][sighted].sum() / max(small.sum(), 1e-9)) for flip in _FLIPS]


def _sits_on(labels: LabelMap, scan: Volume) -> bool:
    """True too if the built-in model makes nothing of the scan, which may be why the user is training."""
    if (sighted := _sighted(scan)) is None:
        return True
    own, *flipped = _overlaps(labels.array, scan, sighted)
    least = _LEAST_OVERLAP if set(labels.tissues()) & set(BONES) else _LEAST_THIN_OVERLAP
    return own > max(least, max(flipped) - _CLEARLY_BETTER)


def _best_laid(array: Array, scan: Volume) -> LabelMap | None:
    """Labels with no usable header, in the axis order and flips that best lay them on the scan's knee."""
    orders = [array.transpose(order) for order in permutations(range(3))]
    orders = [ordered for ordered in orders if ordered.shape == scan.array.shape]
    if not orders or (sighted := _sighted(scan)) is None:
        return None
    trials = [
        (share, ordered[flip])
        for ordered in orders
        for flip, share in zip(_FLIPS, _overlaps(ordered, scan, sighted), strict=True)
    ]
    return LabelMap(max(trials, key=lambda trial: trial[0])[1], scan.affine)
