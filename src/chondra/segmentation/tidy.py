"""Removing the specks that any method leaves."""

import numpy as np
from skimage.measure import label

from chondra.anatomy.surfaces import largest_piece
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import LabelMap, bounding_box
from chondra.work import in_threads

_SMALLEST_MENISCUS_MM3 = 30.0


def tidied(labels: LabelMap) -> LabelMap:
    """Keep, of each bone with its cartilage, the largest piece; and of the menisci, all but crumbs."""
    array = labels.array.copy()

    def tidy(tissues: tuple[Tissue, ...]) -> None:
        mask = labels.mask(*tissues).array
        box = bounding_box(mask)
        mask = mask[box]
        if not mask.size:
            return
        if tissues == (Tissue.MENISCUS,):
            pieces = label(mask)
            kept = (np.bincount(pieces.ravel()) * labels.spacing.prod() >= _SMALLEST_MENISCUS_MM3)[pieces]
        else:
            kept = largest_piece(mask)
        array[box][mask & ~kept] = 0

    in_threads(tidy, [*CARTILAGE_OF.items(), (Tissue.MENISCUS,)])
    return labels.with_array(array)
