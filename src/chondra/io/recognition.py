"""Whether a file holds a scan, judged by its contents. A scan may be the only copy, so no output replaces one."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from chondra.arrays import Array
from chondra.errors import InputError
from chondra.findings import collected_findings
from chondra.io.dicom.files import ALL_MEMBERS, File, archive_stem, begins_as_dicom, is_dicom, opened
from chondra.io.formats import is_nifti, is_picture, volume_stem

MOST_LABEL_VALUES = 16
_SAMPLES_PER_AXIS = 48
_SMALLEST_SCAN_BYTES = 4096
_OWN_MAPS = ("map.nii.gz", "thickness.nii.gz", "change.nii.gz")
_MOST_CARTILAGE_SHARE = 0.25  # of a field of view
# Raw voxels, and formats that chondra neither reads nor writes.
OTHER_SCAN_SUFFIXES = (".hdr", ".img", ".img.gz", ".par", ".rec", ".mgh", ".mgz", ".mnc", ".gipl", ".aim", ".isq")
_RAW_SUFFIXES = (".raw", ".zraw", ".raw.gz")


def sampled_values(array: Array) -> Array:
    """The finite values on a coarse lattice through the array."""
    values = array[tuple(slice(None, None, max(size // _SAMPLES_PER_AXIS, 1)) for size in array.shape)]
    return np.asarray(values[np.isfinite(values)])


def has_grey_levels(array: Array) -> bool:
    """Whether it holds more values than a label map does."""
    return len(np.unique(sampled_values(array))) > MOST_LABEL_VALUES


def holds_scan(path: Path) -> bool:
    """True too for a file that may be a scan but cannot be read."""
    if not path.is_file():
        return False
    state = path.stat()
    return _holds_scan(path.absolute(), (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))


@lru_cache(8)  # an output is checked before the work, and again as it is written
def _holds_scan(path: Path, _state: tuple[int, ...]) -> bool:
    if path.name.upper() == "DICOMDIR" or path.name.lower().endswith((*OTHER_SCAN_SUFFIXES, *_RAW_SUFFIXES)):
        return True
    try:
        with collected_findings():
            if volume_stem(path) is not None:
                return _is_scan_volume(path)
            if is_dicom(path):
                return not _is_segmentation(path)
            if archive_stem(path) is not None:
                return _packs_scans(path)
            return is_picture(path) and _is_scan_picture(path)
    except (InputError, OSError):
        return path.stat().st_size > _SMALLEST_SCAN_BYTES or path.suffix.lower() in (".mhd", ".nhdr")


def _is_scan_volume(path: Path) -> bool:
    if is_nifti(path):
        from chondra.io.nifti import read_nifti_voxels

        array = read_nifti_voxels(path)
    else:
        from chondra.io.itk import read_itk

        array = read_itk(path)[0]
    if array.dtype.kind not in "biuf":
        return True
    return has_grey_levels(array) and not _is_own_map(path, array)


def _is_own_map(path: Path, array: Array) -> bool:
    """Chondra's maps are undefined, or zero, outside the tissue that was measured."""
    if path.name not in _OWN_MAPS or array.dtype != np.float32:
        return False
    return bool(np.isnan(array).any() or np.count_nonzero(array) < _MOST_CARTILAGE_SHARE * array.size)


def _is_segmentation(path: Path) -> bool:
    from pydicom.tag import Tag

    from chondra.io.dicom.parsing import DAMAGE, parsed

    try:
        with path.open("rb") as stream:
            return bool(parsed(stream, Tag("Modality")).get("Modality") == "SEG")
    except DAMAGE:
        return False


def _packs_scans(archive: Path) -> bool:
    members = opened([File(archive, ALL_MEMBERS)])
    return any(volume_stem(file.location) is not None or begins_as_dicom(stream) for file, stream in members)


def _is_scan_picture(path: Path) -> bool:
    from PIL import Image

    with Image.open(path) as picture:
        is_figure = "Matplotlib" in str(picture.info.get("Software"))
        return not is_figure and has_grey_levels(np.asarray(picture))
