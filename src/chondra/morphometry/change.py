"""Change between two visits of one knee."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from chondra.anatomy.register import registered
from chondra.arrays import Floats
from chondra.errors import InputError, concerning, one_of
from chondra.io.datasets import case_names
from chondra.io.labels import read_labels
from chondra.io.options import Geometry
from chondra.io.output import check_output
from chondra.io.schemes import Scheme
from chondra.morphometry.columns import COLUMNS, NUMERIC
from chondra.morphometry.knee import FEMORAL_EXTENT_PERCENT, MeasuredKnee, Surface, measured_knees
from chondra.morphometry.maps import write_maps
from chondra.morphometry.measure import write_measures
from chondra.morphometry.mesh import nearest
from chondra.morphometry.regions import PLATES_OF, WHOLE
from chondra.morphometry.statistics import knee_row
from chondra.tissues import SIDES, Side, Tissue
from chondra.volume import LabelMap, transform_points

_SAME_BONE_MM = 0.75
_SAME_PLACE_MM = 3.0


@dataclass(frozen=True)
class Change:
    """Both visits over the same regions, and the change in thickness at the baseline's vertices."""

    baseline: MeasuredKnee
    followup: MeasuredKnee
    thickness: dict[Tissue, Floats]

    def rows(self) -> list[dict[str, Any]]:
        """The baseline, the follow-up and their difference."""
        before, after = knee_row(self.baseline), knee_row(self.followup)
        reasons = dict.fromkeys(filter(None, f"{before['reason']}; {after['reason']}".split("; ")))
        difference = {column: after[column] - before[column] for column in NUMERIC}
        return [before, after, before | difference | {"reason": "; ".join(reasons)}]


def compare_visits(baseline: MeasuredKnee, followup: MeasuredKnee) -> Change:
    """Each visit is measured in its own space. Bone that is tAB at either visit is tAB at both."""
    if baseline.pose is None or followup.pose is None:
        raise InputError("the bones of a visit are not a knee's; give two label maps with femur and tibia")
    if baseline.pose.side != followup.pose.side:
        raise InputError(f"one is a {baseline.side} knee and one a {followup.side} knee; give two visits of one knee")
    before, after, thickness = {}, {}, {}
    unmatched: dict[str, str] = {}
    for bone in baseline.surfaces.keys() & followup.surfaces.keys():
        source, target = (baseline.distances[bone], baseline.pose), (followup.distances[bone], followup.pose)
        matrix, gap = registered(bone, source, target)
        if gap > _SAME_BONE_MM:
            plates = [WHOLE[bone], *PLATES_OF[bone]]
            unmatched |= dict.fromkeys(plates, f"the {bone.words} differs by {gap:.1f} mm, so it may be another knee's")
            continue
        before[bone], after[bone], thickness[bone] = _shared(baseline.surfaces[bone], followup.surfaces[bone], matrix)
    return Change(
        replace(baseline, surfaces=before, unmeasured=baseline.unmeasured | unmatched),
        replace(followup, surfaces=after, unmeasured=followup.unmeasured | unmatched),
        thickness,
    )


def _shared(before: Surface, after: Surface, matrix: Floats) -> tuple[Surface, Surface, Floats]:
    assert before.regions is not None
    moved, fixed = transform_points(matrix, before.layer.mesh.points), after.layer.mesh.points
    forwards, backwards = nearest(fixed, moved, _SAME_PLACE_MM)[1], nearest(moved, fixed, _SAME_PLACE_MM)[1]
    area_before = before.subchondral | np.append(after.subchondral, False)[forwards]
    area_after = after.subchondral | np.append(before.subchondral, False)[backwards]
    regions = np.where(backwards >= 0, before.regions[backwards], np.asarray(after.regions))
    difference = np.append(after.layer.thickness, np.nan)[forwards] - before.layer.thickness
    return replace(before, subchondral=area_before), replace(after, subchondral=area_after, regions=regions), difference


def change(
    baseline: str | Path | LabelMap,
    followup: str | Path | LabelMap,
    output: str | Path | None = None,
    *,
    side: Side | None = None,
    femoral_extent: float = FEMORAL_EXTENT_PERCENT,
    label_scheme: Scheme | None = None,
    **geometry: Unpack[Geometry],
) -> pd.DataFrame:
    """Follow-up minus baseline, in the columns of :func:`measure`. The maps lie on the baseline."""
    side = side and one_of(side, SIDES, "side")
    paths = [Path("knee" if isinstance(visit, LabelMap) else visit) for visit in (baseline, followup)]
    if output is not None:
        check_output(Path(output) / "change.nii.gz", paths)
    visits = [v if isinstance(v, LabelMap) else read_labels(v, label_scheme, **geometry) for v in (baseline, followup)]
    first, second = (measured_knees(labels, side, femoral_extent) for labels in visits)
    with concerning(f"{paths[0]}, {paths[1]}"):
        pairs = [(one, other) for one in first for other in second if one.side == other.side] or [(first[0], second[0])]
        changes = [compare_visits(*pair) for pair in pairs]
    names, rows = case_names(paths), [found.rows() for found in changes]
    table = pd.DataFrame([{"case": case_names(paths[:1])[0]} | row[2] for row in rows], columns=COLUMNS)
    if output is not None:
        knees, values = [found.baseline for found in changes], [found.thickness for found in changes]
        write_maps(knees, visits[0].grid, Path(output), "change", values)
        both = [{"case": name} | visit for row in rows for name, visit in zip(names, row, strict=False)]
        write_measures(pd.DataFrame(both, columns=COLUMNS), Path(output) / "visits.csv")
        write_measures(table, Path(output) / "change.csv")
    return table
