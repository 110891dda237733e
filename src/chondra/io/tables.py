"""Tables for spreadsheets."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from chondra.arrays import Floats
from chondra.errors import InputError, concerning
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
    try:
        for start, separator in product(range(min(len(lines), _MOST_TITLE_LINES)), ",;\t"):
            header = [cell.lower() for cell in next(_rows(lines, start, separator))[1]]
            if set(required) <= set(header):
                with concerning(path):
                    return _table(header, _rows(lines, start, separator))
    except csv.Error as error:
        raise InputError(
            "is not a table, or has a quotation mark that is never closed; save it as CSV", path
        ) from error
    raise InputError(f"has no header with the columns {', '.join(required)}; add one", path)


def _rows(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row from line ``start`` on, with its line number as an editor shows it."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield start + reader.line_num, [cell.strip() for cell in row]


def _table(header: list[str], rows: Iterator[tuple[int, list[str]]]) -> pd.DataFrame:
    """The first of ``rows`` is the header."""
    header_line, _ = next(rows)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise InputError(f"line {header_line} names a column twice; rename or remove one")
    records = {}
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"line {line} has more cells than the header; quote its commas")
        if any(cells):
            records[line] = dict(zip(header, cells, strict=False))
    return pd.DataFrame(list(records.values()), index=list(records), columns=named).fillna("")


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
