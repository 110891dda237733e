"""Tables for spreadsheets."""

import csv
import io
import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from chondra.arrays import Floats
from chondra.errors import InputError
from chondra.io.output import atomic

_MOST_TITLE_LINES = 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's "CSV UTF-8", "Unicode Text" and plain "CSV"


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV. Undefined numbers are NaN, and text that a spreadsheet would run gets an apostrophe."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, na_rep="NaN", float_format="%.6g")


def read_table(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """A CSV file as spreadsheets save it, as text under lower-case headings, indexed by line number.

    The header is the first line that names every ``required`` column, with any usual separator.
    """
    lines = list(io.StringIO(_text_of(path), newline=""))
    for start, separator in product(range(min(len(lines), _MOST_TITLE_LINES)), ",;\t"):
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        header = [cell.strip().lower() for cell in next(reader)]
        if not set(required) <= set(header):
            continue
        named = [name for name in header if name]
        if len(set(named)) < len(named):
            raise InputError(f"line {start + 1} names a column twice; rename or remove one", path)
        rows = {}
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise InputError(
                    f"line {start + reader.line_num} has more cells than the header; quote its commas", path
                )
            if any(cells):
                rows[start + reader.line_num] = dict(zip(header, cells, strict=False))
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=named).fillna("")
    raise InputError(f"has no header with the columns {', '.join(required)}; add one", path)


def _text_of(path: Path) -> str:
    from charset_normalizer import from_path

    # Paths and identifiers are not prose, so no reading is turned down for looking odd.
    text = from_path(path, cp_isolation=_ENCODINGS, threshold=math.inf).best()
    if text is None:
        raise InputError("is not text; save it as CSV UTF-8", path)
    return str(text)


def paths_in(table: pd.DataFrame, column: str, path: Path) -> list[Path]:
    """A column of :func:`read_table` as paths, which are relative to the table's own folder."""
    if (table[column] == "").any():
        raise InputError(f"line {(table[column] == '').idxmax()} has no {column}; fill it in or remove it", path)
    return [path.parent / Path(cell.replace("\\", "/")).expanduser() for cell in table[column]]


def numbers(table: pd.DataFrame, column: str, path: Path) -> Floats:
    """A column of :func:`read_table`, with a decimal point or comma. No value here reaches a thousand's separator."""
    values = np.asarray(pd.to_numeric(table[column].str.replace(",", "."), errors="coerce"), float)
    if not np.isfinite(values).all():
        line = table.index[int(np.isfinite(values).argmin())]
        raise InputError(f"line {line} has '{table[column][line]}' as {column}; write a plain number", path)
    return values
