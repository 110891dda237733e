"""The index of a cohort. Its rows are data that the page draws a hundred at a time."""

from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from chondra.morphometry.regions import SUBREGIONS
from chondra.report.pages import write_page

STATUSES = ("failed", "check", "ok")
_SHOWN = {f"{plate}_ThCtAB_aMe": f"{plate} mm" for plate in SUBREGIONS} | {
    "MT_dABp": "MT dAB %",
    "cMF_dABp": "cMF dAB %",
}
_BINS = 20
_THICKEST_SHOWN_MM = 4


def write_index(table: pd.DataFrame, folders: list[str], path: Path, *, skipped: int = 0) -> None:
    """``folders`` has one entry for each row of ``table``. ``skipped`` inputs got no row."""
    values = table[list(_SHOWN)].to_numpy(float)
    texts = zip(
        table["case"],
        table["side"].fillna(""),
        table["status"].map(STATUSES.index),
        table["reason"],
        table["notes"],
        strict=True,
    )
    rows = [
        [quote(folder, safe=""), *text, *(None if np.isnan(value) else round(value, 2) for value in numbers)]
        for folder, text, numbers in zip(folders, texts, values.tolist(), strict=True)
    ]
    histograms = []
    for title, column in zip(_SHOWN.values(), values.T, strict=True):
        known = column[np.isfinite(column)]
        top = _THICKEST_SHOWN_MM if title.endswith("mm") else 100
        counts = np.histogram(np.minimum(known, top), _BINS, (0, top))[0]
        median = np.median(known) if known.size else np.nan
        histograms.append(
            {"title": title, "top": top, "median": median, "heights": (counts / max(counts.max(), 1)).round(3)}
        )
    counts_by_status = {status: int((table["status"] == status).sum()) for status in STATUSES}
    write_page(
        "index.html",
        path,
        rows=rows,
        titles=list(_SHOWN.values()),
        histograms=histograms,
        counts=counts_by_status,
        skipped=skipped,
    )
