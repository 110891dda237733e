"""Relaxometry of scan files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack, get_args

import pandas as pd

from chondra.errors import InputError, concerning, one_of
from chondra.io.datasets import files_by_case
from chondra.io.labels import is_croppable, read_stored_labels
from chondra.io.options import Reading
from chondra.io.output import check_output
from chondra.io.protocol import Protocol, Relaxation
from chondra.io.scans import read_acquisition, time_in_name
from chondra.io.schemes import Scheme
from chondra.io.tables import write_table
from chondra.io.volumes import write_volume
from chondra.morphometry.knee import FEMORAL_EXTENT_PERCENT, MeasuredKnee, measured_knees
from chondra.relaxometry.carry import carried
from chondra.relaxometry.mapping import RelaxationMap, relaxation_map
from chondra.relaxometry.regional import COLUMNS, regional_rows
from chondra.tissues import BONES, SIDES, Side
from chondra.volume import LabelMap, Volume


def relax(
    scans: str | Path | Sequence[str | Path],
    labels: str | Path,
    output: str | Path | None = None,
    *,
    kind: Relaxation | None = None,
    times_ms: Sequence[float] = (),
    keep_first_echo: bool = False,
    longest_ms: float | None = None,
    repetition_ms: float | None = None,
    flip_deg: float | None = None,
    spoiler: tuple[float, float] | None = None,
    side: Side | None = None,
    femoral_extent: float = FEMORAL_EXTENT_PERCENT,
    label_scheme: Scheme | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """A row for each region and layer. Labels that are not on the scan's grid are carried there by registration.

    ``scans`` is a DICOM scan, a 4D volume, or a volume for each time (or their folder). The other
    settings take the place of what headers and file names state.
    """
    paths = [file for scan in ([scans] if isinstance(scans, str | Path) else scans) for file in _files(Path(scan))]
    if not paths:
        raise InputError("no scan was given; name at least one")
    if output is not None:
        check_output(Path(output) / "map.nii.gz", [*paths, Path(labels)])
    kind, side = kind and one_of(kind, get_args(Relaxation), "kind"), side and one_of(side, SIDES, "side")
    acquisitions = [read_acquisition(path, reading) for path in paths]
    first, stored = acquisitions[0], read_stored_labels(Path(labels), label_scheme, {})
    own = stored.on_grid(first.stored.grid, cropped=is_croppable(labels))
    knees = measured_knees(
        stored if own is None else LabelMap(own.array, first.scan.affine), side or first.side, femoral_extent
    )
    if not knees[0].labels.array.any():
        raise InputError(f"{labels}: is empty; give labels with cartilage")
    with concerning(paths[0]):
        given = Protocol(tuple(times_ms), kind, repetition_ms, flip_deg, spoiler)
        found = relaxation_map(acquisitions, given, keep_first_echo=keep_first_echo)
        table = pd.DataFrame(rows_of(found, knees, own is not None, longest_ms), columns=COLUMNS)
    if table.empty:
        raise InputError(f"{labels}: holds no cartilage or meniscus; give labels that do")
    if output is not None:
        write_relaxation(Volume(found.times.array, first.stored.affine), table, Path(output))
    return table


def rows_of(
    found: RelaxationMap, knees: list[MeasuredKnee], same_grid: bool, longest_ms: float | None = None
) -> list[dict[str, Any]]:
    rows = []
    for knee in knees:
        matrices = dict.fromkeys(BONES, knee.to_patient) if same_grid else carried(knee, found.anatomy)
        rows += regional_rows(found, knee, matrices, longest_ms)
    return rows


def write_relaxation(times: Volume, table: pd.DataFrame, folder: Path) -> None:
    write_volume(times, folder / "map.nii.gz")
    write_table(table, folder / "regions.csv")


def _files(path: Path) -> list[Path]:
    timed = (
        [file for file in files_by_case(path, "").values() if time_in_name(file) is not None] if path.is_dir() else []
    )
    return timed or [path]
