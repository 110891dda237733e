"""The public masks that the shipped models learn from, and the subjects kept back to test them."""

import hashlib
import os
from pathlib import Path

import numpy as np

from chondra.anatomy.from_labels import knee_from_labels
from chondra.anatomy.shape import KNEE_GRID, Bone, Knee
from chondra.anatomy.shape_model import built_in_shapes
from chondra.io.formats import volume_stem
from chondra.io.labels import read_labels
from chondra.io.output import atomic
from chondra.tissues import BONES
from chondra.volume import Volume

DATA = Path(os.environ.get("CHONDRA_DATA", Path(__file__).parents[2] / "shared" / "data"))

CREDITS = {
    "oai_dess_masks": "Woo, Engstrom, Baresic, Fripp, Crozier and Chandra, arXiv 2211.16696; no licence stated",
    "oai_three_view_masks": "Zhuang et al., CAS-Net, MICCAI 2023; citation requested, no licence stated",
}


def digest(paths):
    """One SHA-256 of these files' contents, in the order of their names."""
    total = hashlib.sha256()
    for path in sorted(paths):
        total.update(path.read_bytes())
    return total.hexdigest()


def subject(path):
    return path.name.split("_")[0]


def dess_masks(*, held_out):
    """Every fourth subject is held out, with all of its visits."""
    paths = sorted((DATA / "oai_dess_masks").glob("*.nii.gz"))
    if not paths:
        raise SystemExit(f"{DATA}: no oai_dess_masks folder; set CHONDRA_DATA")
    kept_back = sorted({subject(path) for path in paths})[3::4]
    return [path for path in paths if (subject(path) in kept_back) == held_out]


def meniscus_masks(count):
    """Coronal masks of subjects who have no DESS mask."""
    others = {subject(path) for path in dess_masks(held_out=True) + dess_masks(held_out=False)}
    paths = sorted((DATA / "oai_three_view_masks").glob("*_cor.nii.gz"))
    return [path for path in paths if subject(path) not in others][:count]


def first_visits(paths):
    return list({subject(path): path for path in reversed(paths)}.values())[::-1]


def cached_knee(path, folder):
    """The mask as a knee. Fitting takes seconds, so the result is kept in ``folder``."""
    cache = folder / f"{volume_stem(path)}.npz"
    if not cache.exists():
        knee, _ = knee_from_labels(read_labels(path), built_in_shapes())
        bones = knee.bones.values()
        fields = [knee.meniscus, *(bone.distance for bone in bones), *(bone.thickness for bone in bones)]
        with atomic(cache) as scratch:
            np.savez(scratch, np.array([f.array for f in fields], np.float16), *(bone.landmarks for bone in bones))
    arrays, *landmarks = np.load(cache).values()
    meniscus, *fields = (Volume(array.astype(np.float32), KNEE_GRID.affine) for array in arrays)
    return Knee({bone: Bone(fields[n], fields[n + 3], landmarks[n]) for n, bone in enumerate(BONES)}, meniscus)
