"""A table of scores for label maps, files or folders."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from chondra.errors import InputError, concerning, one_of
from chondra.evaluation.metrics import overlap, surface_distances
from chondra.evaluation.ski10 import REFERENCE_ERRORS, SCORED, Constants, structure_errors, structure_score
from chondra.io.datasets import files_by_case
from chondra.io.labels import is_croppable, read_labels, read_stored_labels
from chondra.io.output import check_output
from chondra.io.schemes import Scheme
from chondra.io.tables import write_table
from chondra.io.volumes import volume_stem
from chondra.tissues import BONES, Tissue
from chondra.volume import LabelMap
from chondra.work import in_threads, progress

_METRICS = ("dice", "voe_percent", "vd_percent", "average_mm", "rms_mm", "hausdorff_mm", "hausdorff95_mm")
_SKI10 = ("avgd_mm", "rmsd_mm", "voe_percent", "vd_percent", "score", "total", "constants")
COLUMNS = ("case", "tissue", *_METRICS, *(f"ski10_{name}" for name in _SKI10), "reason")


def compare(
    result: LabelMap,
    reference: LabelMap,
    *,
    roi: LabelMap | None = None,
    constants: Constants = "organisers",
    case: str = "",
) -> pd.DataFrame:
    """A row for each tissue that either map holds. ``roi`` limits the SKI10 cartilage scores only."""
    one_of(constants, REFERENCE_ERRORS, "set of SKI10 constants")
    result = _on_grid_of(reference, result, "result")
    region = None if roi is None else _on_grid_of(reference, roi, "ROI").array
    found, true = result.tissues(), reference.tissues()

    def row(tissue: Tissue) -> dict[str, Any]:
        masks = result.mask(tissue).array, reference.mask(tissue).array
        values = {"case": case, "tissue": tissue.key, "ski10_constants": constants, "reason": ""}
        scores = asdict(overlap(*masks)) | asdict(surface_distances(*masks, reference.spacing))
        if tissue not in true:
            values["reason"] = "the reference is empty"
        elif tissue not in found:
            values["reason"] = "the result is empty"
        if tissue in SCORED and tissue in true:
            errors = structure_errors(tissue, result, reference, region)
            names = ("ski10_avgd_mm", "ski10_rmsd_mm") if tissue in BONES else ("ski10_voe_percent", "ski10_vd_percent")
            scores |= dict(zip(names, errors, strict=True))
            # A missed structure scores nothing; left undefined, it would drop out of a study's mean.
            scores["ski10_score"] = structure_score(tissue, errors, constants) if tissue in found else 0.0
            if np.isnan(scores["ski10_score"]):
                values["reason"] = "the reference is empty within the ROI"
        return values | scores

    table = pd.DataFrame(in_threads(row, sorted({*found, *true}) or list(Tissue)), columns=list(COLUMNS))
    scored = table["ski10_score"].dropna()
    table["ski10_total"] = scored.mean() if len(scored) == len(SCORED) else np.nan
    if len(scored) < len(SCORED):
        table["reason"] = table["reason"].replace("", "no SKI10 total: the reference lacks one of labels 1 to 4")
    return table


def evaluate(
    result: str | Path,
    reference: str | Path,
    *,
    roi: str | Path | None = None,
    constants: Constants = "organisers",
    label_scheme: Scheme | None = None,
    output: str | Path | None = None,
) -> pd.DataFrame:
    """Score one label file against another, or each in a folder against the one of that case in another.

    ``label_scheme`` is the reference's.
    """
    result, reference, roi = Path(result), Path(reference), None if roi is None else Path(roi)
    if result.is_dir() != reference.is_dir():
        raise InputError(f"{result}, {reference}: are not both files or both folders; give two of a kind")
    if result.is_dir():
        results, references = _label_files(result), _label_files(reference)
        if unmatched := sorted(results.keys() ^ references.keys()):
            raise InputError(f"{result}, {reference}: only one has {', '.join(unmatched)}; give both the same cases")
    else:
        name = (volume_stem(reference) or reference.name).removeprefix("labels-")
        results, references = {name: result}, {name: reference}
    rois = {} if roi is None else _label_files(roi, "roi-image-") if roi.is_dir() else dict.fromkeys(results, roi)
    if output is not None:
        check_output(Path(output), [*results.values(), *references.values(), *rois.values()])
    tables = []
    for name in progress(references, "Scoring"):
        found, true = (
            read_stored_labels(results[name], None, {}),
            read_stored_labels(references[name], label_scheme, {}),
        )
        found = found.on_grid(true.grid, cropped=is_croppable(results[name])) or found
        true = true.on_grid(found.grid, cropped=True) or true if is_croppable(references[name]) else true
        region = read_labels(rois[name]) if name in rois else None
        with concerning(results[name]):
            tables.append(compare(found, true, roi=region, constants=constants, case=name))
    table = pd.concat(tables, ignore_index=True)
    if output is not None:
        write_table(table, Path(output))
    return table


def _label_files(folder: Path, prefix: str = "labels-") -> dict[str, Path]:
    files = files_by_case(folder, prefix) or files_by_case(folder, "")
    if not files:
        raise InputError("holds no label maps; check the path", folder)
    return files


def _on_grid_of(reference: LabelMap, labels: LabelMap, role: str) -> LabelMap:
    placed = labels.on_grid(reference.grid)
    if placed is None:
        raise InputError(f"the {role} is not on the reference's grid; resample one onto the other")
    return placed
