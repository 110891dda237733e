"""Scores as a reader wants them: Lee's table, means by tissue, and a plot."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from chondra.evaluation.ski10 import SCORED
from chondra.io.output import atomic
from chondra.tissues import BONES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BONE_COLUMNS = {"ski10_avgd_mm": "AvgD", "ski10_rmsd_mm": "RMSD", "ski10_score": "Scr"}
_CARTILAGE_COLUMNS = {"ski10_voe_percent": "VOE", "ski10_vd_percent": "VD", "ski10_score": "Scr"}
_MEASURES = ["dice", "vd_percent", "average_mm", "hausdorff95_mm"]


def by_tissue(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean and SD over cases, with the number of cases in which each measure is defined."""
    table = scores.groupby("tissue", sort=False)[_MEASURES].agg(["mean", "std", "count"])
    return table.set_axis(table.columns.map("_".join), axis=1)


def lee_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Like Lee's Table 1: a row for each case, then their mean and SD."""
    parts = {}
    for tissue in SCORED:
        columns = _BONE_COLUMNS if tissue in BONES else _CARTILAGE_COLUMNS
        rows = scores[scores["tissue"] == tissue.key].set_index("case")
        parts[tissue.key] = rows[list(columns)].rename(columns=columns)
    parts["total"] = scores.groupby("case", sort=False)["ski10_total"].first().to_frame("Scr")
    table = pd.concat(parts, axis=1).dropna(axis=1, how="all")
    return table if table.empty else pd.concat([table, table.agg(["mean", "std"])])


def describe(scores: pd.DataFrame) -> str:
    means = by_tissue(scores)[[f"{measure}_mean" for measure in _MEASURES]].set_axis(_MEASURES, axis=1)
    table = lee_table(scores)
    heading = f"SKI10 scores ({scores['ski10_constants'].iloc[0]} constants)"
    ski10 = "" if table.empty else f"{heading}\n{table.round(2).to_string()}\n\n"
    return f"{ski10}Means over {scores['case'].nunique()} case(s)\n{means.round(3).to_string(index_names=False)}"


def plot_by_group(values: pd.Series, groups: pd.Series, label: str, path: Path) -> None:
    """A box plot of ``values`` for each group."""
    from matplotlib.figure import Figure

    parts = {str(name): part.dropna().to_numpy() for name, part in values.groupby(groups, sort=False)}
    figure = Figure(figsize=(7, 1.2 + 0.4 * len(parts)), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(list(parts.values()), tick_labels=list(parts), orientation="horizontal")
    axes.set_xlabel(label)
    axes.invert_yaxis()
    save_figure(figure, path)


def save_figure(figure: "Figure", path: Path) -> None:
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=120)
