"""A study: every case analysed, and the tables and index that gather them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack, get_args

import pandas as pd

from chondra.errors import InputError, one_of
from chondra.io.options import Reading
from chondra.io.output import check_output
from chondra.io.tables import write_table
from chondra.io.viewers import write_itk_snap_labels
from chondra.morphometry.columns import NUMERIC
from chondra.morphometry.knee import FEMORAL_EXTENT_PERCENT, check_extent
from chondra.morphometry.measure import write_measures
from chondra.report.index import write_index
from chondra.segmentation.network.model import BUILT_IN_PATH
from chondra.study.corrections import file_digest
from chondra.study.inputs import Entry, find_entries
from chondra.study.knee import Export, Settings, analyze_case, cached_model, failure, source_of
from chondra.study.records import Record, read_record
from chondra.study.visits import compare_pair, visit_pairs
from chondra.study.workers import mapped
from chondra.tissues import SIDES, Side
from chondra.work import progress

COLUMNS = ["case", "side", *NUMERIC, "femoral_extent", "subject", "visit", "status", "reason"]


def analyze(
    scans: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    model: str | Path | None = None,
    side: Side | None = None,
    femoral_extent: float = FEMORAL_EXTENT_PERCENT,
    exports: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    simulated: bool = False,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Segment, measure and report on scans, folder trees and CSV manifests. Returns ``measures.csv``.

    A scan that fails gets a row with the status ``failed``. A rerun skips what is finished and unchanged.
    ``simulated`` marks the reports as those of simulated knees.
    """
    inputs, output = (
        [Path(scan).absolute() for scan in ([scans] if isinstance(scans, str | Path) else scans)],
        Path(output).absolute(),
    )
    check_extent(femoral_extent)
    for name in ("measures.csv", "change.csv", "relaxation.csv"):
        check_output(output / name, inputs)
    if len(inputs) == 1 and not inputs[0].exists():
        raise InputError(f"{inputs[0]}: no such file or folder; check the path")
    settings = Settings(
        output,
        None if model is None else Path(model).absolute(),
        file_digest(Path(model or BUILT_IN_PATH)),
        femoral_extent,
        side and one_of(side, SIDES, "side"),
        tuple(sorted({one_of(name, get_args(Export), "export") for name in exports})),
        Reading(**{name: value for name, value in reading.items() if value is not None}),  # type: ignore[typeddict-item]
        simulated,
    )
    cached_model(settings.model, settings.model_digest)  # a bad model is one mistake, not one for every case
    entries = find_entries(inputs, output)
    taken = {entry.folder for entry in entries}
    entries = [_apart_from_earlier_runs(entry, output, taken) for entry in entries]
    records: dict[int, Record] = {}
    try:
        results = mapped(partial(analyze_case, settings=settings), entries, workers, scheduler)
        for index, result in progress(results, "Analysing", len(entries)):
            records[index] = failure(entries[index], settings, result) if isinstance(result, str) else result
    finally:
        # After an interruption, the tables still hold every knee that this run finished.
        cases = [(entries[index], records[index]) for index in sorted(records)]
        table = _gathered(cases, output) if cases else pd.DataFrame()
    _compare_visits(cases, settings, workers, scheduler)
    return table


def _apart_from_earlier_runs(entry: Entry, output: Path, taken: set[str]) -> Entry:
    """Under another name if an earlier run gave this one to a different file with different contents."""
    trial, number = entry, 1
    with suppress(InputError, OSError):
        while not entry.named and (
            (
                (earlier := read_record(output / trial.folder)).source not in ("", source_of(entry))
                and earlier.input != entry.digest()
            )
            or (trial is not entry and trial.folder in taken)
        ):
            number += 1
            trial = replace(entry, name=f"{entry.name}_{number}", subject=f"{entry.subject}_{number}")
    taken.add(trial.folder)
    return trial


def _named(entry: Entry) -> dict[str, str]:
    return {"case": entry.name, "subject": entry.subject, "visit": entry.visit}


def _gathered(cases: list[tuple[Entry, Record]], output: Path) -> pd.DataFrame:
    table = pd.DataFrame([row | _named(entry) for entry, record in cases for row in record.rows], columns=COLUMNS)
    write_measures(table, output / "measures.csv")
    if relaxation := [{"case": entry.name} | row for entry, record in cases for row in record.relaxation]:
        from chondra.relaxometry import regional

        write_table(pd.DataFrame(relaxation, columns=["case", *regional.COLUMNS]), output / "relaxation.csv")
    write_itk_snap_labels(output / "itk-snap-labels.txt")
    write_index(table, [entry.folder for entry, record in cases for _ in record.rows], output / "index.html")
    return table


def _compare_visits(
    cases: list[tuple[Entry, Record]], settings: Settings, workers: int | None, scheduler: str | None
) -> None:
    if not (pairs := visit_pairs(cases)):
        return
    results = mapped(partial(compare_pair, settings=settings), pairs, workers, scheduler)
    rows = []
    for index, result in sorted(progress(results, "Comparing visits", len(pairs)), key=lambda found: found[0]):
        (baseline, before), (followup, after) = pairs[index]
        doubtful = any(row["status"] != "ok" for row in (*before.rows, *after.rows))
        for row in [{"reason": result}] if isinstance(result, str) else result.rows:
            status = "failed" if "side" not in row else "check" if doubtful else "ok"
            rows.append(row | _named(followup) | {"baseline": baseline.name, "status": status})
    write_measures(pd.DataFrame(rows, columns=[*COLUMNS, "baseline"]), settings.output / "change.csv")
