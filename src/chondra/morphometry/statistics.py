"""From surfaces to a row of numbers. Every mean is weighted by area."""

from collections import defaultdict
from typing import Any

import numpy as np

from chondra.arrays import Floats, Mask
from chondra.morphometry.columns import COMPARTMENTS, MEASURES
from chondra.morphometry.knee import MeasuredKnee, Surface
from chondra.morphometry.mesh import Mesh
from chondra.morphometry.regions import PLATES_OF, SUBREGIONS, WHOLE, plates_at, within
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import bounding_box, transform_points

_EXTREME_SHARE = 0.01
_MOST_UNKNOWN_SHARE = 0.1


def knee_row(knee: MeasuredKnee) -> dict[str, Any]:
    """Every column but ``case``."""
    values: dict[str, dict[str, float]] = defaultdict(dict)
    unmeasured = dict(knee.unmeasured)
    for bone, surface in knee.surfaces.items():
        outer_areas = Mesh(surface.layer.outer, surface.layer.mesh.faces).areas
        for plate in {WHOLE[bone], *PLATES_OF[bone]} - unmeasured.keys():
            for region in (plate, *SUBREGIONS.get(plate, ())):
                whole = region == WHOLE[bone] or surface.regions is None
                chosen = surface.subchondral & (True if whole else within(np.asarray(surface.regions), region))
                values[region] = _summary(surface, chosen, outer_areas)
                if "ThCtAB_aMe" not in values[region]:
                    unmeasured[region] = "the thickness could not be measured"
                elif "ThCcAB_aMe" not in values[region] and region == plate:
                    unmeasured[f"{plate}_ThCcAB"] = "no cartilage is left"
    for bone, cartilage in CARTILAGE_OF.items():
        # A volume needs no bone, so masks of cartilage alone still get theirs.
        if unmeasured.get(WHOLE[bone], "") == f"no {bone.words} is labelled" or "VC" in values[WHOLE[bone]]:
            values[WHOLE[bone]]["VC"] = np.count_nonzero(knee.labels.array == cartilage) * knee.labels.spacing.prod()
    for name, (tibia, femur) in COMPARTMENTS.items():
        for prefix in ("", "c"):
            first, second = values[prefix + tibia], values[prefix + femur]
            values[prefix + name] = {key: first[key] + second[key] for key in first.keys() & second.keys()}
    row = {f"{region}_{quantity}": values[region].get(quantity, np.nan) for region, quantity in MEASURES}
    menisci = _meniscal_volumes(knee, unmeasured)
    reasons = [*knee.doubts, *_grouped(unmeasured, knee.doubts), *knee.remarks]
    return {
        "side": knee.side or "",
        **row,
        **menisci,
        "femoral_extent": knee.extent_percent,
        "reason": "; ".join(reasons),
    }


def _summary(surface: Surface, chosen: Mask, outer_areas: Floats) -> dict[str, float]:
    layer, vertices = surface.layer, surface.voxels[1]
    areas, known = layer.mesh.areas, chosen & np.isfinite(layer.thickness)
    total, covered = areas[chosen].sum(), chosen & layer.covered
    if not total or areas[known].sum() < (1 - _MOST_UNKNOWN_SHARE) * total:
        return {}
    volume = np.count_nonzero(chosen[vertices] & (vertices >= 0)) * surface.cartilage.spacing.prod()
    thickness, weights = layer.thickness[known], areas[known]
    mean = np.average(thickness, weights=weights)
    spread = np.sqrt(np.average((thickness - mean) ** 2, weights=weights))
    denuded = areas[known & ~covered].sum()
    values = {
        "VC": volume,
        "tAB": total / 100,
        "VCtAB": volume / total,
        "ThCtAB_aMe": mean,
        "AC": outer_areas[covered].sum() / 100,
        "dABp": 100 * denuded / total,
        "cAB": (total - denuded) / 100,
        "ThCtAB_aMav": 0.0 - _lowest(-thickness, weights),
        "ThCtAB_aMiv": _lowest(thickness, weights),
        "ThCtAB_aSD": spread,
    }
    if covered.any():
        over_covered = np.average(layer.thickness[covered], weights=areas[covered])
        values |= {"ThCcAB_aMe": over_covered, "ThCtAB_aCV": 100 * spread / mean}
    return {name: float(value) for name, value in values.items()}


def _lowest(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    counted = np.diff(np.minimum(np.cumsum(weights[order]), _EXTREME_SHARE * weights.sum()), prepend=0)
    return float(np.average(values[order], weights=counted))


def _meniscal_volumes(knee: MeasuredKnee, unmeasured: dict[str, str]) -> dict[str, float]:
    """Adds to ``unmeasured`` the reason for each NaN."""
    volumes, mask = {"MM_volume": np.nan, "LM_volume": np.nan}, knee.labels.mask(Tissue.MENISCUS)
    mask = mask.cropped(bounding_box(mask.array))
    matrix = knee.pose.matrices.get(Tissue.TIBIA) if knee.pose else None
    if not mask.array.size or matrix is None:
        unmeasured["menisci"] = "the tibia's axes were not found" if mask.array.size else "not labelled"
        return volumes
    places = transform_points(np.linalg.inv(matrix) @ mask.affine, np.argwhere(mask.array))
    for plate, chosen in plates_at(places, Tissue.TIBIA, 0).items():
        if "cut off" in unmeasured.get(plate, "") or not chosen.any():
            unmeasured[f"{plate[0]}M"] = unmeasured[plate] if chosen.any() else "not labelled"
        else:
            volumes[f"{plate[0]}M_volume"] = float(chosen.sum() * mask.spacing.prod())
    return volumes


def _grouped(unmeasured: dict[str, str], already: list[str]) -> list[str]:
    regions = defaultdict(list)
    for region, reason in sorted(unmeasured.items()):
        regions[reason].append(region)
    return [f"{', '.join(names)}: {reason}" for reason, names in regions.items() if reason not in already]
