"""Morphometry of label files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from chondra.errors import InputError, one_of
from chondra.io.datasets import case_names
from chondra.io.labels import read_labels
from chondra.io.options import Geometry
from chondra.io.output import check_output
from chondra.io.schemes import Scheme
from chondra.io.tables import write_table
from chondra.morphometry.columns import COLUMNS, dictionary
from chondra.morphometry.knee import FEMORAL_EXTENT_PERCENT, measured_knees
from chondra.morphometry.statistics import knee_row
from chondra.tissues import SIDES, Side
from chondra.volume import LabelMap
from chondra.work import progress


def measure(
    labels: str | Path | LabelMap | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    side: Side | None = None,
    femoral_extent: float = FEMORAL_EXTENT_PERCENT,
    maps: str | Path | None = None,
    label_scheme: Scheme | None = None,
    **geometry: Unpack[Geometry],
) -> pd.DataFrame:
    """A row for each knee. A value that cannot be measured is NaN, and the row's ``reason`` says why.

    Meshes and thickness maps go into ``maps/CASE``. Of several files, one that cannot be read gets a row of
    NaN and is listed in the table's ``attrs["failures"]``.
    """
    side = side and one_of(side, SIDES, "side")
    sources = [labels] if isinstance(labels, str | Path | LabelMap) else list(labels)
    paths = [Path("knee" if isinstance(source, LabelMap) else source) for source in sources]
    if output is not None:
        check_output(Path(output), paths)
    rows: list[dict[str, Any]] = []
    failures = []
    for name, source in progress(list(zip(case_names(paths), sources, strict=True)), "Measuring"):
        try:
            found = source if isinstance(source, LabelMap) else read_labels(source, label_scheme, **geometry)
        except InputError as error:
            failures.append(str(error))
            rows.append({"case": name, "side": "", "reason": str(error).removeprefix(f"{source}: ")})
            continue
        knees = measured_knees(found, side, femoral_extent)
        rows += [{"case": name} | knee_row(knee) for knee in knees]
        if maps is not None:
            from chondra.morphometry.maps import write_maps

            write_maps(knees, found.grid, Path(maps) / name, "thickness")
    if len(failures) == len(sources):
        raise InputError(" | ".join(failures) or "no label map was given; name at least one")
    table = pd.DataFrame(rows, columns=COLUMNS)
    table.attrs["failures"] = failures
    if output is not None:
        write_measures(table, Path(output))
    return table


def write_measures(table: pd.DataFrame, path: Path) -> None:
    """The table, and its dictionary beside it."""
    write_table(dictionary(list(table.columns)), path.with_name(f"{path.stem}.dictionary.csv"))
    write_table(table, path)
