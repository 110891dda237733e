"""Morphometry of label maps."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from chondra.errors import InputError, one_of
from chondra.findings import Finding, Severity, collected_findings, report
from chondra.io.datasets import case_names
from chondra.io.labels import load_labels
from chondra.io.options import NiftiTransform, ReadOptions
from chondra.io.output import check_output
from chondra.io.schemes import Scheme
from chondra.io.sources import AnyPath, LabelSource, as_list, as_path, paths_among
from chondra.io.tables import write_table
from chondra.morphometry.columns import COLUMNS, dictionary
from chondra.morphometry.plates import measured_knees
from chondra.morphometry.regions import FEMORAL_EXTENT_PERCENT, check_extent
from chondra.morphometry.verdict import Row, judged, knee_row, verdict
from chondra.tissues import SIDES, Side
from chondra.volume import LabelMap, Volume
from chondra.work import progress


def measure(
    labels: LabelSource | Iterable[LabelSource],
    output: AnyPath | None = None,
    *,
    side: Side | None = None,
    femoral_extent: float = FEMORAL_EXTENT_PERCENT,
    maps: AnyPath | None = None,
    label_scheme: Scheme | None = None,
    orientation: str | None = None,
    spacing: Sequence[float] | None = None,
    nifti_transform: NiftiTransform | None = None,
) -> pd.DataFrame:
    """Measure cartilage thickness, area and volume by region.

    Parameters
    ----------
    labels : path, LabelMap or Volume, or a sequence of them
        Label maps of bones and cartilage, from any source. Each may hold one knee or both.
    output : path, optional
        A CSV file to write. A dictionary of its columns, with their units, is written beside it.
    side : {"left", "right"}, optional
        Decides what is medial. By default, and where there are two knees, it comes from the anatomy.
    femoral_extent : float, default 75
        How far cMF and cLF reach from the notch to the condyles' posterior end, in percent. 60 is also usual.
    maps : path, optional
        A folder in which each case gets a folder of meshes and thickness maps.
    label_scheme : str or dict, optional
        What the values mean, if they are not chondra's. See :func:`read_labels`.
    orientation : str, optional
        Where the array's axes really point, such as ``"PIL"``, if the header is wrong.
    spacing : sequence of 3 floats, optional
        The true voxel size in mm, if the header is wrong.
    nifti_transform : {"sform", "qform"}, optional
        Which to trust if a NIfTI file's two transforms disagree.

    Returns
    -------
    pandas.DataFrame
        A row for each knee, with columns such as ``MT_ThCtAB_aMe``: thickness in mm, areas in cm², volumes in mm³
        and shares in percent. A value that cannot be measured is NaN. ``status`` is ``ok``, ``check`` or ``failed``,
        ``reason`` explains it and each NaN, and ``notes`` holds the other remarks. Of several files, one that cannot
        be read gets a failed row, and its message is listed in the table's ``attrs["failures"]``.

    Raises
    ------
    InputError
        If an option is wrong, or no label map can be read.

    Examples
    --------
    A flat bone under 2 mm of cartilage is no knee, so only its whole cartilage, ``F``, is measured.

    >>> import numpy as np
    >>> array = np.zeros((40, 40, 40))
    >>> array[:, :, 20:] = 1
    >>> array[5:35, 5:35, 16:20] = 2
    >>> row = measure(LabelMap(array, np.diag([0.5, 0.5, 0.5, 1]))).iloc[0]
    >>> print(f"{row.F_ThCtAB_aMe:.1f} mm, {row.F_VC:.0f} mm3, {row.status}")
    2.0 mm, 450 mm3, check
    """
    side = checked_side(side)
    check_extent(femoral_extent)
    options = ReadOptions(
        label_scheme=label_scheme, orientation=orientation, spacing=spacing, nifti_transform=nifti_transform
    )
    sources: list[LabelSource] = as_list(labels)
    if not sources:
        raise InputError("no label map was given; name at least one")
    if output is not None:
        check_output(Path(output), paths_among(sources))

    rows: list[Row] = []
    failures = []
    for name, source in progress(list(zip(names_of(sources), sources, strict=True)), "Measuring"):
        try:
            label_map, reading = read_with_findings(source, options)
        except InputError as error:
            if len(sources) == 1:
                raise
            failures.append(str(error))
            rows.append({"case": name, "side": ""} | verdict([Finding("unreadable", Severity.FAILURE, error.cause)]))
            continue
        knees = measured_knees(label_map, side, femoral_extent)
        rows += [{"case": name} | knee_row(knee, judged(knee), *reading) for knee in knees]
        if maps is not None:
            from chondra.morphometry.maps import write_maps

            write_maps(knees, label_map.grid, Path(maps) / name, "thickness")
    if len(failures) == len(sources):
        raise InputError(" | ".join(failures))

    table = pd.DataFrame(rows, columns=COLUMNS)
    table.attrs["failures"] = failures
    if output is not None:
        write_measures(table, Path(output))
    return table


def checked_side(side: str | None) -> Side | None:
    return None if side is None else one_of(side, SIDES, "side")


def names_of(sources: Sequence[LabelSource]) -> list[str]:
    """A case name for each source. A volume in memory is called ``knee``."""
    return case_names([Path("/knee") if isinstance(one, LabelMap | Volume) else as_path(one) for one in sources])


def read_with_findings(source: LabelSource, options: ReadOptions) -> tuple[LabelMap, list[Finding]]:
    """The labels, and what the reader noticed, which is also reported as usual."""
    with collected_findings() as findings:
        labels = load_labels(source, options)
    for finding in findings:
        report(finding)
    return labels, findings


def write_measures(table: pd.DataFrame, path: Path) -> None:
    """The table, and its dictionary beside it."""
    write_table(dictionary(list(table.columns)), dictionary_path(path))
    write_table(table, path)


def dictionary_path(table: Path) -> Path:
    return table.with_name(f"{table.stem}.dictionary.csv")
