"""One intensity scale for every scanner."""

import numpy as np

from chondra.errors import InputError
from chondra.volume import Volume

_BRIGHTEST = 4.0
_SAMPLE_STEP_MM = 2.5


def normalised(scan: Volume) -> Volume:
    """Air near 0 and bright tissue near 1, on a square-root scale that keeps detail in dark marrow."""
    array = scan.array.astype(np.float32)
    if scan.array.dtype.kind == "f":
        array[~np.isfinite(array)] = 0
    sparse = array[tuple(slice(None, None, max(round(_SAMPLE_STEP_MM / step), 1)) for step in scan.spacing)]
    low = np.quantile(sparse, 0.005)
    tissue = sparse[sparse > low + 0.5 * (sparse.mean() - low)]
    if tissue.size < 0.01 * sparse.size:
        raise InputError("the image is blank; give a knee MRI")
    array -= low
    array /= np.quantile(tissue, 0.9) - low
    return scan.with_array(np.sqrt(np.clip(array, 0, _BRIGHTEST, out=array), out=array))
