"""Where the labels of one scan lie in another scan of the same knee."""

from dataclasses import dataclass

import numpy as np

from chondra.anatomy.register import Match, matched
from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.findings import Finding, Severity, collected_findings
from chondra.morphometry.comparison import match_findings
from chondra.morphometry.locate import located_knees
from chondra.morphometry.measured import MeasuredKnee
from chondra.segmentation.models import load_model
from chondra.tissues import BONES, Tissue
from chondra.volume import Volume, transform_points

_UNMOVED_MM = 0.8  # Registration is no surer than this, so the headers are believed.
_BY_HEADERS = Finding(
    "not-registered", Severity.DOUBT, "The labels have no knee's bones to register by, so the headers alone place them."
)


@dataclass(frozen=True)
class Placement:
    """For each bone that was found in a scan, the rigid map from a knee's frame to that scan's millimetres."""

    matrices: dict[Tissue, Floats]
    findings: tuple[Finding, ...] = ()


def in_place(knee: MeasuredKnee, *findings: Finding) -> Placement:
    """For labels that lie where their header says."""
    return Placement(dict.fromkeys(BONES, knee.to_patient), findings)


def carried(knees: list[MeasuredKnee], scan: Volume) -> list[Placement]:
    """Register each knee to the bones that the built-in model finds in ``scan``."""
    in_scan = []
    if any(knee.bones for knee in knees):
        with collected_findings():  # They concern labels that serve only to register by.
            in_scan = located_knees(load_model().segment(scan))
    placements = [_placed(knee, in_scan) for knee in knees]
    if not any(placement.matrices for placement in placements):
        raise InputError("its bones are those of another knee than the labels'; give labels of the same knee")
    return placements


def _placed(knee: MeasuredKnee, in_scan: list[MeasuredKnee]) -> Placement:
    if knee.bones is None:
        return in_place(knee, _BY_HEADERS)
    match = Match(np.inf, {})
    matrices: dict[Tissue, Floats] = {}
    for other in in_scan:
        if other.bones and other.bones.pose.side == knee.bones.pose.side:
            match = matched(knee.bones, other.bones)
            matrices = {bone: other.to_patient @ matrix for bone, matrix in match.matrices.items()}
    for bone, matrix in matrices.items():
        if _movement_mm(knee.distances[bone], knee.to_patient, matrix) <= _UNMOVED_MM:
            matrices[bone] = knee.to_patient
    return Placement(matrices, tuple(match_findings(match, list(BONES))))


def _movement_mm(bone: Volume, first: Floats, second: Floats) -> float:
    """How far apart two maps put a bone, at points half-way to the corners of its box."""
    points = (bone.grid.corners + bone.grid.corners.mean(axis=0)) / 2
    return float(np.linalg.norm(transform_points(first, points) - transform_points(second, points), axis=1).mean())
