"""The OAI's plates and subregions, drawn in the atlas's frame (x medial, y posterior, z superior)."""

import numpy as np

from chondra.arrays import Floats, Integers, Mask
from chondra.errors import InputError
from chondra.tissues import BONES, Tissue

# The finest regions. A vertex's region is its place in this list; 0 is none.
REGIONS = (
    "none",
    *(part + plate for plate in ("MT", "LT") for part in "ceiap"),
    *(part + plate for plate in ("cMF", "cLF") for part in "cei"),
    *("TrF", "pMF", "pLF", "P"),
)
SUBREGIONS = {plate: tuple(name for name in REGIONS if name[1:] == plate) for plate in ("MT", "cMF", "LT", "cLF")}
PLATES = SUBREGIONS | {name: (name,) for name in ("TrF", "pMF", "pLF", "P")}
BONE_OF = {
    plate: Tissue.PATELLA if plate == "P" else Tissue.TIBIA if plate.endswith("T") else Tissue.FEMUR for plate in PLATES
}
PLATES_OF = {bone: [plate for plate in PLATES if BONE_OF[plate] is bone] for bone in BONES}
MENISCUS_OVER = {"MT": "MM", "LT": "LM"}
MENISCI = tuple(MENISCUS_OVER.values())
WHOLE = {Tissue.FEMUR: "F", Tissue.TIBIA: "T", Tissue.PATELLA: "P"}
FEMORAL_EXTENT_PERCENT = 75.0
# Places in the atlas of version 1, in mm.
_NOTCH_Y = -12.0
_CONDYLE_END_Y = 20.0
_CONDYLE_END_Z = 24.0
_MIDLINE_X = {Tissue.FEMUR: 2.0, Tissue.TIBIA: 1.0}
_CENTRAL_SHARE = 0.2  # of a tibial plate's tAB, as in the OAI's readings
_EXTENT_RANGE_PERCENT = (30, 100)


def check_extent(percent: float) -> None:
    least, most = _EXTENT_RANGE_PERCENT
    if not least <= percent <= most:
        raise InputError(f"a femoral extent of {percent:g}% is out of range; 60 and 75 are the usual ones")


def regions_on(bone: Tissue) -> tuple[str, ...]:
    """A bone's plates, and its whole cartilage.

    >>> regions_on(Tissue.TIBIA)
    ('MT', 'LT', 'T')
    """
    return tuple(dict.fromkeys([*PLATES_OF[bone], WHOLE[bone]]))


def within(regions: Integers, *names: str) -> Mask:
    """Whether each region code belongs to one of these plates or subregions."""
    return np.isin(regions, [REGIONS.index(part) for name in names for part in PLATES.get(name, (name,))])


def plates_at(places: Floats, bone: Tissue, extent_percent: float) -> dict[str, Mask]:
    """Which of (n, 3) places belong to each of the bone's plates."""
    x, y, z = places.T
    if bone is Tissue.PATELLA:
        return {"P": np.ones(len(places), bool)}
    medial = x > _MIDLINE_X[bone]
    if bone is Tissue.TIBIA:
        return {"MT": medial, "LT": ~medial}
    limit = _NOTCH_Y + extent_percent / 100 * (_CONDYLE_END_Y - _NOTCH_Y)
    # A condyle curls forward again above its posterior end.
    behind = (y > limit) | (z > _CONDYLE_END_Z)
    trochlea = y < _NOTCH_Y
    central = ~trochlea & ~behind
    posterior = ~trochlea & behind
    return {
        "TrF": trochlea,
        "cMF": central & medial,
        "cLF": central & ~medial,
        "pMF": posterior & medial,
        "pLF": posterior & ~medial,
    }


def parcellated(places: Floats, areas: Floats, bone: Tissue, extent_percent: float) -> Integers:
    """The region of each place. ``areas`` are zero outside tAB, whose shares define the subregions."""
    regions = np.zeros(len(places), np.uint8)
    for plate, chosen in plates_at(places, bone, extent_percent).items():
        parts: Integers | int = 0
        if plate in SUBREGIONS and np.count_nonzero(areas[chosen]) > 2:
            outwards = places[chosen, :2] * (1 if "M" in plate else -1, 1)
            parts = (_tibial_parts if bone is Tissue.TIBIA else _femoral_parts)(outwards, areas[chosen])
        regions[chosen] = REGIONS.index(PLATES[plate][0]) + parts
    return regions


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _tibial_parts(places: Floats, areas: Floats) -> Integers:
    """A central ellipse of the plate's own proportions, and four sectors between its diagonals."""
    offsets = places - np.average(places, 0, areas)
    outwards, backwards = (offsets / np.sqrt(np.average(offsets**2, 0, areas) + 1e-9)).T
    radii = np.hypot(outwards, backwards)
    sectors = 1 + np.argmax([outwards, -outwards, -backwards, backwards], axis=0)
    return np.where(radii <= weighted_quantile(radii, areas, _CENTRAL_SHARE), 0, sectors)


def _femoral_parts(places: Floats, areas: Floats) -> Integers:
    """Three strips of equal area that follow the condyle's course."""
    design = np.column_stack([np.ones(len(places)), places[:, 1]])
    course = np.linalg.lstsq(design * np.sqrt(areas)[:, None], places[:, 0] * np.sqrt(areas))[0]
    outwards = places[:, 0] - design @ course
    inner, outer = (weighted_quantile(outwards, areas, share) for share in (1 / 3, 2 / 3))
    return np.select([outwards > outer, outwards <= inner], [1, 2], 0)
