"""Tables for spreadsheets."""

from pathlib import Path

import pandas as pd

from chondra.io.output import atomic


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV. Undefined numbers are NaN, and text that a spreadsheet would run gets an apostrophe."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, na_rep="NaN", float_format="%.6g")
