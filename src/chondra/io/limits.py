"""Size limits, checked from headers before any voxel is read."""

import math
from collections.abc import Sequence
from pathlib import Path

from chondra.errors import InputError

MAX_VOXELS = 600_000_000
MAX_FILES = 50_000
MAX_UNPACKED_BYTES = 8 << 30


def check_voxel_count(shape: Sequence[int], path: Path) -> None:
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"has more than {MAX_VOXELS:,} voxels; crop it to the knee or resample it", path)
