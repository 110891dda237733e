"""The tables and the index that gather a study's cases. A table that a run does not write is removed."""

from pathlib import Path

import pandas as pd

from chondra.io.discovery import Skipped
from chondra.io.tables import write_table
from chondra.io.viewers import write_itk_snap_labels
from chondra.morphometry.columns import NUMERIC
from chondra.morphometry.measure import dictionary_path, write_measures
from chondra.morphometry.verdict import Row
from chondra.report.index import write_index
from chondra.study.inputs import Entry
from chondra.study.visits import Visit

TABLE_NAMES = ("measures.csv", "change.csv", "relaxation.csv", "skipped.csv")
COLUMNS = ["case", "side", *NUMERIC, "femoral_extent", "subject", "visit", "months", "status", "reason", "notes"]


def case_columns(entry: Entry) -> Row:
    months = float("nan") if entry.months is None else entry.months
    return {"case": entry.name, "subject": entry.subject, "visit": entry.visit, "months": months}


def write_cases(cases: list[Visit], skipped: list[Skipped], inputs: list[Path], output: Path) -> pd.DataFrame:
    """Every table but that of change, which is removed until the visits have been compared again."""
    for name in TABLE_NAMES[1:]:
        (output / name).unlink(missing_ok=True)
    dictionary_path(output / "change.csv").unlink(missing_ok=True)

    rows = [row | case_columns(case.entry) for case in cases for row in case.record.rows]
    table = pd.DataFrame(rows, columns=COLUMNS)
    write_measures(table, output / "measures.csv")
    if relaxation := [{"case": case.entry.name} | row for case in cases for row in case.record.relaxation]:
        from chondra.relaxometry import regional

        write_table(pd.DataFrame(relaxation, columns=["case", *regional.COLUMNS]), output / "relaxation.csv")
    if skipped:
        listed = [(_within_input(one.path, inputs), one.reason) for one in skipped]
        write_table(pd.DataFrame(listed, columns=["path", "reason"]), output / "skipped.csv")
    write_itk_snap_labels(output / "itk-snap-labels.txt")
    folders = [case.entry.folder for case in cases for _ in case.record.rows]
    write_index(table, folders, output / "index.html", skipped=len(skipped))
    return table


def write_changes(rows: list[Row], output: Path) -> None:
    write_measures(pd.DataFrame(rows, columns=[*COLUMNS, "baseline"]), output / "change.csv")


def _within_input(path: Path, inputs: list[Path]) -> str:
    """Without the folders above the one that the user named."""
    root = next((given.parent for given in inputs if path.is_relative_to(given)), path.parent)
    return path.relative_to(root).as_posix()
