"""A map's values in each region and layer, averaged over the map's own voxels."""

from typing import Any

import numpy as np

from chondra.arrays import Floats, Mask
from chondra.morphometry.knee import MeasuredKnee
from chondra.morphometry.regions import PLATES_OF, SUBREGIONS, WHOLE, within
from chondra.relaxometry.mapping import NAMES, RelaxationMap
from chondra.sampling.trilinear import resample
from chondra.tissues import CARTILAGE_OF, Tissue
from chondra.volume import bounding_box, transform_points

COLUMNS = ["side", "quantity", "region", "layer", "mean_ms", "sd_ms", "median_ms", "voxels", "rejected", "reason"]
LONGEST_CARTILAGE_MS = {"t2": 120.0, "t2star": 120.0, "dess": 120.0, "t1rho": 200.0}  # longer is fluid
_MOST_REJECTED = 0.5
_LEAST_SEEN = 0.8


def regional_rows(
    found: RelaxationMap, knee: MeasuredKnee, matrices: dict[Tissue, Floats], longest_ms: float | None = None
) -> list[dict[str, Any]]:
    """``matrices`` take each bone from the knee's frame to the map's millimetres."""
    rows, longest_ms = [], longest_ms or LONGEST_CARTILAGE_MS[found.kind]
    for bone, tissue in (*CARTILAGE_OF.items(), (Tissue.TIBIA, Tissue.MENISCUS)):
        mask = knee.labels.mask(tissue)
        if not mask.array.any():
            continue
        whole = WHOLE[bone] if tissue is not Tissue.MENISCUS else "menisci"
        surface = knee.surfaces.get(bone) if tissue is not Tissue.MENISCUS else None
        if bone not in matrices:
            rows.append({"region": whole, "layer": "full", "reason": f"the {bone.words} could not be registered"})
            continue
        mask, back = mask.cropped(bounding_box(mask.array, 2)), np.linalg.inv(matrices[bone])
        times = found.times.cropped(found.times.grid.box_around(transform_points(matrices[bone], mask.grid.corners), 0))
        inside = resample(mask.with_array(mask.array.view(np.uint8)), times.grid, back).array > 0.5
        points = transform_points(back @ times.affine, np.argwhere(inside))
        labelled = mask.grid.contains(points)
        points, values = points[labelled], times.array[inside][labelled]
        values = np.where(values <= longest_ms, values, np.nan)
        regions: dict[str, Mask] = {whole: np.ones(len(values), bool)}
        layers, problems = {"full": regions[whole]}, {}
        if surface is not None:
            under = surface.vertices_under(points)
            inner, across = surface.layer.inner[under], (surface.layer.outer - surface.layer.inner)[under]
            deep = np.einsum("ni,ni->n", points - inner - across / 2, surface.layer.normals[under]) < 0
            layers |= {"deep": deep & (under >= 0), "superficial": ~deep & (under >= 0)}
            centres, vertices = surface.voxels
            seen = found.times.grid.contains(transform_points(matrices[bone], centres))
            for plate in PLATES_OF[bone] if surface.regions is not None else ():
                assert surface.regions is not None
                for name in (plate, *SUBREGIONS.get(plate, ())):
                    regions[name] = within(surface.regions[under], name) & (under >= 0)
                    own = seen[within(surface.regions[vertices], name)]
                    outside = own.size and own.mean() < _LEAST_SEEN
                    problems[name] = "cut off by the field of view" if outside else knee.unmeasured.get(plate, "")
        for name, region in regions.items():
            for layer, part in layers.items():
                rows.append({"region": name, "layer": layer} | _summary(values[region & part], problems.get(name, "")))
    return [{"side": knee.side or "", "quantity": NAMES[found.kind]} | row for row in rows]


def _summary(values: Floats, problem: str) -> dict[str, Any]:
    kept = values[np.isfinite(values)]
    row: dict[str, Any] = {"voxels": len(kept), "rejected": len(values) - len(kept), "reason": problem}
    if problem:
        return row
    if not kept.size or row["rejected"] > _MOST_REJECTED * len(values):
        return row | {"reason": "most fits were rejected" if values.size else "holds no voxel of the scan"}
    return row | {"mean_ms": float(kept.mean()), "sd_ms": float(kept.std()), "median_ms": float(np.median(kept))}
